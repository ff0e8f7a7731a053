-- Deletes a batch with all its runs. The caller has locked them.
WITH deleted AS (
    DELETE FROM callboard.runs WHERE batch = $1 RETURNING key
), frames AS (
    DELETE FROM callboard.journal WHERE run IN (SELECT key FROM deleted)
), commands AS (
    DELETE FROM callboard.messages WHERE run IN (SELECT key FROM deleted)
), listed AS (
    DELETE FROM callboard.batch_rows WHERE batch = $1
), budget AS (
    DELETE FROM callboard.shared_budgets WHERE name = $2
)
DELETE FROM callboard.batches WHERE key = $1
