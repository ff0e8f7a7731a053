-- Locks a batch and its runs, and gives the leased executors that own any of them.
WITH batch AS (
    SELECT owner FROM callboard.batches WHERE key = $1 FOR UPDATE
), members AS (
    SELECT owner FROM callboard.runs WHERE batch = $1 ORDER BY key FOR UPDATE
), owners AS MATERIALIZED (
    SELECT owner FROM batch UNION SELECT owner FROM members
)
SELECT process, lock_file
FROM owners LEFT JOIN callboard.executors ON executors.id = owner AND lease_until > clock_timestamp()
