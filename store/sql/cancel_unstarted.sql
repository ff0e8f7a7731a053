-- Ends every run of a batch that holds nothing but its launch, all with the same frame. It raises
-- each epoch as a claim does, so only one of the two can win.
WITH cancelled AS (
    UPDATE callboard.runs SET epoch = epoch + 1, head = 1, status = 'cancelled', open = false, updated_at = now(),
        min_format = greatest(min_format, get_byte($2, 0))
    WHERE batch = $1 AND status = 'pending' AND head = 0 AND nodes = 0 AND owner IS NULL AND min_format <= $3
    RETURNING key
)
INSERT INTO callboard.journal (run, stream, seq, frame) SELECT key, 0, 1, $2 FROM cancelled
