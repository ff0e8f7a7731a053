-- Extends a lease. It says whether the old one had lapsed, in which case runs may have been taken.
WITH before AS (SELECT lease_until FROM callboard.executors WHERE id = $1)
INSERT INTO callboard.executors (id, process, lock_file, lease_until, max_format)
VALUES ($1, $2, $3, clock_timestamp() + make_interval(secs => $4), $5)
ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until
RETURNING coalesce((SELECT lease_until <= clock_timestamp() FROM before), true)
