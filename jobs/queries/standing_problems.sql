-- The open problems, the oldest first.
SELECT catalogue, path, outcome, reason, problem_since AS since, is_new, message
FROM latest_packages
WHERE problem_since IS NOT NULL
ORDER BY catalogue, since, path;
