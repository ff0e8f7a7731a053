-- Puts a batch's open runs on the queue $2, and takes off it those that have left the file. It
-- gives the ids of those that it took off from under a worker.
WITH misplaced AS (
    SELECT key, listed.run IS NOT NULL AS is_listed
    FROM callboard.runs LEFT JOIN callboard.batch_rows AS listed ON listed.run = runs.key
    WHERE runs.batch = $1 AND open AND (queue IS NULL) = (listed.run IS NOT NULL)
    ORDER BY key FOR NO KEY UPDATE OF runs
), moved AS (
    UPDATE callboard.runs SET queue = CASE WHEN is_listed THEN $2 END FROM misplaced WHERE runs.key = misplaced.key
    RETURNING id, queue, owner, abandoned
)
SELECT id FROM moved WHERE queue IS NULL AND (owner IS NOT NULL OR abandoned)
