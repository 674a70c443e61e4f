-- Outcomes per domain and generation, in each catalogue's latest full run.
SELECT catalogue, domain, basis, from_generation, to_generation, domain_outcome,
       count(DISTINCT path) AS packages, sum(envelopes)::BIGINT AS envelopes
FROM latest_outcomes
GROUP BY ALL
ORDER BY ALL;
