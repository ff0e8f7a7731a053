use std::path::Path;

use axum::response::{Html, IntoResponse, Redirect};
use callboard_agent::ToolChoice;
use callboard_sdk::ToolInput;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn pages_come_as_text_and_private_addresses_need_leave() {
    let private = Mock::start(|_| "private".into_response()).await;
    let by_name = private.url.replace("127.0.0.1", "localhost");
    let targets = [private.url.clone(), by_name.clone()];
    let site = Mock::start(move |seen| match seen.uri.as_str() {
        "/page" => {
            Html("<style>p{}</style><script>run()</script><h1>Title</h1><p>Fish &amp; <a href='/c'>chips</a>")
                .into_response()
        }
        "/moved" => Redirect::to("/page").into_response(),
        "/loop" => Redirect::to("/loop").into_response(),
        "/by-address" => Redirect::to(&targets[0]).into_response(),
        "/by-name" => Redirect::to(&targets[1]).into_response(),
        "/long" => ("a".repeat(60_000) + "end").into_response(),
        _ => status(404, json!({})),
    })
    .await;
    let agent = agent(&format!("[web]\nallow_private = ['{}']", site.url.trim_start_matches("http://")), &[]);
    let fetch = async |url: &str| call(&agent, Path::new("."), "fetch_content", json!({"url": url})).await;
    let at = |path: &str| format!("{}{path}", site.url);

    let page = ok(fetch(&at("/moved")).await);
    assert!(
        page.contains("Title") && page.contains("Fish &") && !page.contains("run()") && !page.contains('<'),
        "{page}"
    );
    assert_eq!(ok(call(&agent, Path::new("."), "read", json!({"path": at("/page")})).await), page);
    assert!(ok(fetch(&at("/long")).await).ends_with("offset=49500.]"));
    let rest =
        call(&agent, Path::new("."), "fetch_content", json!({"url": at("/long"), "offset": 49_500})).await;
    assert!(ok(rest).ends_with("aend"));
    fails(fetch(&at("/gone")).await, "404");
    fails(fetch(&at("/loop")).await, "redirects");
    fails(fetch("file:///no/such/file").await, "Only http");
    for url in [private.url.clone(), by_name, at("/by-address"), at("/by-name")] {
        fails(fetch(&url).await, "private address");
    }
    assert!(private.seen().is_empty());

    let (tools, _) = agent
        .toolbox(&ToolChoice { only: Some(strings(&["read"])), ..ToolChoice::default() }, Vec::new())
        .await;
    let input = ToolInput::new("1", json!({"path": at("/page")}).to_string(), ".");
    fails(tools[0].call(input).await, "may not fetch");
}

#[tokio::test]
async fn each_search_service_is_asked_in_its_own_way() {
    let mock = Mock::start(|seen| {
        let has = |name: &str, value: &str| seen.headers.get(name).is_some_and(|sent| sent == value);
        let results =
            |excerpt: &str| json!({"results": [{"title": "T", "url": "https://example.com", excerpt: "E"}]});
        match seen.uri.as_str() {
            _ if seen.number == 0 => ([("retry-after", "0")], status(429, json!({}))).into_response(),
            "/search?q=a+%26+b&format=json" => status(200, results("content")),
            "/res/v1/web/search?q=a+%26+b&count=8" if has("x-subscription-token", KEY) => {
                status(200, json!({"web": results("description")}))
            }
            "/search" if seen.body["query"] == "a & b" && has("authorization", &format!("Bearer {KEY}")) => {
                status(200, results("content"))
            }
            _ => status(401, json!({})),
        }
    })
    .await;
    for setting in [("SEARXNG_URL", mock.url.as_str()), ("BRAVE_API_KEY", KEY), ("TAVILY_API_KEY", KEY)] {
        let agent = agent(&format!("[web]\nsearch_url = '{}'", mock.url), &[setting]);
        assert_eq!(
            ok(call(&agent, Path::new("."), "web_search", json!({"query": "a & b"})).await),
            "T\nhttps://example.com\nE"
        );
    }
}
