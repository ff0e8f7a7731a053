-- `breaking` says that a build which lacks the migration cannot work with the schema.
ALTER TABLE callboard.migrations ADD checksum text, ADD breaking boolean;

-- 0.1 reads neither column, so it is shut out by name: it can no longer find a run or a batch, take a
-- lease or begin a write. An owner that outlives its lease is fenced off as by a takeover.
ALTER TABLE callboard.inbox RENAME TO messages;
ALTER TABLE callboard.chats RENAME TO chat_pages;
ALTER TABLE callboard.budgets RENAME TO shared_budgets;
ALTER TABLE callboard.subscriptions RENAME TO notice_subscriptions;
ALTER TABLE callboard.executors RENAME name TO process;
ALTER TABLE callboard.runs RENAME format TO min_format;
ALTER TABLE callboard.batches RENAME launch TO launch_frame;
ALTER TABLE callboard.batches RENAME heeded TO acknowledged;
ALTER TABLE callboard.batches RENAME stuck_on TO blocked_run;
ALTER TABLE callboard.batches RENAME stuck_epoch TO blocked_epoch;
UPDATE callboard.runs SET epoch = epoch + 1 WHERE owner IS NOT NULL;

-- A queue's run is `abandoned` if it crashed in a worker that lives on. It has no owner, and yet is not parked: any
-- worker takes it over. 0.1 wrote an owner of '' for this. Every statement that takes a run clears the mark; no
-- CHECK says so, because Postgres would parse that again for every commit.
ALTER TABLE callboard.runs ADD abandoned boolean NOT NULL DEFAULT false;
UPDATE callboard.runs SET owner = NULL, abandoned = status <> 'pending' WHERE owner = '';
DROP INDEX callboard.worked_runs;
CREATE INDEX worked_runs ON callboard.runs (queue, key) WHERE queue IS NOT NULL AND (owner IS NOT NULL OR abandoned);

CREATE OR REPLACE VIEW callboard.run_overview AS
SELECT runs.id, runs.workflow, runs.queue,
    CASE WHEN status <> 'running' OR executors.id IS NOT NULL THEN status
        WHEN runs.queue IS NOT NULL AND runs.owner IS NULL AND NOT abandoned THEN 'waiting'
        ELSE 'crashed' END AS status,
    open AND status <> 'pending' AND (status <> 'running'
        OR (executors.id IS NULL AND (runs.queue IS NULL OR runs.owner IS NOT NULL OR abandoned))) AS resumable,
    executors.process AS owner, nodes, completed AS completed_nodes, failed AS failed_nodes,
    input_tokens, output_tokens, nano_usd / 1e9 AS cost_usd, runs.created_at, updated_at,
    batches.id AS batch
FROM callboard.runs
LEFT JOIN callboard.executors ON executors.id = runs.owner AND lease_until > now()
LEFT JOIN callboard.batches ON batches.key = runs.batch;

ALTER TABLE callboard.batches
    ADD CONSTRAINT owner_or_queue CHECK (owner IS NULL OR queue IS NULL),
    ADD CONSTRAINT blocked_run_has_epoch CHECK ((blocked_run IS NULL) = (blocked_epoch IS NULL));
ALTER TABLE callboard.executors ADD CONSTRAINT worker_has_workflows CHECK ((serves IS NULL) = (workflows IS NULL));

-- A frame's first byte is the least format that can read it. `min_format` is the highest of those in a
-- run's journal or a batch's launch, and `max_format` the newest that an executor reads.
ALTER TABLE callboard.batches ADD min_format smallint GENERATED ALWAYS AS (get_byte(launch_frame, 0)) STORED;
ALTER TABLE callboard.executors ADD max_format smallint NOT NULL DEFAULT 1;

-- Whether the run has completed with a warning on its result, so that a batch can count such rows.
ALTER TABLE callboard.runs ADD warned boolean NOT NULL DEFAULT false;

-- How many files its agents changed, commands they ran, pages they fetched and times they were refused.
ALTER TABLE callboard.runs ADD actions bigint[];

-- A hash of the files that a completed run has read, so that a batch checks each set of them once for edits.
ALTER TABLE callboard.runs ADD input_files text;

-- `cwd` is the folder of the launch, from which the project follows; a batch has it for its rows. `code` is
-- the version of the workflow that last ran. `reused_usage` is what the results that a fork reuses once took:
-- input tokens, output tokens, nano-dollars and cached tokens. `model` is that of the stages that name none,
-- and `outdated_tool` a tool whose result a fork has from older code; both are as of the last claim.
ALTER TABLE callboard.runs
    ADD cwd text, ADD code bytea, ADD reused_usage bigint[], ADD model text, ADD outdated_tool text;
-- `edited_file` is one that finished rows had read, and that had been edited when the batch last ran.
ALTER TABLE callboard.batches ADD cwd text, ADD code bytea, ADD edited_file text;

CREATE OR REPLACE VIEW callboard.served_batches AS
SELECT key, id, workflow, queue, jobs, min_format FROM callboard.batches
WHERE queue IS NOT NULL AND directive = 'run' AND NOT EXISTS (
    SELECT FROM callboard.runs
    WHERE runs.key = blocked_run AND epoch = blocked_epoch AND status = 'blocked' AND runs.queue IS NOT NULL);

DROP FUNCTION callboard.room;
DROP FUNCTION callboard.append;

-- How many rows of a batch a worker of these workflows may start, or null for any number.
--
-- It holds until the caller commits: the row's lock keeps a pause waiting, and the advisory lock other
-- workers. It is a function so that it counts after it has that lock, and sees what they have taken.
CREATE FUNCTION callboard.room(wanted bigint, workflows text[], max_format smallint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    terms record;
BEGIN
    SELECT queue, jobs INTO terms FROM callboard.served_batches
    WHERE key = wanted AND workflow = ANY (workflows) AND min_format <= max_format FOR SHARE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    ELSIF terms.jobs IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('callboard.room'), hashtext(terms.queue));
    RETURN (SELECT greatest(0, terms.jobs - count(*) FILTER (WHERE batch = wanted))
        FROM callboard.runs WHERE queue = terms.queue AND (owner IS NOT NULL OR abandoned));
END
$$;

-- How an owner writes: a batch of frames for many runs, given in order of key.
--
-- Invariant: only the current epoch extends a journal, and only from its head. A takeover raises the
-- epoch on the row that this locks, so the two cannot overlap, and a frame sent twice is written once.
-- It returns, for each run, null if the epoch is stale and otherwise the head after the call.
--
-- A function keeps its plans even behind a pooler. They are often made while the tables are empty,
-- when other scans would look cheaper than the index, which also locks rows in order of key.
CREATE FUNCTION callboard.append(
    flush boolean, keys bigint[], epochs bigint[], old_heads bigint[], new_heads bigint[],
    statuses text[], opens boolean[], owneds boolean[], warneds boolean[], formats smallint[], totals bigint[],
    action_counts bigint[], file_hashes text[],
    row_places integer[], row_streams integer[], row_seqs bigint[], row_frames bytea[]
) RETURNS bigint[] LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    heads bigint[] := new_heads;
    accepted integer[];
    waits text := callboard.commit_with(flush);
BEGIN
    -- width_bucket is a binary search, which gives a run's place in the arrays.
    WITH advanced AS (
        UPDATE callboard.runs
        SET updated_at = now(),
            (head, status, open, owner, warned, min_format, nodes, completed, failed,
                input_tokens, output_tokens, nano_usd, cached_tokens, actions, input_files) = (
                SELECT new_heads[i], statuses[i], opens[i], CASE WHEN owneds[i] THEN owner END, warneds[i],
                    greatest(min_format, formats[i]),
                    totals[7 * i - 6], totals[7 * i - 5], totals[7 * i - 4],
                    totals[7 * i - 3], totals[7 * i - 2], totals[7 * i - 1], totals[7 * i],
                    CASE WHEN action_counts[4 * i] IS NOT NULL THEN action_counts[4 * i - 3:4 * i] END,
                    file_hashes[i]
                FROM (SELECT width_bucket(key, keys) AS i OFFSET 0) place)
        WHERE key = ANY (keys) AND (
            SELECT epoch = epochs[i] AND head = old_heads[i] FROM (SELECT width_bucket(key, keys) AS i) place)
        RETURNING width_bucket(key, keys) AS i
    )
    SELECT coalesce(array_agg(i), '{}') INTO accepted FROM advanced;
    IF cardinality(accepted) < cardinality(keys) THEN
        FOR i IN 1 .. cardinality(keys) LOOP
            CONTINUE WHEN i = ANY (accepted);
            heads[i] := (SELECT head FROM callboard.runs WHERE key = keys[i] AND epoch = epochs[i]);
            keys[i] := NULL;
        END LOOP;
    END IF;
    INSERT INTO callboard.journal (run, stream, seq, frame)
    SELECT keys[place], stream, seq, frame
    FROM (SELECT unnest(row_places), unnest(row_streams), unnest(row_seqs), unnest(row_frames))
        AS rows (place, stream, seq, frame)
    WHERE keys[place] IS NOT NULL;
    RETURN heads;
END
$$;
