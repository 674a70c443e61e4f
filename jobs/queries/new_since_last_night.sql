-- What differs between each catalogue's last night and the night before.
WITH previous AS (
    FROM packages WHERE run_id IN (SELECT run_id FROM nights WHERE nights_ago = 1)
), latest AS (
    FROM packages SEMI JOIN last_nights USING (run_id)
), compared AS (
    SELECT catalogue, path,
           CASE
               WHEN latest.outcome IS NULL THEN 'gone'
               WHEN latest.is_new THEN 'new problem'
               WHEN previous.outcome IS NULL THEN 'new package'
               WHEN previous.problem_since IS NOT NULL AND latest.reason IS NULL THEN 'solved'
               WHEN latest.outcome = 'migrated' THEN 'migrated'
           END AS change,
           previous.outcome AS outcome_before, latest.outcome, latest.reason, latest.message, latest.needs_a_person
    FROM latest FULL JOIN previous USING (catalogue, path)
)
FROM compared WHERE change IS NOT NULL ORDER BY catalogue, change, path;
