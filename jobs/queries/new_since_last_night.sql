-- What differs between each catalogue's latest full run and the one before it.
WITH previous AS (
    SELECT packages.*, deep FROM packages JOIN (FROM full_runs WHERE runs_ago = 1) USING (run_id)
), latest AS (
    SELECT latest_packages.*, deep FROM latest_packages JOIN runs USING (run_id)
), compared AS (
    SELECT catalogue, path,
           CASE
               WHEN latest.outcome IS NULL THEN 'gone'
               WHEN latest.reason IS NOT NULL AND latest.reason IS DISTINCT FROM previous.reason THEN 'new problem'
               WHEN previous.outcome IS NULL THEN 'new package'
               -- Only where the latest run looked as closely as the one that found the problem.
               WHEN previous.reason IS NOT NULL AND (latest.outcome = 'migrated'
                    OR latest.outcome = 'current' AND latest.deep >= previous.deep) THEN 'solved'
               WHEN latest.outcome = 'migrated' THEN 'migrated'
           END AS change,
           previous.outcome AS outcome_before, latest.outcome, latest.reason, latest.message
    FROM latest FULL JOIN previous USING (catalogue, path)
)
FROM compared WHERE change IS NOT NULL ORDER BY catalogue, change, path;
