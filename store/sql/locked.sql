-- Those of the runs $1 whose rows another transaction has locked, with its server process if that is known.
WITH free AS MATERIALIZED (
    SELECT key FROM callboard.runs WHERE key = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED
)
SELECT key, id, (SELECT min(pid) FROM pg_stat_activity WHERE backend_xid = runs.xmax)
FROM callboard.runs WHERE key = ANY ($1) AND key NOT IN (SELECT key FROM free)
