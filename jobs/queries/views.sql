-- Load this first. It reads ./reports, unless you  SET VARIABLE reports = '/var/lib/levelshift/reports';
CREATE OR REPLACE MACRO report_files(name) AS
    coalesce(getvariable('reports'), 'reports') || '/' || name || '/*.parquet';

CREATE OR REPLACE VIEW runs AS
    FROM read_parquet(report_files('runs'), union_by_name = true);

-- A run exists once its row of runs does, so the joins also hide one that is being published.
CREATE OR REPLACE VIEW packages AS
    SELECT runs.catalogue, t.*
    FROM read_parquet(report_files('packages'), union_by_name = true) AS t JOIN runs USING (run_id);

CREATE OR REPLACE VIEW outcomes AS
    SELECT runs.catalogue, t.*
    FROM read_parquet(report_files('outcomes'), union_by_name = true) AS t JOIN runs USING (run_id);

CREATE OR REPLACE VIEW losses AS
    SELECT runs.catalogue, t.*
    FROM read_parquet(report_files('losses'), union_by_name = true) AS t JOIN runs USING (run_id);

-- The runs that saw a whole catalogue. runs_ago is 0 for each catalogue's latest.
CREATE OR REPLACE VIEW full_runs AS
    SELECT *, row_number() OVER (PARTITION BY catalogue ORDER BY run_id DESC) - 1 AS runs_ago
    FROM runs WHERE full_scan;

CREATE OR REPLACE VIEW latest_runs AS FROM full_runs WHERE runs_ago = 0;
CREATE OR REPLACE VIEW latest_packages AS FROM packages SEMI JOIN latest_runs USING (run_id);
CREATE OR REPLACE VIEW latest_outcomes AS FROM outcomes SEMI JOIN latest_runs USING (run_id);
CREATE OR REPLACE VIEW latest_losses AS FROM losses SEMI JOIN latest_runs USING (run_id);
