-- What the last gate on each catalogue and tree said, for each game version.
SELECT catalogue, target_gv, started_at, run_id, safe_to_release, verdict
FROM runs
WHERE safe_to_release IS NOT NULL
QUALIFY run_id = max(run_id) OVER (PARTITION BY catalogue, target_gv)
ORDER BY catalogue, run_id;
