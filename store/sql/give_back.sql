-- Leaves a run as a crash would. A queue's run with no owner at all would look parked, so it gets one
-- who is nobody. One that was still waiting goes back in line, and so takes none of its batch's room.
UPDATE callboard.runs
SET epoch = epoch + 1, owner = CASE WHEN queue IS NOT NULL AND status <> 'pending' THEN '' END
WHERE key = $1 AND epoch = $2 AND owner = $3
