//! The process that is measured: an ordinary user of `Client`, told what to run on its standard input.

use std::process::{ExitCode, Stdio};
use std::time::Instant;

use callboard::{App, Client, Json, Launch, Resume, RunStatus};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::processes::{cpu_seconds, peak_mib};
use crate::rig::Database;
use crate::workloads::{Done, Job, bench};

/// Makes the benchmark's binary a `worker`, or the `command line` with the measured workflow in it.
pub const ROLE: &str = "CALLBOARD_BENCH_WORKER";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Rust,
    TypeScript,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub workflow: String,
    pub inputs: Json,
    pub runs: usize,
    /// The id of the one run.
    pub id: Option<String>,
    pub resume: bool,
}

pub struct Worker {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
    executed: u64,
}

impl Order {
    pub fn of(language: Language, job: &Job, runs: usize) -> Self {
        let workflow = match language {
            Language::Rust => "bench",
            Language::TypeScript => concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workload.ts"),
        };
        Self { workflow: workflow.into(), inputs: Json::of(job).unwrap(), runs, id: None, resume: false }
    }

    pub fn with_id(self, id: &str) -> Self {
        Self { id: Some(id.into()), ..self }
    }
}

pub fn app() -> App {
    App::new().workflow("bench", bench).workflow("commands", crate::sandbox::commands)
}

pub async fn serve() -> ExitCode {
    let client = app().into_client().build().unwrap();
    let (mut orders, mut workflows) =
        (BufReader::new(tokio::io::stdin()).lines(), std::collections::HashMap::new());
    println!("[]");
    while let Some(order) = orders.next_line().await.unwrap() {
        let order: Order = serde_json::from_str(&order).unwrap();
        // Like the peers' workers, it loads its workflow once.
        if !workflows.contains_key(&order.workflow) {
            workflows.insert(order.workflow.clone(), client.workflow(&order.workflow).await.unwrap());
        }
        let runs = stream::iter(0..order.runs).map(|_| run(&client, &workflows[&order.workflow], &order));
        println!("{}", Json::of(&runs.buffer_unordered(100).collect::<Vec<_>>().await).unwrap());
    }
    client.close().await;
    ExitCode::SUCCESS
}

async fn run(client: &Client, workflow: &callboard::Workflow, order: &Order) -> Option<Json> {
    let launch = Launch::new(workflow, &order.inputs);
    let handle = match &order.id {
        Some(id) if order.resume => client.resume(id, Resume::new().workflow(workflow)).await,
        Some(id) => client.launch(launch.id(id)).await,
        None => client.launch(launch).await,
    };
    let run = handle.unwrap().wait().await.unwrap();
    assert_eq!(run.status, RunStatus::Completed, "{:?}", run.error);
    run.outputs
}

impl Worker {
    /// A worker that has run nothing yet.
    pub async fn cold(database: &Database) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        database.configure(&mut command).env(ROLE, "worker").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut worker = Self { child, replies, executed: 0 };
        worker.outputs().await;
        worker
    }

    /// A worker after the untimed `runs 100` that the peers get too.
    pub async fn warm(database: &Database, language: Language) -> Self {
        let mut worker = Self::cold(database).await;
        worker.time(language, &Job { n: 5, width: 1, ..Job::default() }, 100).await;
        worker
    }

    pub async fn send(&mut self, order: &Order) {
        let line = format!("{}\n", Json::of(order).unwrap());
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
    }

    /// The outputs of the last order's runs, once all have completed.
    pub async fn outputs(&mut self) -> Vec<Json> {
        serde_json::from_str(&self.replies.next_line().await.unwrap().expect("the worker failed")).unwrap()
    }

    /// The seconds from submitting `runs` runs of `job` to their verified results.
    pub async fn time(&mut self, language: Language, job: &Job, runs: usize) -> f64 {
        let began = Instant::now();
        self.send(&Order::of(language, job, runs)).await;
        let outputs = self.outputs().await;
        let seconds = began.elapsed().as_secs_f64();
        let done: Vec<Done> = outputs.iter().map(|outputs| outputs.decode().unwrap()).collect();
        assert_eq!(done.iter().map(|done| done.verified).sum::<u64>(), job.n * runs as u64);
        let before =
            std::mem::replace(&mut self.executed, done.iter().map(|done| done.executed).max().unwrap());
        assert_eq!(
            self.executed - before,
            if job.agents { 0 } else { job.n * runs as u64 },
            "each step runs once"
        );
        seconds
    }

    /// The sum of the peaks of all its processes.
    pub fn peak_mib(&self) -> f64 {
        peak_mib(self.child.id().unwrap())
    }

    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.child.id().unwrap())
    }

    pub async fn crash(mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn stop(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().await.unwrap().success());
    }
}
