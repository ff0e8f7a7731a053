//! The client of SearXNG, Brave or Tavily.

use std::sync::OnceLock;
use std::time::Duration;

use callboard_engine::{Result, describe};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::config::{SearchEngine, WebConfig, http_url, invalid};
use crate::limiter::{Limiter, Priority, RateLimits};
use crate::secrets::SecretReader;
use crate::{ModelError, ModelErrorKind, http, wire};

const MOST_TRIES: usize = 10;

pub(super) struct SearchService {
    pub engine: SearchEngine,
    url: Url,
    key: String,
    /// Search plans allow few requests a second, and a fan-out searches all at once.
    limiter: Limiter,
    client: OnceLock<reqwest::Result<Client>>,
}

impl SearchService {
    pub fn new(config: &WebConfig, env: &mut SecretReader) -> Result<Option<Self>> {
        use SearchEngine::*;
        let (brave, tavily) = (env.secret("BRAVE_API_KEY"), env.secret("TAVILY_API_KEY"));
        let searxng = env.plain("SEARXNG_URL");
        config.search_key.iter().for_each(|key| env.hide(key));
        let implied =
            searxng.map(|_| Searxng).or(brave.as_ref().map(|_| Brave)).or(tavily.as_ref().map(|_| Tavily));
        let Some(engine) = config.search.or(implied) else { return Ok(None) };
        let configured = config.search_url.as_deref();
        let (base, path, key) = match engine {
            Searxng => (searxng.or(configured), "/search", Some(String::new())),
            Brave => (configured.or(Some("https://api.search.brave.com")), "/res/v1/web/search", brave),
            Tavily => (configured.or(Some("https://api.tavily.com")), "/search", tavily),
        };
        let base = base.ok_or_else(|| invalid("web.search is \"searxng\", which needs web.search_url"))?;
        env.hide_password_in(base);
        let url = http_url(
            "web.search_url or SEARXNG_URL",
            &format!("{}{path}", base.trim_end_matches('/').trim_end_matches(path)),
        )?;
        let limiter = Limiter::new(RateLimits {
            rpm: None,
            tpm: None,
            concurrency: None,
            max_wait: Duration::from_secs(60),
        });
        let key = key.or_else(|| config.search_key.clone());
        Ok(key.map(|key| Self { engine, url, key, limiter, client: OnceLock::new() }))
    }

    fn request(&self, query: &str, count: usize) -> Result<RequestBuilder, String> {
        let client =
            self.client.get_or_init(|| http::builder_for(&self.url).timeout(Duration::from_secs(30)).build());
        let client = client.as_ref().map_err(|error| describe(error))?;
        let get = |name: &str, value: &str| {
            let mut url = self.url.clone();
            url.query_pairs_mut().append_pair("q", query).append_pair(name, value);
            client.get(url).header("accept", "application/json")
        };
        Ok(match self.engine {
            SearchEngine::Searxng => get("format", "json"),
            SearchEngine::Brave => get("count", &count.to_string()).header("x-subscription-token", &self.key),
            SearchEngine::Tavily => client
                .post(self.url.clone())
                .bearer_auth(&self.key)
                .json(&json!({"query": query, "max_results": count})),
        })
    }

    pub async fn search(&self, query: &str, count: usize) -> Result<Value, String> {
        let began = Instant::now();
        let mut limited =
            ModelError::new(ModelErrorKind::RateLimited, "The search service is over its rate limit.");
        for _ in 0..MOST_TRIES {
            let ticket = self
                .limiter
                .acquire(0, began, Priority::Normal, &|_| ())
                .await
                .map_err(|error| error.message)?;
            let response =
                self.request(query, count)?.send().await.map_err(|error| describe(&error.without_url()))?;
            match response.status() {
                StatusCode::TOO_MANY_REQUESTS => {
                    limited.retry_after = wire::retry_after(response.headers());
                    tokio::time::sleep(ticket.refused(&limited).unwrap_or_default()).await;
                }
                status if status.is_success() => {
                    ticket.served(0);
                    let body = http::read_capped(response, 5 << 20)
                        .await
                        .map_err(|error| describe(&error.without_url()))?;
                    return serde_json::from_slice(&body)
                        .map_err(|_| "The search service did not send JSON.".into());
                }
                status => return Err(format!("The search service answered {status}.")),
            }
        }
        Err(limited.message)
    }
}
