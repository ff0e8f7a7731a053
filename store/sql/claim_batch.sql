-- Creates a batch, or takes it and changes its terms unless it has a live owner. $9 is an owner whom
-- the caller knows to be dead. A batch cannot have the id of a run, or leave its queue.
INSERT INTO callboard.batches AS batch
    (id, workflow, launch_frame, jobs, file_rows, fingerprint, queue, owner, cwd, code, edited_file)
SELECT $1, $2, $3, $4, $5, $6, $7, $8, $10, $11, $12 WHERE NOT EXISTS (SELECT FROM callboard.runs WHERE id = $1)
ON CONFLICT (id) DO UPDATE
SET launch_frame = $3, jobs = $4, file_rows = $5, fingerprint = $6, queue = $7, owner = $8, cwd = $10, code = $11,
    edited_file = $12, directive = 'run', acknowledged = true
WHERE batch.workflow = $2 AND (batch.queue IS NULL OR batch.queue = $7) AND (batch.owner = $9 OR NOT EXISTS (
    SELECT FROM callboard.executors WHERE executors.id = batch.owner AND lease_until > clock_timestamp()))
RETURNING key
