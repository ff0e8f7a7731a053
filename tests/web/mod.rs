//! `callboard ui`: its server over real HTTP, and its page in a real browser.

mod api;
mod browser;
mod guard;
mod page;
mod timeline;
mod warnings;

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use crate::support::{Process, RUNTIME, World, until_some};

struct Ui {
    process: Process,
    /// Its first line.
    url: String,
    origin: String,
    token: String,
}

impl Ui {
    fn start(world: &World, flags: &[&str]) -> Self {
        let process = world.start(&[&["ui", "--listen", "0"], flags].concat());
        let url =
            until_some("it prints its address", || Some(process.stdout().split_once('\n')?.0.to_owned()));
        let (origin, token) = url.split_once("/?token=").unwrap();
        Self { origin: origin.into(), token: token.into(), url, process }
    }

    /// A request with no token.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .request(method, format!("{}{path}", self.origin))
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (status, body) = exchange(self.request(Method::GET, path).bearer_auth(&self.token));
        assert_eq!(status, 200, "{body}");
        body
    }

    fn act(&self, run: &str, action: Value) -> (u16, Value) {
        let request = self.request(Method::POST, &format!("/api/runs/{run}/actions"));
        exchange(request.bearer_auth(&self.token).json(&action))
    }
}

/// The status of the reply, and its body if that is JSON.
fn exchange(request: RequestBuilder) -> (u16, Value) {
    RUNTIME.block_on(async {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    })
}
