//! The providers that the environment and config set up.

use std::collections::BTreeMap;
use std::sync::Arc;

use callboard_engine::Result;

use crate::config::{ProviderConfig, http_url, invalid};
use crate::dry_run::{DRY_RUN, DryRun};
use crate::presets::{Api, PRESETS, Preset};
use crate::secrets::SecretReader;
use crate::wire::Endpoint;
use crate::{Adapter, Model, ModelError, ModelErrorKind};

pub(crate) struct Provider {
    pub backend: Backend,
    pub config: ProviderConfig,
    /// The model that is used when this provider is set up and no model is named.
    pub default_model: Option<&'static str>,
    /// Whether its models are the ones in the price table, so that any other bare id is a mistake.
    pub is_official: bool,
}

pub(crate) enum Backend {
    Http(Endpoint),
    Custom(Arc<dyn Model>),
    /// Another agent, which is asked through a session.
    Adapter(Arc<dyn Adapter>),
    /// Not set up: every call would fail with this.
    Missing(ModelError),
}

pub(crate) type Providers = Vec<(String, Arc<Provider>)>;

pub(crate) fn set_up(
    mut configs: BTreeMap<String, ProviderConfig>,
    env: &mut SecretReader,
) -> Result<Providers> {
    let mut providers = Providers::new();
    for preset in &PRESETS {
        let config = configs.remove(preset.name).unwrap_or_default();
        providers
            .push((preset.name.into(), Arc::new(Provider::new(preset.name, Some(preset), config, env)?)));
    }
    for (name, config) in configs {
        if name.is_empty() || name.contains('/') {
            return Err(invalid(format!(
                "{name:?} cannot name a provider: it is the part of an id before `/`"
            )));
        }
        let provider = Provider::new(&name, None, config, env)?;
        providers.push((name, Arc::new(provider)));
    }
    providers.insert(
        0,
        (
            DRY_RUN.into(),
            Arc::new(Provider::unlisted(Backend::Custom(Arc::new(DryRun)), ProviderConfig::default())),
        ),
    );
    Ok(providers)
}

impl Provider {
    pub fn unlisted(backend: Backend, config: ProviderConfig) -> Self {
        Self { backend, config, default_model: None, is_official: false }
    }

    pub fn without_address(name: &str, config: ProviderConfig) -> Self {
        let error = ModelError::new(ModelErrorKind::UnknownModel, format!("no provider {name:?} is set up"))
            .with_help(format!(
                "use one from `callboard models`, or set `base_url` under [providers.{name}] in callboard.toml"
            ));
        Self::unlisted(Backend::Missing(error), config)
    }

    fn new(
        name: &str,
        preset: Option<&Preset>,
        config: ProviderConfig,
        env: &mut SecretReader,
    ) -> Result<Self> {
        let usual_variable = preset.and_then(|preset| preset.key_variable);
        let usual_key = usual_variable.and_then(|variable| env.secret(variable));
        let key = match &config.api_key_env {
            Some(variable) => env.secret(variable),
            None => usual_key,
        };
        config.api_key.iter().for_each(|key| env.hide(key));
        let key = key.or_else(|| config.api_key.clone());

        let from_env =
            preset.and_then(|preset| preset.url_variable).and_then(|at| Some((at, env.plain(at)?)));
        let url = match (from_env, config.base_url.as_deref().or(preset.map(|preset| preset.url))) {
            (Some((variable @ "OLLAMA_HOST", host)), _) => http_url(variable, &ollama_url(host))?,
            (Some((variable, url)), _) => http_url(variable, url)?,
            (None, Some(url)) => http_url(&format!("providers.{name}.base_url"), url)?,
            // Not yet an error: the table may hold the limits for a provider that the program supplies.
            (None, None) => return Ok(Self::without_address(name, config)),
        };
        env.hide_password_in(url.as_str());
        let is_official = preset.is_some_and(|preset| url.as_str().starts_with(preset.url));
        let api = config.api.unwrap_or(match preset.map(|preset| preset.api) {
            Some(Api::Responses) if !is_official => Api::Chat,
            api => api.unwrap_or(Api::Chat),
        });
        let default_model = match preset.and_then(|preset| preset.default_model) {
            // A keyless server most likely serves one model, under any name.
            Some(_) if key.is_none() => Some("default"),
            model => model,
        };
        let needed = config.api_key_env.as_deref().or(usual_variable.filter(|_| is_official));
        let backend = match needed {
            Some(variable) if key.is_none() => Backend::Missing(
                ModelError::new(ModelErrorKind::Auth, format!("{variable} is not set"))
                    .with_help(format!("set {variable}, or choose another model with `--model`")),
            ),
            _ => Backend::Http(Endpoint::new(name, api, url, key, env.expand(&config.headers))?),
        };
        let is_official = is_official && matches!(api, Api::Responses | Api::Anthropic | Api::Gemini);
        Ok(Self { backend, config, default_model, is_official })
    }

    pub fn is_ready(&self) -> bool {
        !matches!(self.backend, Backend::Missing(_))
    }
}

/// Ollama's own variable may leave out the scheme and the port.
fn ollama_url(host: &str) -> String {
    let host = host.trim_end_matches('/').trim_end_matches("/v1");
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match (host.contains("://"), has_port) {
        (true, _) => format!("{host}/v1"),
        (false, true) => format!("http://{host}/v1"),
        (false, false) => format!("http://{host}:11434/v1"),
    }
}
