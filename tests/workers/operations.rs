//! Health, metrics, logs and traces.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::http::HeaderMap;
use axum::{Json, Router, routing};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{RUNTIME, Reply, World, until};

fn get(address: &str, path: &str) -> String {
    let (mut socket, mut reply) = (std::net::TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn a_worker_logs_json_whatever_text_it_is_given() {
    let world = World::new();
    let odd = "a\u{1b}[2J\u{7f}\u{9b}\".ts";
    world.write(&format!(".callboard/workflows/{odd}"), "export default 1;");
    let worker = world.worker(&["--json"]);
    world.json(
        0,
        &["run", "loop-until-done", "prompt=Go", "--model", "nonesuch/x", "--queue", "q", "--id", "r"],
    );
    until("it has let the run go", || worker.stderr().contains("released"));
    worker.signal(Signal::SIGTERM);
    let log = worker.finish().exits(0).stderr;
    assert!(!log.contains(|c: char| c.is_control() && c != '\n'), "{log:?}");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["file"].as_str().is_some_and(|file| file.ends_with(odd))), "{log}");
    let released = lines.iter().find(|line| line["message"] == "released").unwrap();
    assert_eq!([&released["level"], &released["run"]], ["INFO", "r"]);
}

#[test]
fn a_worker_serves_health_and_metrics_on_loopback() {
    let (world, is_first) = (World::with_fixture(), AtomicBool::new(true));
    world.model.script(move |_| match is_first.swap(false, SeqCst) {
        true => Reply::refusal(429, "slow down"),
        false => Reply::text("ok"),
    });
    let worker = world.worker(&["--jobs", "1", "--listen", "0"]);
    let log = worker.stderr();
    let address = log.split_once("address=").unwrap().1.lines().next().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(
        world.json(5, &["worker", "--queue", "q", "--listen", address])["error"]["code"],
        "LISTEN_FAILED"
    );
    for (workflow, id) in [("two-replies", "done"), ("held", "busy"), ("held", "waits")] {
        world.enqueue(workflow, id);
    }
    world.until_effect("busy");
    let metrics = get(address, "/metrics");
    for sample in [
        r#"queue_depth{queue="q"} 1"#,
        r#"runs{queue="q",status="completed"} 1"#,
        r#"runs{queue="q",status="running"} 1"#,
        r#"steps_total{queue="q"} 3"#,
        r#"tokens_total{queue="q",type="input"} 20"#,
        r#"rate_limited_total{queue="q"} 1"#,
        r#"takeovers_total{queue="q"} 0"#,
    ] {
        assert!(metrics.contains(&format!("\ncallboard_{sample}\n")), "no {sample} in {metrics}");
    }
    assert!(!metrics.contains("commit_seconds_count{queue=\"q\"} 0\n"));
    assert!(get(address, "/readyz").contains(" 200 "));
    worker.signal(Signal::SIGTERM);
    until("it is not ready", || get(address, "/readyz").contains(" 503 "));
    assert!(get(address, "/healthz").contains(" 200 "));
    worker.signal(Signal::SIGTERM);
    worker.finish().exits(0);
}

#[test]
fn a_run_is_one_trace_with_no_prompt_in_it() {
    let spans = Arc::<Mutex<Vec<Value>>>::default();
    let sink = spans.clone();
    let collect = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert_eq!(headers["authorization"], "Bearer letmein");
        let batch = &body["resourceSpans"][0];
        assert_eq!(batch["resource"]["attributes"][0]["value"]["stringValue"], "fleet");
        sink.lock().extend(batch["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    };
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let world = World::with_fixture()
        .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()))
        .with_env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20letmein")
        .with_env("OTEL_SERVICE_NAME", "fleet");
    let routes = Router::new().route("/v1/traces", routing::post(collect));
    let collector = RUNTIME.spawn(axum::serve(listener, routes).into_future());
    world.write("confidential.txt", "confidential");
    world.model.script(|request| match request.turn() {
        0 => Reply::call("read", json!({"path": "confidential.txt"})),
        _ => Reply::text("confidential"),
    });
    world.json(0, &["run", "ask", "text=confidential"]);
    collector.abort();
    let spans = spans.lock().clone();
    let name_of = |id: &Value| spans.iter().find(|span| span["spanId"] == *id).map(|span| &span["name"]);
    let line = |span: &Value| {
        format!("{} in {}", span["name"], name_of(&span["parentSpanId"]).unwrap_or(&json!("")))
    };
    assert_eq!(
        spans.iter().map(|span| line(span).replace('"', "")).collect::<Vec<_>>(),
        [
            "chat scripted in invoke_agent ask",
            "execute_tool read in invoke_agent ask",
            "chat scripted in invoke_agent ask",
            "invoke_agent ask in invoke_workflow ask",
            "invoke_workflow ask in ",
        ]
    );
    assert!(spans.iter().all(|span| span["traceId"] == spans[0]["traceId"] && span["status"]["code"] == 0));
    let tokens = json!({"key": "gen_ai.usage.input_tokens", "value": {"intValue": "10"}});
    assert!(spans[0]["attributes"].as_array().unwrap().contains(&tokens));
    assert!(!json!(spans).to_string().contains("confidential"));
}
