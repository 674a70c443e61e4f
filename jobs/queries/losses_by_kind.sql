-- Losses by kind: those that upgrades caused and no rollback undid, and those that the last dry run foresees.
-- For all that one release lost, whether or not it was rolled back, first  SET VARIABLE release = '1.3.0';
WITH caused AS (
    SELECT *, EXISTS (
        FROM outcomes AS undo
        WHERE undo.domain_outcome = 'restored' AND undo.run_id > loss.run_id
          AND (undo.catalogue, undo.path, undo.domain) = (loss.catalogue, loss.path, loss.domain)
          AND undo.to_generation <= loss.from_generation
    ) AS undone
    FROM losses AS loss
    WHERE applied
    -- A tree migrates a package again whenever any of its files changes, and a release may take two tries.
    QUALIFY run_id = max(run_id) OVER (PARTITION BY catalogue, path, target_gv)
), foreseen AS (
    -- Once an upgrade to that version has followed, a dry run has nothing more to foresee.
    SELECT *, false AS undone FROM losses
    WHERE NOT applied AND mode = 'dry_run' AND run_id IN (
        SELECT max(run_id) FROM full_runs WHERE mode <> 'preflight' GROUP BY catalogue, target_gv
    )
)
SELECT catalogue, target_gv, applied, undone, domain, kind,
       -- Every list index becomes *. Twice, since one pass skips the second of two indexes in a row.
       location.regexp_replace('/\d+(/|$)', '/*\1', 'g').regexp_replace('/\d+(/|$)', '/*\1', 'g') AS place,
       sum(count)::BIGINT AS losses, count(DISTINCT path) AS packages
FROM (FROM caused UNION ALL BY NAME FROM foreseen)
WHERE coalesce(target_gv = getvariable('release'), NOT undone)
GROUP BY ALL
ORDER BY catalogue, target_gv, applied DESC, losses DESC, domain, place;
