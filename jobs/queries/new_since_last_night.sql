-- What differs between each catalogue's last night and the last run like it.
WITH nights_before AS (
    SELECT max(earlier.run_id) AS run_id
    FROM last_nights JOIN full_runs AS earlier USING (likeness)
    WHERE earlier.run_id < last_nights.run_id
    GROUP BY likeness
), described AS (
    -- A stamp tells one upload from the next. What follows a + or - also changes with a backup's hard link.
    SELECT *, has_problem(reason, notes) AS is_problem, regexp_extract(stamp, '^[^+-]*') AS upload FROM packages
), previous AS (
    FROM described SEMI JOIN nights_before USING (run_id)
), latest AS (
    FROM described SEMI JOIN last_nights USING (run_id)
), compared AS (
    SELECT catalogue, path,
           CASE
               WHEN latest.outcome IS NULL THEN 'gone'
               WHEN latest.is_problem AND (previous.is_problem IS NOT true OR latest.reason <> previous.reason
                    -- Stamps of different lengths are hashes of different things.
                    OR latest.upload <> previous.upload AND len(latest.upload) = len(previous.upload)) THEN 'new problem'
               WHEN previous.outcome IS NULL THEN 'new package'
               WHEN previous.is_problem AND latest.outcome IN ('migrated', 'current') THEN 'solved'
               WHEN latest.outcome = 'migrated' THEN 'migrated'
           END AS change,
           previous.outcome AS outcome_before, latest.outcome, latest.reason, latest.message, latest.needs_a_person
    FROM latest FULL JOIN previous USING (catalogue, path)
)
FROM compared WHERE change IS NOT NULL ORDER BY catalogue, change, path;
