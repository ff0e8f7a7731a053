//! Postgres when it is away, crowded, behind a pooler or behind TLS.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use callboard::model::{self, Model, ModelCall, ModelError};
use callboard::{Batch, Client, Ctx, Launch, Resume, RunStatus, Workflow};

use futures::future::BoxFuture;
use nix::sys::signal::Signal;
use sqlx::{Connection, PgConnection};

use super::free_port;
use super::relay::{Relay, parts};
use crate::support::{Gate, Process, RUNTIME, Reply, World, query, until};

const CONNECTIONS: &str = "SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'callboard'";

/// A server that the test has started, as the owner of `like`, since neither runs as root.
struct Server(Process);

impl Server {
    fn start(command: &mut Command, like: &Path, ready: &str) -> Self {
        let owner = like.metadata().unwrap();
        if nix::unistd::geteuid().is_root() {
            command.uid(owner.uid()).gid(owner.gid());
        }
        let mut process = Process::start(command.current_dir("/"));
        until("the server is up", || process.stderr().contains(ready) || process.has_ended());
        assert!(!process.has_ended());
        Self(process)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !self.0.has_ended() {
            self.0.signal(Signal::SIGINT);
            let _ = self.0.child.wait();
        }
    }
}

/// Makes every write to one of callboard's tables wait, until the connection that it gives is dropped.
fn hold_up_writes(world: &World, table: &str) -> PgConnection {
    let mut holder = RUNTIME.block_on(PgConnection::connect(&world.database_url())).unwrap();
    let lock = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("BEGIN; LOCK callboard.{table} IN SHARE MODE")));
    RUNTIME.block_on(lock.execute(&mut holder)).unwrap();
    holder
}

#[test]
fn all_250_runs_of_a_killed_worker_finish_although_postgres_crashes_during_the_takeover() {
    let world = World::with_private_postgres().using_example("fixture");
    let url = world.database_url();
    world.enqueue_many("held", 250);
    let first = world.worker_at(&url, &["--jobs", "250"]);
    until("all are running", || world.effects().len() == 250);
    first.crash();
    let _second = world.worker_at(&url, &["--jobs", "250"]);
    until("the takeover has begun", || world.effects().len() > 250);
    world.crash_postgres();
    world.open_gate("held");
    world.cli(&["db", "start"]).exits(0);
    world.until_count("completed", 250);
}

#[test]
fn a_run_starts_the_private_postgres_again_after_a_crash_but_not_after_a_stop() {
    let world = World::with_private_postgres().using_example("fixture");
    let pid = || world.cli(&["--json", "db", "status"]).json()["pid"].as_i64();
    let kill =
        |pid: i64| nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
    let run = world.start(&["run", "steps"]);
    world.until_effect("second");
    kill(pid().unwrap());
    until("the run has started it", || run.stderr().contains("started again"));

    // The stop wins even if the server had crashed before it.
    run.freeze();
    kill(pid().unwrap());
    world.cli(&["db", "stop"]).exits(0);
    run.signal(Signal::SIGCONT);
    world.open_gate("second");
    until("the run waits", || run.stderr().contains("keeping the work in flight"));
    assert_eq!(pid(), None);
    world.cli(&["db", "start"]).exits(0);
    assert_eq!(run.finish().exits(0).stderr.matches("started again").count(), 1);
    assert_eq!(world.effects(), ["first", "second", "third"]);
}

#[test]
fn every_write_but_a_start_waits_for_the_disk_on_a_server_that_would_not() {
    for is_pooled in [false, true] {
        let world = World::with_fixture();
        world.json(0, &["status"]);
        world.sql(
            "CREATE TABLE public.writes (name text, setting text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                -- An owner's frames say for themselves whether they wait.
                IF TG_TABLE_NAME = 'runs' AND TG_OP = 'UPDATE' THEN
                    IF NEW.epoch = OLD.epoch AND NEW.open THEN RETURN NULL; END IF;
                END IF;
                INSERT INTO writes VALUES (TG_TABLE_NAME || ' ' || TG_OP, current_setting('synchronous_commit'));
                RETURN NULL;
            END $$;
            DO $$ DECLARE name text; BEGIN
                FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'callboard' AND tablename <> 'journal' LOOP
                    EXECUTE format('CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON callboard.%I
                        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()', name);
                END LOOP;
                EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database());
            END $$",
        );
        let (direct, (_pooler, pooled)) = (world.database_url(), pooler(&world));
        let world = world.with_env("CALLBOARD_DATABASE_URL", if is_pooled { &pooled } else { &direct });
        let _worker = world.worker(&[]);
        world.enqueue("held", "r");
        world.until_effect("r");
        world.json(0, &["cancel", "r"]);
        let never = Gate::default();
        world.model.script(move |request| match request.prompt().as_str() {
            "Second" => Reply::text("ok").held_by(&never),
            _ => Reply::text("ok"),
        });
        let talk = world.start(&["run", "two-replies", "--id", "talk"]);
        world.model.until_requests(2);
        world.json(0, &["send", "talk", "first", "Why?"]);
        talk.crash();
        world.write("in.csv", "company\nA\n");
        world.cli(&["run", "profile", "--each", "in.csv", "--id", "b", "--max-tokens", "1M"]).exits(0);
        world.json(0, &["delete", "b", "--yes"]);
        world.json(0, &["delete", "talk", "--yes"]);
        let written = |setting| {
            query(&direct, &format!("SELECT DISTINCT name FROM writes WHERE setting = '{setting}'"))
        };
        assert_eq!(written("off"), [""; 0]);
        for table in ["runs", "messages", "chat_pages", "batches", "shared_budgets", "budget_shares"] {
            assert!(written("on").contains(&format!("{table} INSERT")), "{table}");
        }
    }
}

#[test]
fn a_launch_while_postgres_is_down_fails_and_leaves_no_run() {
    let world = World::with_private_postgres().using_example("fixture");
    let url = world.database_url();
    world.cli(&["db", "stop"]).exits(0);
    for args in [&["run", "held"][..], &["run", "held", "--queue", "q"], &["worker", "--queue", "q"]] {
        let mut command = world.command(&[args, &["--json"]].concat());
        let refused = Process::start(command.env("CALLBOARD_DATABASE_URL", &url)).finish().exits(5);
        assert_eq!(refused.json()["error"]["code"], "DATABASE_UNAVAILABLE");
    }
    assert_eq!(world.json(0, &["status"]), serde_json::json!([]));
}

#[test]
fn two_hundred_stages_need_no_more_connections_than_one() {
    let world = World::with_fixture();
    world.write("callboard.toml", "[database]\npool_size = 2\n[providers.openai]\nconcurrency = 200\n");
    let gate = world.model.hold(|_| Reply::text("ok"));
    world.json(0, &["run", "wide", "n=200", "--queue", "q", "--id", "r"]);
    let _worker = world.worker(&[]);
    world.model.until_requests(200);
    assert!(world.sql(CONNECTIONS)[0].parse::<u32>().unwrap() <= 2 + 3);
    gate.open();
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["result"], "206");
    assert_eq!(world.model.requests().len(), 206);
}

#[test]
fn a_worker_carries_on_when_its_connections_go_silent() {
    let world = World::with_fixture().with_env("CALLBOARD_LEASE", "2s");
    let relay = Relay::to(&world.database_url());
    let _worker = world.worker_at(&relay.url, &[]);
    world.enqueue("held", "before");
    world.until_effect("before");
    relay.swallow();
    world.enqueue("held", "after");
    world.until_effect("after");
    world.open_gate("held");
    world.until_count("completed", 2);
    assert_eq!(world.effects(), ["before", "after"]);
}

#[test]
fn a_worker_waits_for_a_postgres_that_takes_no_more_connections() {
    let world = World::with_fixture();
    world.sql("CREATE ROLE crowded LOGIN");
    let database = world.sql("SELECT current_database()").remove(0);
    world.sql(&format!("ALTER DATABASE {database} OWNER TO crowded"));
    let (relay, user) = (Relay::to(&world.database_url()), parts(&world.database_url()).2);
    let worker = world.worker_at(&relay.url.replacen(&format!("//{user}@"), "//crowded@", 1), &[]);
    until("the worker serves", || worker.stderr().contains("serving"));
    world.enqueue("steps", "r");
    world.until_effect("second");
    world.sql("ALTER ROLE crowded CONNECTION LIMIT 0");
    relay.cut();
    world.open_gate("second");
    until("it has noticed", || worker.stderr().contains("too many connections"));
    world.sql("ALTER ROLE crowded CONNECTION LIMIT -1");
    world.json(0, &["wait", "r"]);
    assert_eq!(world.effects(), ["first", "second", "third"]);
}

#[test]
fn a_commit_that_takes_three_leases_moves_no_run() {
    let world = World::with_fixture().with_env("CALLBOARD_LEASE", "1s");
    let workers = [(); 2].map(|()| world.worker(&[]));
    world.enqueue("steps", "r");
    world.until_effect("second");
    world.sql(
        "CREATE SEQUENCE released;
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT (SELECT is_called FROM released) LOOP PERFORM pg_sleep(0.02); END LOOP;
            RETURN NULL;
        END $$;
        CREATE TRIGGER slow AFTER INSERT ON callboard.journal EXECUTE FUNCTION slow()",
    );
    world.open_gate("second");
    let slow = format!("{CONNECTIONS} AND wait_event = 'PgSleep' AND now() - query_start > '3s'");
    until("the commit has taken three leases", || world.sql(&slow) == ["1"]);
    assert_eq!(world.effects(), ["first", "second"]);
    world.sql("SELECT nextval('released')");
    world.json(0, &["wait", "r"]);
    assert_eq!(world.effects(), ["first", "second", "third"]);
    assert_eq!(workers.iter().filter(|worker| worker.stderr().contains("claimed")).count(), 1);
}

#[test]
fn a_frame_that_postgres_refuses_for_good_stops_only_its_own_run() {
    let world = World::with_fixture();
    world.enqueue_many("held", 8);
    let worker = world.worker(&[]);
    until("all are running", || world.effects().len() == 8);
    let key = world.sql("SELECT key FROM callboard.runs WHERE id = 'r3'").remove(0);
    world
        .sql(&format!("ALTER TABLE callboard.journal ADD CONSTRAINT spoiled CHECK (run <> {key}) NOT VALID"));
    world.open_gate("held");
    world.until_count("completed", 7);
    until("it says why", || worker.stderr().contains("DATABASE_REFUSED"));
    assert_eq!(world.status("r3")["status"], "crashed");
    world.sql("ALTER TABLE callboard.journal DROP CONSTRAINT spoiled");
    let _other = world.worker(&[]);
    world.json(0, &["wait", "r3"]);
}

#[test]
fn a_launch_or_a_resume_that_is_dropped_while_it_is_saved_still_runs() {
    let world = World::new();
    let client = world.client();
    let workflow = Workflow::new("quick", |ctx: Ctx, (): ()| async move {
        ctx.tool("nothing", (), |(), _| async { callboard::Result::<_>::Ok(()) }).await
    });
    // Drops `work` once its write to `runs` waits for a lock, and then lets that write through.
    let drop_midway = |work: BoxFuture<'static, ()>| {
        let _holder = hold_up_writes(&world, "runs");
        let task = RUNTIME.spawn(work);
        let waiting = format!("{CONNECTIONS} AND wait_event_type = 'Lock'");
        until("its write waits", || world.sql(&waiting) == ["1"]);
        task.abort();
        assert!(RUNTIME.block_on(task).unwrap_err().is_cancelled());
    };
    world.json(0, &["status"]);
    let (launcher, launch) = (client.clone(), Launch::new(&workflow, ()).id("launched"));
    drop_midway(Box::pin(async move { drop(launcher.launch(launch).await) }));
    world.until_count("completed", 1);

    let stuck = Workflow::new("quick", |_: Ctx, (): ()| std::future::pending::<callboard::Result<()>>());
    let handle = RUNTIME.block_on(client.launch(Launch::new(&stuck, ()).id("resumed"))).unwrap();
    RUNTIME.block_on(handle.quit()).unwrap();
    let (resumer, resume) = (client.clone(), Resume::new().workflow(&workflow));
    drop_midway(Box::pin(async move { drop(resumer.resume("resumed", resume).await) }));
    world.until_count("completed", 2);
    RUNTIME.block_on(client.close());
}

#[test]
fn a_batch_whose_commit_reply_is_lost_is_let_go_by_a_client_that_lives_on() {
    let world = World::new();
    let (relay, mut settings) = (Relay::to(&world.database_url()), world.client().settings().clone());
    settings.database_url = Some(relay.url.clone());
    let client = Client::builder().settings(settings).cwd(&world.project).build().unwrap();
    let workflow = Workflow::new("quick", |ctx: Ctx, (): ()| async move {
        ctx.tool("nothing", (), |(), _| async { callboard::Result::<_>::Ok(()) }).await
    });
    let launch = Launch::new(&workflow, ()).each(Batch::new([serde_json::json!({})])).id("b");
    world.json(0, &["status"]);
    let holder = hold_up_writes(&world, "batch_rows");
    let (launcher, first) = (client.clone(), launch.clone());
    let launching = RUNTIME.spawn(async move { launcher.launch(first).await });
    until("its write waits", || world.sql(&format!("{CONNECTIONS} AND wait_event_type = 'Lock'")) == ["1"]);
    relay.lose_a_commit();
    drop(holder);
    assert!(RUNTIME.block_on(launching).unwrap().unwrap_err().is_database_down());
    world.cli(&["wait", "b"]).exits(3);
    let batch = RUNTIME.block_on(async { client.launch(launch).await?.wait().await }).unwrap();
    assert_eq!(batch.status, RunStatus::Completed);
    RUNTIME.block_on(client.close());
}

/// Starts PgBouncer in transaction mode, and gives the URL of the world's database behind it.
pub(super) fn pooler(world: &World) -> (impl Sized + use<>, String) {
    let (folder, port, user, database) = parts(&world.database_url());
    let (listen, users) = (free_port(), world.write("users.txt", format!("\"{user}\" \"\"\n")));
    let config = format!(
        "[databases]\n* = host={folder} port={port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {listen}\n\
         unix_socket_dir =\nauth_type = trust\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 2\n\
         server_round_robin = 1\n",
        users.display()
    );
    let mut pgbouncer = Command::new("pgbouncer");
    pgbouncer
        .env("PATH", format!("{}:/usr/sbin", world.env["PATH"]))
        .arg(world.write("pgbouncer.ini", config));
    let server = Server::start(&mut pgbouncer, Path::new(&folder), "process up");
    (server, format!("postgres://{user}@127.0.0.1:{listen}/{database}"))
}

#[test]
fn everything_works_behind_pgbouncer_in_transaction_mode() {
    let world = World::with_fixture();
    let (direct, (_pooler, url)) = (world.database_url(), pooler(&world));
    let world = world.with_env("CALLBOARD_DATABASE_URL", url);
    let gate = world.model.hold(|request| Reply::text(request.last()));
    let _workers = [(); 2].map(|()| world.worker(&["--jobs", "32"]));
    world.enqueue("two-replies", "steered");
    world.model.until_requests(1);
    assert_eq!(world.json(0, &["send", "steered", "first", "Go left"])["delivery"], "steer");
    gate.open();
    world.enqueue_many("ordeal", 40);
    world.json(0, &["run", "wide", "n=20"]);
    let world = world.with_env("CALLBOARD_DATABASE_URL", direct);
    world.until_count("completed", 42);
    assert_eq!(world.model.asked("First")[1].last(), "Go left");
    let stages = world.stages("steered");
    assert!(stages.iter().all(|stage| stage["attempts"] == 1), "{stages:#?}");
}

#[test]
fn a_server_is_reached_over_tls_and_its_certificate_is_checked() {
    let world = World::with_private_postgres().using_example("fixture");
    let user = parts(&world.database_url()).2;
    let programs = world.sql("SELECT setting FROM pg_config WHERE name = 'BINDIR'").remove(0);
    let data = std::path::PathBuf::from(world.json(0, &["db", "status"])["dataDir"].as_str().unwrap());
    world.cli(&["db", "stop"]).exits(0);
    for name in ["server", "stranger"] {
        let request = format!(
            "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        Process::start(Command::new("openssl").args(request.split(' ')).current_dir(&data)).finish().exits(0);
    }
    let (key, owner) = (data.join("server.key"), data.metadata().unwrap());
    std::fs::set_permissions(&key, PermissionsExt::from_mode(0o600)).unwrap();
    chown(&key, Some(owner.uid()), Some(owner.gid())).unwrap();
    std::fs::write(data.join("pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n").unwrap();
    let (port, mut postgres) = (free_port(), Command::new(Path::new(&programs).join("postgres")));
    postgres.arg("-D").arg(&data).args(["-l", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
    let _server = Server::start(&mut postgres, &data, "ready to accept connections");
    let run = |query: String| {
        let url = format!("postgres://{user}@127.0.0.1:{port}/postgres?{query}");
        Process::start(world.command(&["run", "ask", "text=Hi"]).env("CALLBOARD_DATABASE_URL", url)).finish()
    };
    let trusting = |name| format!("sslmode=verify-full&sslrootcert={}/{name}.crt", data.display());
    run(trusting("server")).exits(0);
    run("sslmode=require".into()).exits(0);
    assert!(run(trusting("stranger")).exits(5).stderr.contains("certificate"));
    run("sslmode=disable".into()).exits(5);
}

/// Calls a tool this many times. It is no server, as a thousand turns would send that a million messages.
struct Persistent(usize);

impl Model for Persistent {
    fn reply<'a>(&'a self, call: ModelCall<'a>) -> BoxFuture<'a, Result<model::Reply, ModelError>> {
        let (turn, mut reply) = (call.request.messages.len() / 2, model::Reply::default());
        if turn < self.0 {
            reply.tool_calls.push(model::ToolCall::new(
                format!("call-{turn}"),
                "write",
                format!(r#"{{"path":"note-{turn}","content":"x"}}"#),
            ));
        }
        reply.text = format!("turn {turn}");
        Box::pin(std::future::ready(Ok(reply)))
    }
}

#[test]
fn a_thousand_turns_take_ten_times_the_bytes_of_a_hundred() {
    let workflow = Workflow::new("talk", |ctx: Ctx, (): ()| async move {
        ctx.task("talk", "Go").model("own/persistent").await.map(drop)
    });
    let stored = |turns: usize| {
        let world = World::new();
        let mut settings = world.client().settings().clone();
        settings.max_turns = 2000;
        let client = Client::builder().settings(settings).cwd(&world.project);
        let client = client.provider("own", Persistent(turns)).build().unwrap();
        RUNTIME.block_on(async {
            let run = client.launch(Launch::new(&workflow, ()).id("r")).await.unwrap().wait().await.unwrap();
            assert_eq!(run.status, RunStatus::Completed, "{:?}", run.error);
            assert_eq!(client.transcript("r", "talk").await.unwrap().len(), 2 * turns + 2);
            client.close().await;
        });
        world.sql("SELECT sum(length(frame)) FROM callboard.journal")[0].parse::<u64>().unwrap()
    };
    let (short, long) = (stored(100), stored(1000));
    assert!((5 * short..11 * short).contains(&long), "{short} and {long} bytes");
}
