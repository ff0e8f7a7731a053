//! HTTP clients, made on first use.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{ClientBuilder, Response, Url};

use crate::config::invalid;

/// Each holds its buffers, which the replies of a wider wave need as they end.
const MOST_IDLE_CONNECTIONS: usize = 1024;

/// The settings that all our clients share. None follows redirects, which could carry a key elsewhere.
pub(crate) fn builder() -> ClientBuilder {
    callboard_sdk::open_files::raise_limit();
    reqwest::Client::builder()
        .user_agent(concat!("callboard/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(30))
        .pool_max_idle_per_host(MOST_IDLE_CONNECTIONS)
        .redirect(reqwest::redirect::Policy::none())
}

/// A client for the one server at `url`.
pub(crate) fn builder_for(url: &Url) -> ClientBuilder {
    let mut builder = builder();
    if url.host_str() == Some("localhost") || literal_address(url).is_some_and(|ip| ip.is_loopback()) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Spares reading the system's certificates.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

/// The host of a URL, if that is an address.
pub(crate) fn literal_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// Checks the headers of `setting`, and marks them so that they are never logged.
pub(crate) fn headers(setting: &str, pairs: Vec<(String, String)>) -> callboard_engine::Result<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let parsed = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) = parsed.ok_or_else(|| {
            invalid(format!("{setting}: the header {name:?} has a character that HTTP forbids"))
        })?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    pairs.into_iter().map(header).collect()
}

/// Reads at most `cap` bytes of a body.
pub(crate) async fn read_capped(mut response: Response, cap: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < cap
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk[..chunk.len().min(cap - body.len())]);
    }
    Ok(body)
}

/// A response's media type, in lower case and without parameters.
pub(crate) fn media_type(response: &Response) -> String {
    let header = response.headers().get("content-type").and_then(|value| value.to_str().ok());
    header.and_then(|value| value.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}
