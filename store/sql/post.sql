-- Leaves a command for a run, and wakes its owner.
WITH posted AS (INSERT INTO callboard.messages (run, envelope) VALUES ($1, $2) RETURNING place)
SELECT place, (SELECT pg_notify('callboard_inbox', owner) IS NULL FROM callboard.runs WHERE key = $1) FROM posted
