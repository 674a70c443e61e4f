-- Outcomes per domain and generation, as each catalogue and tree stands.
-- What is remembered was read by an earlier run, so the two share a line.
SELECT catalogue, domain, replace(basis, 'remembered', 'read') AS basis, from_generation, to_generation,
       domain_outcome, count(DISTINCT path) AS packages, sum(envelopes)::BIGINT AS envelopes
FROM latest_outcomes
GROUP BY ALL
ORDER BY ALL;
