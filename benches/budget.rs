//! What an ample budget costs in time.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::rig::{Database, Rig, median};
use crate::workloads::Job;

/// 1,000 stages at once against a model that takes 1 s: with no limit, and with three times their tokens.
pub async fn budget(rig: &Rig) {
    let mock = Mock::start(Duration::from_secs(1), u64::MAX);
    let mut database = rig.database().await;
    database.model_url = mock.url.clone();
    let limit = (3 * run(&database, "off").await.1).to_string();
    let (mut free, mut limited) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        free.push(run(&database, "off").await.0);
        limited.push(run(&database, &limit).await.0);
    }
    mock.assert_took(7000);
    let (free, limited) = (median(free), median(limited));
    println!(
        "  1,000 stages: {free:.2} s, and {limited:.2} s under three times their tokens, {:.2} times as long",
        limited / free
    );
}

/// The seconds and the tokens that one run takes.
async fn run(database: &Database, max_tokens: &str) -> (f64, u64) {
    let inputs = json!(Job { n: 1000, width: 1000, agents: true, ..Job::default() }).to_string();
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    database.configure(&mut command).env(crate::worker::ROLE, "command line");
    let began = Instant::now();
    let output =
        command.args(["--json", "run", "bench", &inputs, "--max-tokens", max_tokens]).output().await.unwrap();
    let seconds = began.elapsed().as_secs_f64();
    assert!(output.status.success(), "{output:?}");
    let usage = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["usage"];
    (seconds, ["inputTokens", "outputTokens"].iter().map(|kind| usage[kind].as_u64().unwrap()).sum())
}
