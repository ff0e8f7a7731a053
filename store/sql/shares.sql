-- The shares of a budget, each with its executor's lock file if its lease still runs, and whether it is $2.
SELECT spent_tokens, spent_nano_usd, held_tokens, held_nano_usd, lock_file, shares.id = $2 AS is_own
FROM callboard.budget_shares AS shares
LEFT JOIN callboard.executors ON executors.id = shares.executor AND lease_until > clock_timestamp()
WHERE budget = $1
