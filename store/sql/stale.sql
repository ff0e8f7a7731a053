-- The runs and batches that no live process or queue has, and that have not changed for $1 seconds.
-- Unless $2, they must also have ended. $3 narrows the search to one id, and $4 to some folders.
WITH leased AS (
    SELECT id FROM callboard.executors WHERE lease_until > clock_timestamp()
), kept AS NOT MATERIALIZED (
    SELECT key, batch FROM callboard.runs
    WHERE extract(epoch FROM now() - updated_at) < $1
        OR owner IN (SELECT id FROM leased)
        OR (queue IS NOT NULL AND status IN ('pending', 'running')
            AND (batch IS NULL OR batch IN (SELECT key FROM callboard.served_batches)))
        OR (NOT $2 AND open AND status <> 'failed'
            AND (batch IS NULL OR key IN (SELECT run FROM callboard.batch_rows WHERE batch_rows.batch = runs.batch)))
)
SELECT id FROM callboard.runs
WHERE batch IS NULL AND ($3::text IS NULL OR id = $3) AND ($4::text[] IS NULL OR cwd = ANY ($4))
    AND NOT EXISTS (SELECT FROM kept WHERE kept.key = runs.key)
UNION ALL
SELECT id FROM callboard.batches
WHERE ($3::text IS NULL OR id = $3) AND ($4::text[] IS NULL OR cwd = ANY ($4))
    AND NOT EXISTS (SELECT FROM leased WHERE leased.id = owner)
    AND NOT EXISTS (SELECT FROM kept WHERE kept.batch = batches.key)
