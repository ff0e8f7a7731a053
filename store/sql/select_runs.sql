SELECT key, runs.id, uid, workflow, queue, batch, format, owner, epoch, head, status, open,
    (extract(epoch FROM created_at) * 1000)::bigint AS created_at,
    executors.name AS owner_name, lock_file, coalesce(lease_until > clock_timestamp(), false) AS leased
FROM callboard.runs LEFT JOIN callboard.executors ON executors.id = runs.owner
