//! Notices reach their hook at least once.

use std::sync::Arc;

use axum::http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Control, column};
use crate::support::{RUNTIME, World, until};

fn with_hook(table: &str) -> World {
    let world = World::with_fixture();
    world.write("callboard.toml", format!("[notices]\n{table}"));
    world
}

fn received(world: &World) -> Vec<Value> {
    let log = std::fs::read_to_string(world.project.join("notices.log")).unwrap_or_default();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_ending_and_question_is_one_notice() {
    let world = with_hook("command = 'cat >> notices.log'");
    world.open_gate("linger");
    world.open_gate("fail");
    world.json(1, &["run", "lingers", "--id", "f"]);
    world.json(1, &["resume", "f"]);
    world.json(0, &["cancel", "f"]);
    world.json(0, &["run", "household"]);
    world.json(0, &["run", "approve", "--id", "r", "--detach"]);
    until("the question is sent", || received(&world).len() == 4);
    world.send("confirm", "yes", "auto");
    world.json(0, &["wait", "r"]);
    let notices = received(&world);
    assert_eq!(column(&notices, "kind"), ["failed", "failed", "completed", "awaiting_input", "completed"]);
    assert_eq!(
        (notices[0]["message"].as_str().unwrap().chars().count(), &notices[0]["resumable"]),
        (240, &json!(true))
    );
    assert_eq!(notices[3], world.events("awaiting_input")[0]);
    assert_eq!(world.sql("SELECT count(*)::text FROM callboard.notice_subscriptions"), ["0"]);
}

#[test]
fn a_notice_that_a_crash_cut_off_is_sent_by_the_next_process() {
    let world = with_hook(
        "command = 'echo hook >> effects.log; test -e gates/hook || sleep 999; cat >> notices.log'",
    );
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.until_effect("hook");
    owner.crash();
    world.open_gate("hook");
    world.json(0, &["run", "ask", "text=More", "--id", "s"]);
    let notices = received(&world);
    let mut runs = column(&notices, "runId");
    runs.sort();
    assert_eq!(runs, ["r", "s"]);
}

#[test]
fn a_webhook_is_tried_until_it_takes_the_notice() {
    let posts = Arc::<Mutex<Vec<Value>>>::default();
    let sink = posts.clone();
    let receive = move |axum::Json(notice): axum::Json<Value>| async move {
        sink.lock().push(notice);
        if sink.lock().len() <= 3 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    };
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let world = with_hook(&format!(
        "webhook = 'http://{}/s3cret'\non = ['completed']",
        listener.local_addr().unwrap()
    ));
    let routes = axum::Router::new().route("/s3cret", axum::routing::post(receive));
    let server = RUNTIME.spawn(async { axum::serve(listener, routes).await });
    let run = world.cli(&["run", "ask", "text=Work", "--id", "r"]).exits(0);
    assert!(run.stderr.contains("502") && !run.stderr.contains("s3cret"), "{}", run.stderr);
    world.json(0, &["wait", "r"]);
    world.json(0, &["wait", "r"]);
    world.json(1, &["run", "approve"]);
    assert_eq!(*posts.lock(), vec![world.events("completed").remove(0); 4]);
    server.abort();
}

#[test]
fn atomic_s_config_decides_what_the_table_leaves_open() {
    for (table, atomic, is_sent) in [
        ("enabled = false", json!({}), false),
        ("", json!({"enabled": false}), false),
        ("enabled = true", json!({"enabled": false}), true),
        ("", json!({"notifyOn": ["failed"]}), false),
        ("on = ['completed']", json!({"notifyOn": ["failed"]}), true),
        ("", json!({"enabled": false, "notifyOn": []}), true),
    ] {
        let world = with_hook(&format!("command = 'cat >> notices.log'\n{table}"));
        let config = json!({"workflowNotifications": atomic});
        world.write(".atomic/extensions/workflow/config.json", config.to_string());
        world.json(0, &["run", "ask", "text=Work"]);
        assert_eq!(received(&world).len(), usize::from(is_sent), "{table} over {atomic}");
    }
}

#[test]
fn a_bad_hook_is_refused_before_anything_runs() {
    for table in ["on = []", "on = ['finished']", "webhook = 'example.test'", "comand = 'true'"] {
        assert_eq!(
            with_hook(table).json(2, &["run", "approve"])["error"]["code"],
            "CONFIG_INVALID",
            "{table}"
        );
    }
}
