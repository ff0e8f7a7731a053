-- Takes a run and writes the frame that says so. The first writer wins: it raises the epoch, so the
-- same condition fails for everyone else, and the old owner's next write is refused.
--
-- The lease is checked here, by the database's clock. $5 is an owner whom the caller knows to be dead.
WITH claimed AS (
    UPDATE callboard.runs
    SET epoch = epoch + 1, head = head + 1, owner = $4, abandoned = false, status = $7, open = $8, code = $11,
        model = coalesce($12, model), outdated_tool = $13,
        min_format = greatest(min_format, get_byte($10, 0)),
        nodes = ($9::bigint[])[1], completed = $9[2], failed = $9[3], updated_at = now()
    WHERE key = $1 AND epoch = $2 AND head = $3 AND min_format <= $6
        AND (owner = $5 OR NOT EXISTS (
            SELECT FROM callboard.executors WHERE executors.id = runs.owner AND lease_until > clock_timestamp()))
    RETURNING key, head
)
INSERT INTO callboard.journal (run, stream, seq, frame)
SELECT key, 0, head, $10 FROM claimed
