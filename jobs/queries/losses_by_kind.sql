-- Losses by kind: those that upgrades caused and no rollback undid, and those that the latest full run foresaw.
WITH standing AS (
    FROM losses AS loss
    WHERE applied AND NOT EXISTS (
        FROM outcomes AS undo
        WHERE undo.domain_outcome = 'restored' AND undo.run_id > loss.run_id
          AND (undo.catalogue, undo.path, undo.domain) = (loss.catalogue, loss.path, loss.domain)
          AND undo.to_generation <= loss.from_generation
    )
), counted AS (
    FROM standing UNION ALL BY NAME FROM latest_losses WHERE NOT applied
)
SELECT catalogue, applied, domain, kind, regexp_replace(location, '/\d+(/|$)', '/*\1', 'g') AS place,
       count(*) AS losses, count(DISTINCT path) AS packages
FROM counted
GROUP BY ALL
ORDER BY catalogue, applied DESC, losses DESC, domain, place;
