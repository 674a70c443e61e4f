-- What differs between each catalogue's last night and the last run like it.
WITH nights_before AS (
    SELECT max(earlier.run_id) AS run_id
    FROM last_nights JOIN full_runs AS earlier USING (likeness)
    WHERE earlier.run_id < last_nights.run_id
    GROUP BY likeness
), described AS (
    SELECT *, has_problem(reason, notes) AS is_problem FROM packages
), previous AS (
    FROM described SEMI JOIN nights_before USING (run_id)
), latest AS (
    SELECT described.*, scheduled FROM described JOIN last_nights USING (run_id)
), compared AS (
    SELECT catalogue, path,
           CASE
               WHEN latest.outcome IS NULL THEN 'gone'
               -- A run before schema 3 did not record is_new.
               WHEN latest.is_problem AND coalesce(
                   latest.is_new, previous.is_problem IS NOT true OR scheduled AND latest.needs_a_person
               ) THEN 'new problem'
               WHEN previous.outcome IS NULL THEN 'new package'
               WHEN previous.is_problem AND latest.outcome IN ('migrated', 'current') THEN 'solved'
               WHEN latest.outcome = 'migrated' THEN 'migrated'
           END AS change,
           previous.outcome AS outcome_before, latest.outcome, latest.reason, latest.message, latest.needs_a_person
    FROM latest FULL JOIN previous USING (catalogue, path)
)
FROM compared WHERE change IS NOT NULL ORDER BY catalogue, change, path;
