//! Access to the web for tools, kept away from private networks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::OnceLock;

use callboard_engine::{Result, describe};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Response, Url};

use super::search_service::SearchService;
use crate::config::WebConfig;
use crate::http;
use crate::secrets::SecretReader;

const MOST_REDIRECTS: usize = 10;

pub(crate) struct Web {
    pub(super) search: Option<SearchService>,
    allow_private: Vec<String>,
    guarded: OnceLock<reqwest::Result<Client>>,
    trusting: OnceLock<reqwest::Result<Client>>,
}

impl Web {
    pub fn new(config: WebConfig, env: &mut SecretReader) -> Result<Self> {
        let search = SearchService::new(&config, env)?;
        Ok(Self {
            search,
            allow_private: config.allow_private,
            guarded: OnceLock::new(),
            trusting: OnceLock::new(),
        })
    }

    /// Follows redirects itself, so that every hop is checked. `asking` is told each host.
    pub(super) async fn get(&self, url: &str, asking: impl Fn(&str)) -> Result<Response, String> {
        let mut url = Url::parse(url).map_err(|error| format!("Invalid URL: {error}"))?;
        for _ in 0..=MOST_REDIRECTS {
            let request = self.client_for(&url)?.get(url.clone());
            asking(url.host_str().unwrap_or_default());
            let response = request.send().await.map_err(|error| describe(&error))?;
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let location = String::from_utf8_lossy(location.as_bytes());
            url = url.join(&location).map_err(|error| format!("Invalid redirect: {error}"))?;
        }
        Err(format!("More than {MOST_REDIRECTS} redirects."))
    }

    fn client_for(&self, url: &Url) -> Result<&Client, String> {
        let (Some(host), Some(port), "http" | "https") =
            (url.host_str(), url.port_or_known_default(), url.scheme())
        else {
            return Err("Only http and https URLs can be fetched.".into());
        };
        let names = [host.to_owned(), format!("{host}:{port}")];
        let is_allowed = self
            .allow_private
            .iter()
            .any(|allowed| names.iter().any(|name| name.eq_ignore_ascii_case(allowed)));
        // A proxy would look names up itself, out of our sight.
        let client = match http::literal_address(url) {
            _ if is_allowed => self.trusting.get_or_init(|| http::builder().no_proxy().build()),
            Some(address) if !is_public(address) => return Err(refusal(host)),
            _ => self.guarded.get_or_init(|| http::builder().no_proxy().dns_resolver(PublicOnly).build()),
        };
        client.as_ref().map_err(|error| describe(error))
    }
}

fn refusal(host: &str) -> String {
    format!(
        "{host} is a private address. The user can allow it with `allow_private` under [web] in callboard.toml."
    )
}

/// Checks the very addresses that are then connected to, so a name cannot change its answer in between.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<SocketAddr> = found.filter(|address| is_public(address.ip())).collect();
            if public.is_empty() {
                return Err(io::Error::other(refusal(name.as_str())).into());
            }
            Ok(Box::new(public.into_iter()) as Addrs)
        })
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_reserved = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(is_reserved || v4.is_private() || v4.is_loopback() || v4.is_link_local())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            // Teredo.
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::is_public;

    #[test]
    fn only_global_addresses_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.1.1 224.0.0.1 255.255.255.255 \
                       :: ::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: fd00::1 fe80::1 ff02::1";
        let public = "1.2.3.4 100.128.0.1 172.32.0.1 ::ffff:1.2.3.4 64:ff9b::102:304 2600::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
