-- Locks up to $6 runs of the queue $1 for the executor $2: first those whose worker is gone, then
-- those that wait, oldest first and as their batches allow. A statement that uses them follows.
--
-- A worker is gone if it has retired, if the caller knows it to be dead ($7), or if its lease has run
-- out and the caller has been in touch long enough to believe that ($8). The caller's own runs count
-- too, unless it knows that it has them ($5): the reply to an earlier try may have been lost.
WITH RECURSIVE orphaned AS (
    SELECT key FROM callboard.runs
    WHERE queue = $1 AND (owner IS NOT NULL OR abandoned) AND open
        AND workflow = ANY ($3) AND min_format <= $4 AND key <> ALL ($5)
        AND NOT EXISTS (SELECT FROM callboard.batches WHERE batches.key = runs.batch AND batches.min_format > $4)
        AND (owner = $2 OR owner = ANY ($7) OR NOT EXISTS (
            SELECT FROM callboard.executors
            WHERE executors.id = runs.owner AND (lease_until > clock_timestamp() OR NOT $8)))
    ORDER BY key LIMIT $6 FOR NO KEY UPDATE SKIP LOCKED
), lines (line) AS (
    -- Line 0, and then one step through the index for each batch that has rows waiting.
    SELECT 0::bigint UNION ALL SELECT next.line FROM lines, LATERAL (
        SELECT coalesce(batch, 0) AS line FROM callboard.runs
        WHERE queue = $1 AND owner IS NULL AND status = 'pending' AND coalesce(batch, 0) > lines.line
        ORDER BY 1 LIMIT 1) AS next
), heads AS (
    SELECT key FROM lines, LATERAL (
        SELECT key FROM callboard.runs
        WHERE queue = $1 AND owner IS NULL AND status = 'pending' AND coalesce(batch, 0) BETWEEN line AND line
            AND workflow = ANY ($3) AND min_format <= $4 AND key <> ALL ($5)
        -- Only `waiting_runs` has this order. With `=`, the planner could walk all runs by key.
        ORDER BY coalesce(batch, 0), key
        LIMIT least($6, CASE WHEN line > 0 THEN callboard.room(line, $3, $4) END) FOR NO KEY UPDATE SKIP LOCKED) AS head
    -- Enough of line 0, and as many of the oldest batches. Later batches are not locked.
    LIMIT 2 * $6
), waiting AS (
    SELECT key FROM heads ORDER BY key LIMIT $6 - (SELECT count(*) FROM orphaned)
)
