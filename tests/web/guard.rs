//! Who gets in.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;

use super::{Ui, exchange};
use crate::support::{RUNTIME, World};

#[test]
fn the_api_refuses_a_caller_without_the_token_or_from_another_site() {
    let world = World::with_fixture();
    world.cli(&["run", "approve", "--id", "r", "--queue", "q"]).exits(0);
    let ui = Ui::start(&world, &["--allow-host", "runs.test"]);
    assert!(ui.origin.starts_with("http://127.0.0.1:"), "{}", ui.url);
    let (own, wrong) = (format!("Bearer {}", ui.token), format!("Bearer {}0", &ui.token[1..]));
    let token = ("authorization", own.as_str());
    let cookie = format!("token={}", ui.token);
    for (headers, status, code) in [
        (vec![], 401, "TOKEN_REQUIRED"),
        (vec![("authorization", "Bearer ")], 401, "TOKEN_REQUIRED"),
        (vec![("authorization", wrong.as_str())], 401, "TOKEN_REQUIRED"),
        (vec![("cookie", cookie.as_str())], 401, "TOKEN_REQUIRED"),
        (vec![token, ("host", "other.test")], 403, "FOREIGN_HOST"),
        (vec![token, ("host", "localhost.other.test")], 403, "FOREIGN_HOST"),
        (vec![token, ("host", "other.test@localhost")], 403, "FOREIGN_HOST"),
        (vec![token, ("host", "192.0.2.1")], 403, "FOREIGN_HOST"),
        (vec![token, ("origin", "https://other.test")], 403, "FOREIGN_ORIGIN"),
        (vec![token, ("origin", "http://127.0.0.1:1")], 403, "FOREIGN_ORIGIN"),
        (vec![token, ("origin", "null")], 403, "FOREIGN_ORIGIN"),
    ] {
        for (method, path) in [
            (Method::GET, "/api/runs"),
            (Method::GET, "/api/runs/r/stages/n1/live"),
            (Method::GET, "/api/unknown"),
            (Method::POST, "/api/runs/r/actions"),
        ] {
            let request = ui.request(method, path).json(&json!({"action": "cancel"}));
            let (got, body) =
                exchange(headers.iter().fold(request, |it, (name, value)| it.header(*name, *value)));
            assert_eq!((got, &body["error"]["code"]), (status, &json!(code)), "{path} with {headers:?}");
        }
    }
    assert_eq!(world.status("r")["status"], "pending");
    for (host, origin) in [("localhost:9000", "http://localhost:9000"), ("runs.test", "https://runs.test")] {
        let request = ui.request(Method::GET, "/api/runs").bearer_auth(&ui.token);
        let (status, runs) = exchange(request.header("host", host).header("origin", origin));
        assert_eq!((status, &runs[0]["runId"]), (200, &json!("r")));
    }
}

#[test]
fn each_server_has_its_own_token_and_a_page_that_may_load_only_from_it() {
    let world = World::new();
    let (ui, other) = (Ui::start(&world, &[]), Ui::start(&world, &[]));
    assert_eq!(exchange(ui.request(Method::GET, "/api/runs").bearer_auth(&other.token)).0, 401);
    assert_eq!(exchange(ui.request(Method::GET, &format!("/api/runs?token={}", ui.token))), (200, json!([])));
    assert_eq!(exchange(ui.request(Method::GET, "/").header("host", "other.test")).0, 403);
    assert_eq!(exchange(ui.request(Method::GET, "/assets/..%2Fguard.rs")).0, 404);

    let page = RUNTIME.block_on(async { ui.request(Method::GET, "/runs/any").send().await }).unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap().to_owned();
    assert!(
        policy.starts_with("default-src 'none';") && policy.contains("frame-ancestors 'none'"),
        "{policy}"
    );
    let mut sources = policy.split(';').flat_map(|directive| directive.split_whitespace().skip(1));
    assert!(sources.all(|source| ["'self'", "'none'"].contains(&source)), "{policy}");
    assert!(!RUNTIME.block_on(page.text()).unwrap().contains(&ui.token));

    let taken = ui.origin.trim_start_matches("http://");
    assert_eq!(world.json(5, &["ui", "--listen", taken])["error"]["code"], "LISTEN_FAILED");
    ui.process.signal(Signal::SIGINT);
    ui.process.finish().exits(0);
}
