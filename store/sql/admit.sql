-- Creates runs, each with its launch as frame 0. One whose id a run or a batch has is left out of the result.
WITH launches AS (
    SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bytea[], $8::text[])
        WITH ORDINALITY AS launch (id, uid, workflow, queue, owner, frame, cwd, place)
), created AS (
    INSERT INTO callboard.runs (id, uid, workflow, cwd, queue, owner, min_format, status, batch)
    SELECT id, uid, workflow, cwd, queue, owner, get_byte(frame, 0),
        CASE WHEN owner IS NULL THEN 'pending' ELSE 'running' END, $7
    FROM launches WHERE NOT EXISTS (SELECT FROM callboard.batches WHERE batches.id = launches.id)
    -- The order of ids keeps two launchers from deadlocking. A batch has only one, and its rows queue in order.
    ORDER BY CASE WHEN $7::bigint IS NULL THEN id END, place
    ON CONFLICT (id) DO NOTHING
    RETURNING key, uid
), written AS (
    INSERT INTO callboard.journal (run, stream, seq, frame)
    SELECT key, 0, 0, frame FROM created JOIN launches USING (uid)
)
SELECT uid, key FROM created
