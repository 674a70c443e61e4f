-- Load this first. It reads ./reports, unless you  SET VARIABLE reports = '/var/lib/levelshift/reports';
CREATE OR REPLACE MACRO report_files(name) AS
    coalesce(getvariable('reports'), 'reports') || '/' || name || '/*.parquet';

-- Without hive_partitioning = false, a folder named host=nas1 above the reports would overwrite that column.
CREATE OR REPLACE MACRO report_table(name) AS TABLE
    FROM read_parquet(report_files(name), union_by_name = true, hive_partitioning = false);

-- The unions below add no row. They supply the columns that older reports lack, even if no file has them.
CREATE OR REPLACE VIEW runs AS
    FROM report_table('runs')
    UNION ALL BY NAME SELECT NULL::BOOLEAN AS deep_changed, NULL::VARCHAR AS source WHERE false;

-- A run exists once its row of runs does, so the joins also hide one that is being published.
CREATE OR REPLACE VIEW packages AS
    SELECT runs.catalogue, t.*
    FROM (
        FROM report_table('packages')
        UNION ALL BY NAME
        SELECT NULL::BOOLEAN AS needs_a_person, NULL::VARCHAR AS oldest_gv, NULL::VARCHAR AS stamp,
               NULL::BOOLEAN AS is_new, NULL::VARCHAR AS saved_by
        WHERE false
    ) AS t
    JOIN runs USING (run_id);

CREATE OR REPLACE VIEW outcomes AS
    SELECT runs.catalogue, t.* FROM report_table('outcomes') AS t JOIN runs USING (run_id);

CREATE OR REPLACE VIEW losses AS
    SELECT runs.catalogue, t.* REPLACE (coalesce(t.count, 1) AS count)
    FROM (FROM report_table('losses') UNION ALL BY NAME SELECT NULL::BIGINT AS count WHERE false) AS t
    JOIN runs USING (run_id);

-- Older reports have no such table, and read_parquet needs a file. runs then stands in, and gives no row.
SET VARIABLE files_table = (SELECT if(count(*) > 0, 'files', 'runs') FROM glob(report_files('files')));
CREATE OR REPLACE VIEW files AS
    SELECT runs.catalogue, run_id, t.started_at, t.mode, path, file, file_bytes, action, size, sha256
    FROM (
        FROM report_table(getvariable('files_table'))
        UNION ALL BY NAME
        SELECT NULL::VARCHAR AS path, NULL::VARCHAR AS file, NULL::BLOB AS file_bytes,
               NULL::VARCHAR AS action, NULL::BIGINT AS size, NULL::VARCHAR AS sha256
        WHERE false
    ) AS t
    JOIN runs USING (run_id)
    WHERE file IS NOT NULL;

-- The runs that saw a whole catalogue. runs_ago is 0 for each catalogue's latest.
-- Runs of the same likeness would find the same in the same catalogue, so they can be compared.
CREATE OR REPLACE VIEW full_runs AS
    SELECT *, row_number() OVER (PARTITION BY catalogue ORDER BY run_id DESC) - 1 AS runs_ago,
           CASE WHEN deep THEN 'deep' WHEN deep_changed THEN 'deep_changed' ELSE 'metadata' END AS depth,
           -- Not as JSON: DuckDB rejects the whole text if a path in it is not UTF-8.
           regexp_matches(options, '"tolerate": \[[^\]]*"known"') AND contains(options, '"limit": null')
               AS scheduled,
           (catalogue, mode, depth, scheduled) AS likeness
    FROM runs
    -- A scheduled job that always excludes the same folders is as full as it ever gets.
    WHERE full_scan OR scheduled AND status = 'finished' AND mode <> 'rollback' AND contains(options, '"only": []');

-- The trees that nothing has run on for 30 days. An upgrade in place makes a tree a catalogue, which never retires.
CREATE OR REPLACE VIEW retired_trees AS
    SELECT catalogue
    FROM runs
    GROUP BY catalogue
    HAVING arg_max(source IS NOT NULL, run_id) FILTER (source IS NOT NULL OR mode = 'upgrade')
       AND epoch(now()) - epoch(max(started_at)) > 30 * 86400;

CREATE OR REPLACE VIEW latest_runs AS FROM full_runs ANTI JOIN retired_trees USING (catalogue) WHERE runs_ago = 0;
CREATE OR REPLACE VIEW latest_packages AS FROM packages SEMI JOIN latest_runs USING (run_id);
CREATE OR REPLACE VIEW latest_outcomes AS FROM outcomes SEMI JOIN latest_runs USING (run_id);
CREATE OR REPLACE VIEW latest_losses AS FROM losses SEMI JOIN latest_runs USING (run_id);

-- Each catalogue's last night (its latest scheduled upgrade), whatever was run since.
-- If it has had no night, its latest full run.
CREATE OR REPLACE VIEW last_nights AS
    FROM full_runs ANTI JOIN retired_trees USING (catalogue)
    QUALIFY row_number() OVER (PARTITION BY catalogue ORDER BY scheduled AND mode = 'upgrade' DESC, run_id DESC) = 1;

-- A package that was upgraded ahead of a release is refused until that release, and is no problem.
CREATE OR REPLACE MACRO has_problem(reason, notes) AS
    reason IS NOT NULL AND NOT list_contains(notes, 'awaiting_release');

CREATE OR REPLACE VIEW standing_packages AS
    FROM packages SEMI JOIN last_nights USING (run_id)
    WHERE outcome IN ('refused', 'locked', 'damaged') AND has_problem(reason, notes);

-- What was last done to each file: by the run `run`, or by the run `since` and its catalogue's later ones.
-- With neither, by the last run that changed a file.
CREATE OR REPLACE MACRO changed_files() AS TABLE
    WITH asked AS (
        SELECT coalesce(getvariable('run'), getvariable('since'), (SELECT max(run_id) FROM files)) AS id
    ), first AS (
        -- An empty list for a mistyped id would look like a run that changed nothing.
        SELECT if(id IS NULL OR catalogue IS NOT NULL, id, error('SET VARIABLE run or since to a run''s id')) AS id,
               catalogue
        FROM asked LEFT JOIN runs ON run_id = id
    ), chosen AS (
        FROM runs
        WHERE catalogue = (SELECT catalogue FROM first)
          AND (run_id = (SELECT id FROM first) OR getvariable('run') IS NULL AND run_id > (SELECT id FROM first))
    )
    SELECT *, coalesce(file_bytes, encode(file)) AS exact_file
    FROM (
        FROM files SEMI JOIN chosen USING (run_id)
        UNION ALL BY NAME
        SELECT error('run ' || run_id || ' is from levelshift 0.1.0, which listed no files; purge everything')::VARCHAR AS file
        FROM chosen WHERE schema_version = 1 AND mode IN ('upgrade', 'rollback')
    )
    -- Within one run, a file is removed before another takes its name.
    QUALIFY row_number() OVER (PARTITION BY exact_file ORDER BY run_id DESC, action = 'removed') = 1;
