-- Locks a budget, and adds the $2 milliseconds that the caller's runs have just been running. Time that
-- another process has counted already is not counted again. A process that freezes lets go of the lock.
WITH bounded AS (SELECT set_config('idle_in_transaction_session_timeout', '10s', true))
UPDATE callboard.shared_budgets
SET elapsed_ms = elapsed_ms
        + greatest(0, least($2, (extract(epoch FROM clock_timestamp() - counted_until) * 1000)::bigint)),
    counted_until = CASE WHEN $2 > 0 THEN clock_timestamp() ELSE counted_until END
FROM bounded
WHERE name = $1
RETURNING limits, elapsed_ms
