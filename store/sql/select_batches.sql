SELECT key, batches.id, launch, jobs, file_rows, fingerprint, owner, directive, heeded,
    EXISTS (SELECT FROM callboard.served_batches AS served WHERE served.key = batches.key) AS is_served,
    executors.name AS owner_name, lock_file, coalesce(lease_until > clock_timestamp(), false) AS leased
FROM callboard.batches LEFT JOIN callboard.executors ON executors.id = batches.owner
