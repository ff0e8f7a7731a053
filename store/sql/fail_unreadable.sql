-- Marks a run as failed without a frame, since its journal cannot be extended. The conditions are a claim's.
UPDATE callboard.runs SET epoch = epoch + 1, owner = NULL, abandoned = false, status = 'failed', updated_at = now()
WHERE key = $1 AND epoch = $2 AND head = $3 AND open
    AND (owner = $4 OR NOT EXISTS (
        SELECT FROM callboard.executors WHERE executors.id = runs.owner AND lease_until > clock_timestamp()))
