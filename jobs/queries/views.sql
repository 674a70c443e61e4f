-- Load this first. To read another folder, first  SET VARIABLE reports = 'its path';
CREATE OR REPLACE MACRO report_files(name) AS
    coalesce(getvariable('reports'), '/var/lib/levelshift/reports') || '/' || name || '/*.parquet';

-- Without hive_partitioning = false, a folder named host=nas1 above the reports would overwrite that column.
CREATE OR REPLACE MACRO report_table(name) AS TABLE
    FROM read_parquet(report_files(name), hive_partitioning = false);

-- In these views, a catalogue that has moved has its present path in all of its runs.
CREATE OR REPLACE VIEW runs AS
    SELECT * REPLACE (arg_max(catalogue, run_id) OVER (PARTITION BY coalesce(catalogue_id, catalogue)) AS catalogue)
    FROM report_table('runs');

-- A run exists once its row of runs does, so the join also hides one that is being published.
CREATE OR REPLACE MACRO rows_of_runs(name) AS TABLE
    SELECT t.* REPLACE (runs.catalogue AS catalogue) FROM report_table(name) AS t JOIN runs USING (run_id);

CREATE OR REPLACE VIEW packages AS FROM rows_of_runs('packages');
CREATE OR REPLACE VIEW outcomes AS FROM rows_of_runs('outcomes');
CREATE OR REPLACE VIEW losses AS FROM rows_of_runs('losses');
CREATE OR REPLACE VIEW files AS FROM rows_of_runs('files');
CREATE OR REPLACE VIEW generations AS FROM rows_of_runs('generations');

-- After only dry runs current/ has no file, and read_parquet needs one. The log then stands in, and gives no row.
SET VARIABLE current = (SELECT if(count(*) > 0, 'current/', '') FROM glob(report_files('current/packages')));
CREATE OR REPLACE MACRO current_table(name) AS TABLE
    FROM report_table(getvariable('current') || name) WHERE getvariable('current') <> '';

CREATE OR REPLACE VIEW latest_packages AS FROM current_table('packages');
CREATE OR REPLACE VIEW latest_outcomes AS FROM current_table('outcomes');
CREATE OR REPLACE VIEW latest_losses AS FROM losses SEMI JOIN latest_packages USING (run_id, path);
CREATE OR REPLACE VIEW latest_runs AS
    FROM runs WHERE run_id IN (SELECT max(run_id) FROM latest_packages GROUP BY catalogue_id);

-- The runs that saw a whole catalogue. runs_ago is 0 for each catalogue's latest.
CREATE OR REPLACE VIEW full_runs AS
    SELECT *, row_number() OVER (PARTITION BY catalogue ORDER BY run_id DESC) - 1 AS runs_ago,
           CASE WHEN deep THEN 'deep' WHEN deep_changed THEN 'deep_changed' ELSE 'metadata' END AS depth
    FROM runs
    -- Not as JSON: DuckDB rejects the whole text if a path in it is not UTF-8.
    WHERE status = 'finished' AND mode <> 'rollback' AND contains(options, '"only": []');

-- A night is an upgrade of all of a catalogue or a tree. nights_ago is 0 for the last.
CREATE OR REPLACE VIEW nights AS
    SELECT *, row_number() OVER (PARTITION BY catalogue ORDER BY run_id DESC) - 1 AS nights_ago
    FROM full_runs
    WHERE mode = 'upgrade' AND contains(options, '"limit": null') AND catalogue IN (SELECT catalogue FROM latest_runs);

CREATE OR REPLACE VIEW last_nights AS FROM nights WHERE nights_ago = 0;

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
        FROM chosen WHERE tool_version = '0.1.0' AND mode IN ('upgrade', 'rollback')
    )
    -- Within one run, a file is removed before another takes its name.
    QUALIFY row_number() OVER (PARTITION BY exact_file ORDER BY run_id DESC, action = 'removed') = 1;
