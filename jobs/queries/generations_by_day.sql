-- How generations moved in the last 31 days: the packages at each, as each day's last run left them.
SELECT catalogue, (started_at AT TIME ZONE 'UTC')::DATE AS day, domain, generation, packages, envelopes
FROM generations
WHERE started_at > (SELECT max(started_at) FROM runs) - INTERVAL 31 DAYS
QUALIFY run_id = max(run_id) OVER (PARTITION BY catalogue, day)
ORDER BY ALL;
