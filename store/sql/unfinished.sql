-- The runs of the folders $2 that have not ended, newest first. A batch stands for its rows.
SELECT coalesce(batches.id, runs.id) FROM callboard.runs LEFT JOIN callboard.batches ON batches.key = runs.batch
WHERE open AND status IN ('pending', 'running', 'paused') AND coalesce(batches.cwd, runs.cwd) = ANY ($2)
    AND (batch IS NULL OR runs.key IN (SELECT run FROM callboard.batch_rows))
GROUP BY 1 ORDER BY max(runs.key) DESC LIMIT $1
