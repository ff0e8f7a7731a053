-- `callboard.append` for a lone frame of events, at half its cost, which a run of steps in sequence pays
-- twice a step. It gives no row unless it wrote the frame, and leaves it to that function to say why.
WITH advanced AS (
    UPDATE callboard.runs
    SET updated_at = now(), head = head + 1, status = $5, open = $6, owner = CASE WHEN $7 THEN owner END,
        nodes = $9, completed = $10, failed = $11,
        input_tokens = $12, output_tokens = $13, nano_usd = $14, cached_tokens = $15
    WHERE key = $2 AND epoch = $3 AND head = $4
    RETURNING key, head
)
INSERT INTO callboard.journal (run, stream, seq, frame)
SELECT key, 0, head, $8 FROM advanced
RETURNING callboard.commit_with(flush => $1)
