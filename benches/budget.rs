//! What an ample budget costs in time.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::rig::{Database, Rig, median};
use crate::workloads::Job;

const STAGES: u64 = 1000;
const REPEATS: u64 = 5;

/// 1,000 stages at once against a model that takes 1 s: with no limit, and with three times their tokens.
pub async fn budget(rig: &Rig) {
    let job = |n| json!(Job { n, width: n, agents: true, ..Job::default() }).to_string();
    let rows = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    std::fs::write(&rows, (job(1) + "\n").repeat(STAGES as usize)).unwrap();
    compare(rig, "1,000 stages", &[&job(STAGES)]).await;
    compare(rig, "1,000 rows", &["--each", rows.path().to_str().unwrap(), "--jobs", &STAGES.to_string()])
        .await;
}

async fn compare(rig: &Rig, title: &str, args: &[&str]) {
    let mock = Mock::start(Duration::from_secs(1), u64::MAX);
    let mut database = rig.database().await;
    database.model_url = mock.url.clone();
    let limit = (3 * run(&database, args, "off").await.1).to_string();
    let (mut free, mut limited) = (Vec::new(), Vec::new());
    for _ in 0..REPEATS {
        free.push(run(&database, args, "off").await.0);
        limited.push(run(&database, args, &limit).await.0);
    }
    mock.assert_took((1 + 2 * REPEATS) * STAGES);
    let (free, limited) = (median(free), median(limited));
    println!(
        "  {title}: {free:.2} s, and {limited:.2} s under three times their tokens, {:.2} times as long",
        limited / free
    );
}

/// The seconds and the tokens that one run or batch takes.
async fn run(database: &Database, args: &[&str], max_tokens: &str) -> (f64, u64) {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    database.configure(&mut command).env(crate::worker::ROLE, "command line");
    command.args(["--json", "run", "bench", "--max-tokens", max_tokens]).args(args);
    let began = Instant::now();
    let output = command.output().await.unwrap();
    let seconds = began.elapsed().as_secs_f64();
    assert!(output.status.success(), "{output:?}");
    // A batch prints a line for each row.
    let runs = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let tokens =
        |run: Value| ["inputTokens", "outputTokens"].map(|kind| run["usage"][kind].as_u64().unwrap());
    (seconds, runs.flat_map(tokens).sum())
}
