//! The tables of `callboard.toml` that this crate reads.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use callboard_engine::{Code, Error, Raise, text};
use serde::{Deserialize, Deserializer, de};

use crate::Private;
use crate::presets::Api;

/// Providers, models, MCP servers, web access and other agents.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    #[serde(deserialize_with = "providers")]
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
    pub(crate) models: ModelsConfig,
    pub(crate) mcp: BTreeMap<String, McpConfig>,
    pub(crate) web: WebConfig,
    pub(crate) acp: BTreeMap<String, AcpConfig>,
    /// Further secrets, which no table gives.
    #[serde(skip)]
    pub private: Private,
}

impl AgentConfig {
    /// The top-level tables that this is read from.
    pub const TABLES: &[&str] = &["providers", "models", "mcp", "web", "acp"];

    /// Whether the variable is one that these tables name, or that sets up a provider or a search.
    pub fn reads(&self, variable: &str) -> bool {
        let providers = self.providers.values();
        let tables = providers.clone().map(|provider| &provider.headers);
        let tables = tables.chain(self.mcp.values().flat_map(|server| [&server.env, &server.headers]));
        let mut templates =
            tables.chain(self.acp.values().map(|agent| &agent.env)).flat_map(BTreeMap::values);
        let named = providers.filter_map(|provider| provider.api_key_env.as_deref());
        let search = ["BRAVE_API_KEY", "TAVILY_API_KEY", "SEARXNG_URL"];
        named.chain(crate::presets::preset_variables()).chain(search).any(|name| name == variable)
            || templates.any(|template| template.contains(&format!("${{{variable}}}")))
    }

    /// Has MCP servers start in `folder`.
    pub fn start_servers_in(&mut self, folder: &Path) {
        self.mcp.values_mut().for_each(|server| server.folder = Some(folder.to_owned()));
    }
}

/// Shows nothing, as the tables may hold keys.
impl fmt::Debug for AgentConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentConfig").finish_non_exhaustive()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderConfig {
    pub api: Option<Api>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub api_key_env: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub rpm: Option<NonZeroU32>,
    pub tpm: Option<NonZeroU64>,
    pub concurrency: Option<NonZeroU32>,
    pub window: Option<NonZeroU64>,
    pub retries: Option<u32>,
    #[serde(deserialize_with = "duration")]
    pub stall_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub max_wait: Option<Duration>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ModelsConfig {
    pub default: Option<String>,
    pub aliases: BTreeMap<String, String>,
    #[serde(flatten, deserialize_with = "models")]
    pub by_id: BTreeMap<String, ModelConfig>,
}

/// Prices are in US dollars for a million tokens.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelConfig {
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cache_read_price: Option<f64>,
    pub cache_write_price: Option<f64>,
    pub window: Option<NonZeroU64>,
    pub max_output: Option<NonZeroU32>,
    pub rpm: Option<NonZeroU32>,
    pub tpm: Option<NonZeroU64>,
    pub concurrency: Option<NonZeroU32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpConfig {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub prefix: Option<String>,
    /// Where its command starts, if not in the current folder.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    #[serde(deserialize_with = "duration")]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AcpConfig {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "duration")]
    pub stall_timeout: Option<Duration>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebConfig {
    /// Hosts that may be fetched although their addresses are private.
    pub allow_private: Vec<String>,
    pub search: Option<SearchEngine>,
    pub search_url: Option<String>,
    pub search_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SearchEngine {
    Searxng,
    Brave,
    Tavily,
}

/// Any name will do for a provider, but one with no address that is nearly a built-in's is a slip.
fn providers<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, ProviderConfig>, D::Error> {
    let all = BTreeMap::<String, ProviderConfig>::deserialize(from)?;
    for (name, _) in all.iter().filter(|(_, config)| config.base_url.is_none()) {
        let near = text::nearest(name, crate::presets::preset_names());
        if let Some(near) = near.filter(|near| near != name && near.len().abs_diff(name.len()) <= 1) {
            return Err(de::Error::custom(format!(
                "{name:?}, expected `{near}` or a provider with a base_url"
            )));
        }
    }
    Ok(all)
}

fn models<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, ModelConfig>, D::Error> {
    Ok(BTreeMap::deserialize(from)?.into_iter().map(|(ModelId(id), config)| (id, config)).collect())
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct ModelId(String);

impl TryFrom<String> for ModelId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        match id.contains('/') {
            true => Ok(Self(id)),
            false => Err(format!("{id:?}, expected `default`, `aliases` or a table named \"provider/id\"")),
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let text = String::deserialize(from)?;
    match humantime::parse_duration(&text) {
        Ok(duration) if !duration.is_zero() => Ok(Some(duration.min(YEAR))),
        _ => Err(de::Error::custom(format!("{text:?} is not a duration such as \"90s\" or \"5m\""))),
    }
}

pub(crate) fn invalid(message: impl fmt::Display) -> Error {
    Error::new(Code::ConfigInvalid, message).with_help("correct it in callboard.toml or the environment")
}

/// Parses an address that was given as `setting`. The error leaves it out, as it may hold a password.
pub(crate) fn http_url(setting: &str, text: &str) -> Result<reqwest::Url, Error> {
    reqwest::Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| invalid(format!("{setting} must be a URL that starts with http:// or https://")))
}
