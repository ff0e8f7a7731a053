-- A run is its journal. Stream 0 holds the events of its whole tree, one frame a commit; stream N
-- holds the conversation of stage N. The row in `runs` says who may extend the journal (`owner`,
-- `epoch`) and how far it goes (`head`), and sums it up for lists and queues.

-- A domain, because Postgres would parse a table's CHECK again for every commit.
CREATE DOMAIN callboard.status AS text
    CHECK (VALUE IN ('pending', 'running', 'paused', 'completed', 'failed', 'skipped', 'cancelled', 'blocked'));

CREATE TABLE callboard.runs (
    key           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id            text COLLATE "C" NOT NULL UNIQUE,
    uid           text NOT NULL,
    workflow      text NOT NULL,
    queue         text,
    batch         bigint,
    format        smallint NOT NULL,
    owner         text,
    epoch         bigint NOT NULL DEFAULT 1,
    head          bigint NOT NULL DEFAULT 0,
    status        callboard.status NOT NULL,
    open          boolean NOT NULL DEFAULT true,
    nodes         integer NOT NULL DEFAULT 0,
    completed     integer NOT NULL DEFAULT 0,
    failed        integer NOT NULL DEFAULT 0,
    input_tokens  bigint NOT NULL DEFAULT 0,
    output_tokens bigint NOT NULL DEFAULT 0,
    nano_usd      bigint,
    cached_tokens bigint NOT NULL DEFAULT 0,
    created_at    timestamptz NOT NULL DEFAULT now(),
    updated_at    timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50); -- Every commit updates its row; spare room keeps that off the indexes.

CREATE INDEX open_runs ON callboard.runs (key) WHERE open;
CREATE INDEX runs_of_batches ON callboard.runs (batch) WHERE batch IS NOT NULL;
-- A queue has one line for each batch, and line 0 for its other runs, so a batch that is held costs nothing.
CREATE INDEX waiting_runs ON callboard.runs (queue, coalesce(batch, 0), key)
    WHERE queue IS NOT NULL AND owner IS NULL AND status = 'pending';
CREATE INDEX worked_runs ON callboard.runs (queue, key) WHERE queue IS NOT NULL AND owner IS NOT NULL;

-- Runs that were launched together from the rows of a file. `owner` is the executor that starts them,
-- unless the workers of a `queue` do. Nothing may start one unless the `directive` is 'run'; `heeded`
-- says that the owner has acted on it. Workers start none while the run `stuck_on` stays blocked
-- as it was in `stuck_epoch`.
CREATE TABLE callboard.batches (
    key         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id          text COLLATE "C" NOT NULL UNIQUE,
    workflow    text NOT NULL,
    launch      bytea NOT NULL,
    jobs        bigint,
    file_rows   integer NOT NULL,
    fingerprint text NOT NULL,
    queue       text,
    owner       text,
    directive   text NOT NULL DEFAULT 'run' CHECK (directive IN ('run', 'pause', 'quit', 'cancel')),
    heeded      boolean NOT NULL DEFAULT true,
    stuck_on    bigint,
    stuck_epoch bigint,
    created_at  timestamptz NOT NULL DEFAULT now()
);

-- The file as it was last read. A run of the batch that is not here has left it and its queue.
CREATE TABLE callboard.batch_rows (
    batch  bigint NOT NULL,
    place  integer NOT NULL,
    run    bigint NOT NULL UNIQUE,
    number integer NOT NULL,
    others bytea,
    PRIMARY KEY (batch, place)
);

-- The batches whose rows workers may start.
CREATE VIEW callboard.served_batches AS
SELECT key, id, workflow, queue, jobs FROM callboard.batches
WHERE queue IS NOT NULL AND directive = 'run' AND NOT EXISTS (
    SELECT FROM callboard.runs
    WHERE runs.key = stuck_on AND epoch = stuck_epoch AND status = 'blocked' AND runs.queue IS NOT NULL);

-- How many rows of a batch a worker of these workflows may start, or null for any number.
--
-- It holds until the caller commits: the row's lock keeps a pause waiting, and the advisory lock other
-- workers. It is a function so that it counts after it has that lock, and sees what they have taken.
CREATE FUNCTION callboard.room(wanted bigint, workflows text[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    terms record;
BEGIN
    SELECT queue, jobs INTO terms FROM callboard.served_batches
    WHERE key = wanted AND workflow = ANY (workflows) FOR SHARE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    ELSIF terms.jobs IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('callboard.room'), hashtext(terms.queue));
    RETURN (SELECT greatest(0, terms.jobs - count(*) FILTER (WHERE batch = wanted))
        FROM callboard.runs WHERE queue = terms.queue AND owner IS NOT NULL);
END
$$;

-- No foreign key: every write here already locks its run's row.
CREATE TABLE callboard.journal (
    run    bigint NOT NULL,
    seq    bigint NOT NULL,
    stream integer NOT NULL,
    frame  bytea NOT NULL,
    PRIMARY KEY (run, stream, seq)
) WITH (toast_tuple_target = 8160);

-- The default compression takes longer than all the rest of a write. Not every Postgres has lz4.
DO $$ BEGIN
    EXECUTE 'ALTER TABLE callboard.journal ALTER frame SET COMPRESSION lz4';
EXCEPTION WHEN feature_not_supported OR syntax_error THEN
    ALTER TABLE callboard.journal ALTER frame SET STORAGE EXTERNAL;
END $$;

-- One row a process that owns runs. Its runs are free to take once `lease_until` has passed, or at
-- once if `lock_file` is on this machine and nobody holds it.
CREATE TABLE callboard.executors (
    id          text PRIMARY KEY,
    name        text NOT NULL,
    lock_file   text NOT NULL,
    lease_until timestamptz NOT NULL,
    serves      text, -- A worker's queue, and the workflows that it takes.
    workflows   text[]
);

-- For people's own queries. It may gain columns, but never changes one.
CREATE VIEW callboard.run_overview AS
SELECT runs.id, runs.workflow, runs.queue,
    CASE WHEN status <> 'running' OR executors.id IS NOT NULL THEN status
        WHEN runs.queue IS NOT NULL AND runs.owner IS NULL THEN 'waiting'
        ELSE 'crashed' END AS status,
    open AND status <> 'pending' AND (status <> 'running'
        OR (executors.id IS NULL AND (runs.queue IS NULL OR runs.owner IS NOT NULL))) AS resumable,
    executors.name AS owner, nodes, completed AS completed_nodes, failed AS failed_nodes,
    input_tokens, output_tokens, nano_usd / 1e9 AS cost_usd, runs.created_at, updated_at,
    batches.id AS batch
FROM callboard.runs
LEFT JOIN callboard.executors ON executors.id = runs.owner AND lease_until > now()
LEFT JOIN callboard.batches ON batches.key = runs.batch;

-- Commands on their way to a run's owner, which answers in the journal.
CREATE TABLE callboard.inbox (
    place    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run      bigint NOT NULL,
    envelope bytea NOT NULL,
    sent_at  timestamptz NOT NULL DEFAULT now()
);

-- What was said to stages after they had completed. It is no part of their runs. A message is
-- `waiting` from when it is saved until it enters the conversation, where it takes a new place.
CREATE TABLE callboard.chats (
    place   bigint GENERATED ALWAYS AS IDENTITY,
    run     bigint NOT NULL REFERENCES callboard.runs ON DELETE CASCADE,
    stage   integer NOT NULL,
    waiting boolean NOT NULL,
    frame   bytea NOT NULL,
    PRIMARY KEY (run, stage, place)
);

-- The runs that may owe notices to a hook. A row is there before its run can do anything worth a
-- notice, and goes when the run has stopped and all are sent. `hook` is a hash: what to run or call
-- comes only from the settings of the process that sends.
CREATE TABLE callboard.subscriptions (
    run   bigint PRIMARY KEY REFERENCES callboard.runs ON DELETE CASCADE,
    hook  text NOT NULL,
    epoch bigint NOT NULL,
    sent  bigint NOT NULL -- The last frame whose notices have been sent.
);

-- A budget that many runs share. `elapsed_ms` is the time in which any of them has been running.
CREATE TABLE callboard.budgets (
    name          text PRIMARY KEY,
    limits        bytea NOT NULL,
    elapsed_ms    bigint NOT NULL DEFAULT 0,
    counted_until timestamptz NOT NULL DEFAULT now()
);

-- What each process has spent of such a budget, and has set aside for its requests in flight. What it
-- holds counts only while its executor lives.
CREATE TABLE callboard.budget_shares (
    budget         text NOT NULL REFERENCES callboard.budgets ON DELETE CASCADE,
    id             text NOT NULL,
    executor       text NOT NULL,
    spent_tokens   bigint NOT NULL,
    spent_nano_usd bigint NOT NULL,
    held_tokens    bigint NOT NULL,
    held_nano_usd  bigint NOT NULL,
    PRIMARY KEY (budget, id)
);

-- Says whether this transaction waits for the disk. A server that is set to wait for more is left to do so.
CREATE FUNCTION callboard.commit_with(flush boolean) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN NOT flush THEN set_config('synchronous_commit', 'off', true)
        WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true)
        ELSE 'on' END
$$;

-- How an owner writes: a batch of frames for many runs, given in order of key.
--
-- Invariant: only the current epoch extends a journal, and only from its head. A takeover raises the
-- epoch on the row that this locks, so the two cannot overlap, and a frame sent twice is written once.
-- It returns, for each run, -1 if the epoch is stale and otherwise the head after the call.
--
-- A function keeps its plans even behind a pooler. They are often made while the tables are empty,
-- when other scans would look cheaper than the index, which also locks rows in order of key.
CREATE FUNCTION callboard.append(
    flush boolean, keys bigint[], epochs bigint[], old_heads bigint[], new_heads bigint[],
    statuses text[], opens boolean[], owneds boolean[], totals bigint[],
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
            (head, status, open, owner, nodes, completed, failed,
                input_tokens, output_tokens, nano_usd, cached_tokens) = (
                SELECT new_heads[i], statuses[i], opens[i], CASE WHEN owneds[i] THEN owner END,
                    totals[7 * i - 6], totals[7 * i - 5], totals[7 * i - 4],
                    totals[7 * i - 3], totals[7 * i - 2], totals[7 * i - 1], totals[7 * i]
                FROM (SELECT width_bucket(key, keys) AS i OFFSET 0) place)
        WHERE key = ANY (keys) AND (
            SELECT epoch = epochs[i] AND head = old_heads[i] FROM (SELECT width_bucket(key, keys) AS i) place)
        RETURNING width_bucket(key, keys) AS i
    )
    SELECT coalesce(array_agg(i), '{}') INTO accepted FROM advanced;
    IF cardinality(accepted) < cardinality(keys) THEN
        FOR i IN 1 .. cardinality(keys) LOOP
            CONTINUE WHEN i = ANY (accepted);
            heads[i] := coalesce((SELECT head FROM callboard.runs WHERE key = keys[i] AND epoch = epochs[i]), -1);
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
