//! What the sandbox costs a `bash` call, alone and a thousand at once.

use std::time::{Duration, Instant};

use axum::routing::post;
use callboard::{Ctx, Json, Options, Result, RunStatus, SandboxMode, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::rig::{Database, Rig, median};
use crate::worker::{Order, Worker};

/// Stages that each run one command.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Commands {
    n: u32,
    width: u32,
    command: String,
    is_confined: bool,
    /// Memory that the process holds meanwhile.
    mib: usize,
}

/// Gives the milliseconds that its stages took.
pub async fn commands(ctx: Ctx, job: Commands) -> Result<Value> {
    let held = vec![1u8; job.mib << 20];
    let options =
        Options::new().sandbox(if job.is_confined { SandboxMode::Workspace } else { SandboxMode::Off });
    let tasks =
        (0..job.n).map(|at| Task::new(format!("command-{at}"), &job.command).options(options.clone()));
    let began = Instant::now();
    let results = ctx.parallel(tasks).concurrency(job.width).await?;
    assert!(results.iter().all(|result| result.text == "ran\n"), "{}", results[0].text);
    std::hint::black_box(held);
    Ok(json!({"ms": began.elapsed().as_secs_f64() * 1000.0}))
}

pub async fn sandbox(rig: &Rig) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut database = rig.database().await;
    database.model_url = format!("http://{}/v1", listener.local_addr().unwrap());
    crate::mock::raise_open_files();
    let model = axum::Router::new().route("/v1/chat/completions", post(run_the_prompt));
    let model = tokio::spawn(async { axum::serve(listener, model).await.unwrap() });
    let mut worker = Worker::cold(&database).await;
    let one_by_one = Commands { n: 50, width: 1, command: "echo ran".into(), is_confined: true, mib: 0 };
    for mib in [0, 2048] {
        let mut samples = [Vec::new(), Vec::new()];
        for is_confined in [false, true].repeat(3) {
            let ms = time(&mut worker, &Commands { is_confined, mib, ..one_by_one.clone() }).await;
            samples[usize::from(is_confined)].push(ms / f64::from(one_by_one.n));
        }
        let [off, on] = samples.map(median);
        println!(
            "  with {mib} MiB held, a stage with one command: {on:.1} ms, {:.1} ms more than unconfined",
            on - off
        );
    }
    let at_once = Commands { n: 1000, width: 1000, ..one_by_one };
    let on = time(&mut worker, &at_once).await / 1000.0;
    let off = time(&mut worker, &Commands { is_confined: false, ..at_once.clone() }).await / 1000.0;
    println!("  1,000 at once: {on:.1} s, and {off:.1} s unconfined");
    for begun in [300, 1000] {
        let ms = cancel(&database, &at_once, begun).await;
        println!("  cancel, once {begun} of 1,000 commands are running: {ms:.0} ms");
    }
    worker.stop().await;
    model.abort();
}

fn order(job: &Commands) -> Order {
    Order { workflow: "commands".into(), inputs: Json::of(job).unwrap(), runs: 1, id: None, resume: false }
}

async fn time(worker: &mut Worker, job: &Commands) -> f64 {
    worker.send(&order(job)).await;
    worker.outputs().await[0].decode::<Value>().unwrap()["ms"].as_f64().unwrap()
}

/// The milliseconds that a whole `callboard cancel` takes.
async fn cancel(database: &Database, job: &Commands, begun: u64) -> f64 {
    let (id, program) = (format!("cancelled-{begun}"), std::env::current_exe().unwrap());
    let job = Commands { command: format!("echo >>{id}; exec sleep 600"), ..job.clone() };
    let callboard = |args: &[&str]| {
        let mut command = tokio::process::Command::new(&program);
        database
            .configure(&mut command)
            .env(crate::worker::ROLE, "command line")
            .args(args)
            .kill_on_drop(true);
        command.output()
    };
    let run = tokio::spawn(callboard(&["run", "commands", Json::of(&job).unwrap().as_str(), "--id", &id]));
    while database.project.join(&id).metadata().map_or(0, |file| file.len()) < begun {
        assert!(!run.is_finished(), "{:?}", run.await);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let began = Instant::now();
    let output = callboard(&["cancel", &id, "--yes"]).await.unwrap();
    let ms = began.elapsed().as_secs_f64() * 1000.0;
    assert!(output.status.success(), "{output:?}");
    run.await.unwrap().unwrap();
    assert_eq!(database.client().status(&id).await.unwrap().status, RunStatus::Cancelled);
    ms
}

/// A model that runs its prompt as a command, and answers with the output.
async fn run_the_prompt(axum::Json(request): axum::Json<Value>) -> impl axum::response::IntoResponse {
    let last = request["messages"].as_array().unwrap().last().unwrap();
    let function = json!({"name": "bash", "arguments": json!({"command": last["content"]}).to_string()});
    let (delta, finish) = match last["role"] == "tool" {
        true => (json!({"content": last["content"]}), "stop"),
        false => (
            json!({"tool_calls": [{"index": 0, "id": "1", "type": "function", "function": function}]}),
            "tool_calls",
        ),
    };
    let event = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    ([("content-type", "text/event-stream")], format!("data: {event}\n\ndata: [DONE]\n\n"))
}
