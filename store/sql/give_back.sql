-- Leaves a run as a crash would. A queue's run is marked as abandoned: without an owner it would look parked, and
-- no worker would take it over. One that had not begun goes back in line, and so takes none of its batch's room.
UPDATE callboard.runs SET epoch = epoch + 1, owner = NULL, abandoned = queue IS NOT NULL AND status <> 'pending'
WHERE key = $1 AND epoch = $2 AND owner = $3
