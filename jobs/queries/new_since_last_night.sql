-- What differs between each catalogue's latest full run and the one before it.
WITH previous AS (
    FROM packages SEMI JOIN (FROM full_runs WHERE runs_ago = 1) USING (run_id)
), compared AS (
    SELECT catalogue, path,
           CASE
               WHEN latest.outcome IS NULL THEN 'gone'
               WHEN latest.reason IS NOT NULL AND latest.reason IS DISTINCT FROM previous.reason THEN 'new problem'
               WHEN previous.outcome IS NULL THEN 'new package'
               WHEN previous.reason IS NOT NULL AND latest.outcome IN ('current', 'migrated') THEN 'solved'
               WHEN latest.outcome = 'migrated' THEN 'migrated'
           END AS change,
           previous.outcome AS outcome_before, latest.outcome, latest.reason, latest.message
    FROM latest_packages AS latest FULL JOIN previous USING (catalogue, path)
)
FROM compared WHERE change IS NOT NULL ORDER BY catalogue, change, path;
