-- Deletes a run that is as the caller read it, with no live owner. A claim changes the same row, so
-- only one of the two can win.
WITH deleted AS (
    DELETE FROM callboard.runs WHERE key = $1 AND epoch = $2 AND head = $3 RETURNING key
), frames AS (
    DELETE FROM callboard.journal WHERE run = (SELECT key FROM deleted)
), commands AS (
    DELETE FROM callboard.messages WHERE run = (SELECT key FROM deleted)
)
SELECT EXISTS (SELECT FROM deleted)
