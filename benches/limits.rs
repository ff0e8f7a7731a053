//! What only callboard is measured on: control, load, growth, history, start-up, distance and fleets.

use std::time::{Duration, Instant};

use callboard::view::NodeStatus;
use callboard::{App, Ctx, Delivery, Json, Launch, Resume, Serve, Workflow};
use futures::future::join_all;
use serde_json::json;

use crate::Args;
use crate::budget::budget;
use crate::mock::Mock;
use crate::rig::{Database, Rig, median, sql};
use crate::sandbox::sandbox;
use crate::worker::{Language, Order, Worker};
use crate::workloads::Job;

const RUST: Language = Language::Rust;

pub async fn report(rig: &Rig, args: &Args) {
    macro_rules! measure {
        ($($name:ident),*) => {$(
            if args.wants(stringify!($name)) {
                println!("{}:", stringify!($name));
                $name(rig).await;
            }
        )*};
    }
    measure!(control, throttled, budget, items, streams, sandbox, growth, history, startup, distance, fleet);
}

fn waves(n: u64) -> Job {
    Job { n, width: 1000, ..Job::default() }
}

fn agents(n: u64) -> Job {
    Job { n, width: n, agents: true, ..Job::default() }
}

async fn with_model(rig: &Rig, delay: Duration, per_second: u64) -> (Database, Mock, Worker) {
    let mock = Mock::start(delay, per_second);
    let mut database = rig.database().await;
    database.model_url = mock.url.clone();
    let worker = Worker::warm(&database, RUST).await;
    (database, mock, worker)
}

async fn milliseconds(work: impl Future) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64() * 1000.0
}

/// Commands from this process to a run of 1,000 streaming stages in another.
async fn control(rig: &Rig) {
    let (database, mut mock, mut worker) = with_model(rig, Duration::from_secs(3600), u64::MAX).await;
    worker.send(&Order::of(RUST, &agents(1000), 1).with_id("held")).await;
    let (client, mut sends, mut pauses) = (database.client(), Vec::new(), Vec::new());
    for round in 1..=5 {
        mock.accepted.wait_for(|accepted| *accepted >= round * 1000).await.unwrap();
        for _ in 0..5 {
            sends.push(
                milliseconds(async { client.send("held", "n1", "Hurry", Delivery::FollowUp).await.unwrap() })
                    .await,
            );
        }
        let pause = async {
            assert_eq!(client.pause("held", None).await.unwrap().counts.of(NodeStatus::Paused), 1000)
        };
        pauses.push(milliseconds(pause).await);
        client.resume("held", Resume::new()).await.unwrap();
    }
    assert_eq!(client.stages("held").await.unwrap()[0].held as usize, sends.len(), "every message is kept");
    println!("  a message to a live owner is acknowledged in {:.1} ms", median(sends));
    println!("  1,000 streaming stages are paused in {:.1} ms", median(pauses));
    worker.crash().await;
}

async fn throttled(rig: &Rig) {
    let (_, mock, mut worker) = with_model(rig, Duration::ZERO, 50).await;
    let seconds = worker.time(RUST, &agents(1000), 1).await;
    mock.assert_took(1000);
    // The first 50 need not wait.
    println!(
        "  1,000 stages at 50 requests a second: {seconds:.1} s, {:.2} times the ideal 19 s",
        seconds / 19.0
    );
}

/// The built-in fan-out over a list, against a model that takes 1 s.
async fn items(rig: &Rig) {
    for n in [1000, 10_000] {
        let (database, _mock, mut worker) = with_model(rig, Duration::from_secs(1), u64::MAX).await;
        let items: Vec<_> = (0..n).map(|item| format!("Company {item}")).collect();
        let inputs =
            Json::of(&json!({"prompt": "Who are they?", "items": items, "max_concurrency": 1000})).unwrap();
        let order =
            Order { workflow: "fan-out-and-synthesize".into(), inputs, ..Order::of(RUST, &waves(0), 1) };
        worker.send(&order.with_id("items")).await;
        let whole = milliseconds(worker.outputs()).await / 1000.0;
        let client = database.client();
        let (run, nodes) = (client.status("items").await.unwrap(), client.stages("items").await.unwrap());
        let ends: Vec<_> = nodes
            .iter()
            .filter(|node| node.name.starts_with("branch-") && node.status == NodeStatus::Completed)
            .filter_map(|node| node.ended_at)
            .collect();
        assert_eq!(ends.len(), n);
        let branches = (ends.iter().max().unwrap() - run.created_at) as f64 / 1000.0;
        println!(
            "  {n} items: branches done in {branches:.2} s, the report in {whole:.1} s, {:.0} MiB",
            worker.peak_mib()
        );
    }
}

async fn streams(rig: &Rig) {
    let (_, mock, mut worker) = with_model(rig, Duration::from_secs(10), u64::MAX).await;
    let seconds = worker.time(RUST, &agents(10_000), 1).await;
    mock.assert_took(10_000);
    println!("  10,000 stages that stream for 10 s at once: {seconds:.1} s, {:.0} MiB", worker.peak_mib());
}

async fn growth(rig: &Rig) {
    for (shape, sliding) in [("waves", false), ("a sliding window", true)] {
        for n in [10_000, 100_000, 1_000_000] {
            let mut samples = Vec::new();
            for _ in 0..3 {
                let mut worker = Worker::warm(&rig.database().await, RUST).await;
                samples.push((worker.time(RUST, &Job { sliding, ..waves(n) }, 1).await, worker.peak_mib()));
            }
            let (seconds, mib) = samples.into_iter().unzip();
            let (micros, mib) = (median(seconds) * 1e6 / n as f64, median(mib));
            let bytes = mib * 1_048_576.0 / n as f64;
            println!("  {n} steps in {shape}: {micros:.1} µs and {bytes:.0} bytes a step ({mib:.0} MiB)");
        }
    }
}

/// The median milliseconds of a whole command, which has to succeed.
async fn command(database: &Database, program: &std::path::Path, args: &[&str]) -> f64 {
    let mut samples = Vec::new();
    for _ in 0..11 {
        let mut command = tokio::process::Command::new(program);
        database.configure(&mut command).env(crate::worker::ROLE, "command line").args(args);
        let run = async {
            command.output().await.inspect(|output| assert!(output.status.success(), "{output:?}")).unwrap()
        };
        samples.push(milliseconds(run).await);
    }
    median(samples)
}

async fn one_step(database: &Database, language: Language) -> f64 {
    let order = Order::of(language, &waves(1), 1);
    command(database, &std::env::current_exe().unwrap(), &["run", &order.workflow, order.inputs.as_str()])
        .await
}

async fn history(rig: &Rig) {
    let (database, callboard) = (rig.database().await, env!("CARGO_BIN_EXE_callboard").as_ref());
    for stored in [0, 100_000] {
        let mut worker = Worker::cold(&database).await;
        if stored > 0 {
            worker.time(RUST, &waves(1), stored).await;
        }
        let (list, id) = (command(&database, callboard, &["status"]).await, format!("among-{stored}"));
        worker.send(&Order::of(RUST, &waves(1), 1).with_id(&id)).await;
        worker.outputs().await;
        let one = command(&database, callboard, &["status", &id]).await;
        let (launch, claim) = (one_step(&database, RUST).await, claim(&database).await);
        println!(
            "  with {stored} runs stored: launch {launch:.1} ms, claim {claim:.1} ms, status {list:.1} ms, \
             status RUN {one:.1} ms"
        );
        worker.stop().await;
    }
    let mut worker = Worker::cold(&database).await;
    worker.send(&Order::of(RUST, &waves(100_000), 1).with_id("large")).await;
    worker.outputs().await;
    println!(
        "  status of a run of 100,000 nodes: {:.0} ms",
        command(&database, callboard, &["status", "large"]).await
    );
}

/// The milliseconds in which a worker with one slot takes a one-step run from its queue and finishes it.
async fn claim(database: &Database) -> f64 {
    const RUNS: u32 = 100;
    let (sender, mut steps) = tokio::sync::mpsc::unbounded_channel();
    let noted = Workflow::new("noted", move |ctx: Ctx, (): ()| {
        let sender = sender.clone();
        ctx.tool("step", (), move |(), _| std::future::ready(sender.send(()))).into_future()
    });
    let client = database.client_of(App::new().register(noted.clone()));
    for _ in 0..RUNS {
        client.launch(Launch::new(&noted, ()).queue("night")).await.unwrap();
    }
    let worker = client.worker(Serve::queue("night").jobs(1)).await.unwrap();
    let all_taken = async {
        for _ in 0..RUNS {
            steps.recv().await.unwrap();
        }
        worker.stop();
    };
    let whole = milliseconds(futures::future::join(worker.work(), all_taken)).await;
    client.close().await;
    whole / f64::from(RUNS)
}

async fn startup(rig: &Rig) {
    let database = rig.database().await;
    for language in [RUST, Language::TypeScript] {
        println!(
            "  a one-step {language:?} workflow, from command to exit: {:.0} ms",
            one_step(&database, language).await
        );
    }
}

async fn distance(rig: &Rig) {
    let mut rates = Vec::new();
    for delay in [Duration::ZERO, Duration::from_millis(2)] {
        let mut samples = Vec::new();
        for _ in 0..5 {
            let mut database = rig.database().await;
            if !delay.is_zero() {
                database.url = crate::relay::delayed(&database.url, delay);
            }
            samples.push(10_000.0 / Worker::warm(&database, RUST).await.time(RUST, &waves(10_000), 1).await);
        }
        rates.push(median(samples));
    }
    let (near, far) = (rates[0], rates[1]);
    println!(
        "  fanout with 2 ms added to each round trip: {far:.0} steps a second, {:.0}% of {near:.0}",
        far / near * 100.0
    );
}

/// What several workers get out of one Postgres, and what a step costs each side.
async fn fleet(rig: &Rig) {
    let chain = |n| Job { width: 1, ..waves(n) };
    let shapes = [("fanout", waves(100_000), 1), ("runs", chain(5), 4000), ("chain", chain(4000), 1)];
    for (shape, job, runs) in shapes {
        for size in [1, 2, 4] {
            let database = rig.database().await;
            let mut workers = join_all((0..size).map(|_| Worker::warm(&database, RUST))).await;
            let before = meters(rig, &workers).await;
            let work = join_all(workers.iter_mut().map(|worker| worker.time(RUST, &job, runs)));
            let seconds = milliseconds(work).await / 1000.0;
            let (after, steps) = (meters(rig, &workers).await, (job.n as usize * runs * size) as f64);
            let [ours, theirs, wal] = [0, 1, 2].map(|meter| (after[meter] - before[meter]) / steps);
            println!(
                "  {shape} on {size} workers: {:.0} steps a second; a step takes {ours:.1} µs of our processor \
                 time, {theirs:.1} µs of Postgres's and {wal:.0} bytes of WAL",
                steps / seconds
            );
            join_all(workers.into_iter().map(Worker::stop)).await;
        }
    }
}

/// Microseconds of the workers' and of Postgres's processor time, and bytes of WAL.
async fn meters(rig: &Rig, workers: &[Worker]) -> [f64; 3] {
    let (ours, theirs) = (workers.iter().map(Worker::cpu_seconds).sum::<f64>(), rig.cpu_seconds().await);
    [ours * 1e6, theirs * 1e6, sql(&rig.url, "SELECT pg_current_wal_lsn() - '0/0'").await.parse().unwrap()]
}
