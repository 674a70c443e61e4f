-- How many packages each game version could open, after each run that changed how a catalogue stood.
-- The run has summed oldest_gv in the order of the releases, which the versions' text need not sort in.
WITH counted AS (
    SELECT catalogue, run_id, started_at, mode, coalesce(nullif(summary -> 'standing', 'null'), summary::JSON) AS standing
    FROM runs SEMI JOIN generations USING (run_id)
), listed AS (
    SELECT *, map_entries((standing -> 'opened_by')::MAP(VARCHAR, BIGINT)) AS versions,
           unnest(versions) AS version, generate_subscripts(versions, 1) AS place
    FROM counted
)
SELECT catalogue, run_id, started_at, mode, version.key AS gv, version.value AS opens,
       (standing -> 'packages')::BIGINT AS packages
FROM listed
ORDER BY catalogue, run_id, place;
