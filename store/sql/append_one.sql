-- `callboard.append` for a lone frame that changes only the counts of nodes, at half its cost. Steps in sequence
-- write two each. It gives no row unless it wrote the frame, and leaves it to that function to say why.
WITH advanced AS (
    UPDATE callboard.runs SET updated_at = now(), head = head + 1, nodes = $5, completed = $6, failed = $7,
        min_format = greatest(min_format, get_byte($8, 0))
    WHERE key = $2 AND epoch = $3 AND head = $4
    RETURNING key, head
)
INSERT INTO callboard.journal (run, stream, seq, frame)
SELECT key, 0, head, $8 FROM advanced
RETURNING callboard.commit_with(flush => $1)
