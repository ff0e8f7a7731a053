-- Follows `reservable.sql`, and takes its runs. Raising the epoch fences off the old owner.
UPDATE callboard.runs SET owner = $2, abandoned = false, epoch = epoch + 1
WHERE key = ANY (ARRAY(SELECT key FROM orphaned UNION ALL SELECT key FROM waiting))
RETURNING key, id, uid, workflow, queue, batch, min_format, owner, abandoned, epoch, head, status, open,
    (extract(epoch FROM created_at) * 1000)::bigint AS created_at, false AS leased
