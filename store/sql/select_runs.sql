SELECT key, runs.id, uid, workflow, queue, batch, min_format, owner, abandoned, epoch, head, status, open,
    (extract(epoch FROM created_at) * 1000)::bigint AS created_at,
    process AS owner_name, max_format, lock_file, coalesce(lease_until > clock_timestamp(), false) AS leased
FROM callboard.runs LEFT JOIN callboard.executors ON executors.id = runs.owner
