SELECT key, batches.id, launch_frame, jobs, file_rows, fingerprint, code, edited_file, owner, directive, acknowledged,
    EXISTS (SELECT FROM callboard.served_batches AS served WHERE served.key = batches.key) AS is_served,
    (extract(epoch FROM created_at) * 1000)::bigint AS created_at,
    (SELECT elapsed_ms FROM callboard.shared_budgets WHERE name = batches.id) AS elapsed_ms,
    process AS owner_name, max_format, lock_file, coalesce(lease_until > clock_timestamp(), false) AS leased
FROM callboard.batches LEFT JOIN callboard.executors ON executors.id = batches.owner
