-- A queue's runs by status. The rows of a batch that is held wait for a resume, and not for a worker.
SELECT CASE WHEN status = 'pending' AND batch IS NOT NULL AND batch NOT IN (SELECT id FROM callboard.served_batches)
        THEN 'paused' ELSE status END,
    sum(runs)::bigint, extract(epoch FROM now() - min(stalest))::float8
FROM (
    SELECT status, batch, count(*) AS runs, min(updated_at) AS stalest
    FROM callboard.run_overview WHERE queue = $1 GROUP BY 1, 2
) AS groups
GROUP BY 1
