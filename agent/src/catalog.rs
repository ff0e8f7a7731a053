//! Turns the names that people write into models that can be asked.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use callboard_engine::{Code, Error, Raise, Result};
use callboard_sdk::runtime::{Candidate, ModelChoice};
use callboard_sdk::{ModelInfo, Thinking};
use parking_lot::Mutex;

use crate::config::{ModelsConfig, ProviderConfig, invalid};
use crate::dry_run::DRY_RUN;
use crate::model::{split, thinking_levels};
use crate::prices::LISTED;
use crate::provider::{Backend, Provider, Providers};
use crate::route::Route;

pub(crate) struct ModelCatalog {
    providers: Providers,
    config: ModelsConfig,
    routes: Mutex<HashMap<String, Arc<Route>>>,
}

fn split_level(name: &str) -> (&str, Option<Thinking>) {
    let suffixed = name.rsplit_once(':').and_then(|(id, level)| Some((id, Some(level.parse().ok()?))));
    suffixed.unwrap_or((name, None))
}

impl ModelCatalog {
    pub fn new(providers: Providers, config: ModelsConfig) -> Result<Self> {
        for (id, model) in &config.by_id {
            let prices =
                [model.input_price, model.output_price, model.cache_read_price, model.cache_write_price];
            if prices.iter().flatten().any(|price| !price.is_finite() || *price < 0.0) {
                return Err(invalid(format!("the prices in [models.{id:?}] must be zero or more")));
            }
            if prices.iter().any(Option::is_some) && prices[..2].contains(&None) {
                return Err(invalid(format!("[models.{id:?}] needs both `input_price` and `output_price`")));
            }
        }
        Ok(Self { providers, config, routes: Mutex::default() })
    }

    pub fn add_provider(&mut self, name: &str, backend: Backend) {
        let config = self.provider(name).map(|provider| provider.config.clone()).unwrap_or_default();
        self.providers.retain(|(other, _)| other != name);
        self.providers.push((name.to_owned(), Arc::new(Provider::unlisted(backend, config))));
        self.routes.get_mut().clear();
    }

    fn provider(&self, name: &str) -> Option<&Arc<Provider>> {
        self.providers.iter().find(|(other, _)| other == name).map(|(_, provider)| provider)
    }

    fn is_ready(&self, id: &str) -> bool {
        self.provider(split(id).0).is_some_and(|provider| provider.is_ready())
    }

    /// The one route of this process to a model.
    pub fn route(&self, id: &str) -> Arc<Route> {
        let mut routes = self.routes.lock();
        if let Some(route) = routes.get(id) {
            return route.clone();
        }
        let name = split(id).0;
        let unknown = || Arc::new(Provider::without_address(name, ProviderConfig::default()));
        let provider = self.provider(name).cloned().unwrap_or_else(unknown);
        let route = Route::new(id, provider, &self.config.by_id.get(id).cloned().unwrap_or_default());
        routes.entry(id.to_owned()).or_insert(Arc::new(route)).clone()
    }

    fn known_ids(&self) -> impl Iterator<Item = &str> {
        LISTED.iter().map(|listed| listed.id).chain(self.config.by_id.keys().map(String::as_str))
    }

    pub fn has_named_default(&self) -> bool {
        self.config.default.is_some()
    }

    fn default_of_providers(&self) -> Option<String> {
        let mut ready = self.providers.iter().filter(|(_, provider)| provider.is_ready());
        ready.find_map(|(name, provider)| Some(format!("{name}/{}", provider.default_model?)))
    }

    /// Expands an alias, a level and a bare id. `current` is the id of the model that is the default.
    fn resolve(&self, written: &str, current: Option<&str>) -> Option<Candidate> {
        let (name, level) = split_level(written.trim());
        let (name, alias_level) =
            self.config.aliases.get(name).map_or((name, None), |full| split_level(full));
        let id = match name.split_once('/') {
            Some(("", _) | (_, "")) => return None,
            Some(_) => name.to_owned(),
            None if name == DRY_RUN => name.to_owned(),
            None if name.is_empty() => return None,
            None => self.resolve_bare(name, current.map(|id| split(id).0))?,
        };
        Some(Candidate { id, thinking: level.or(alias_level) })
    }

    fn resolve_bare(&self, name: &str, current: Option<&str>) -> Option<String> {
        let matches: BTreeSet<&str> = self.known_ids().filter(|id| split(id).1 == name).collect();
        let only = matches.first().filter(|_| matches.len() == 1);
        // We cannot list the models of a server that is not a vendor's own, so it may have any.
        let in_current = current.filter(|current| {
            matches.iter().any(|id| split(id).0 == *current)
                || self.provider(current).is_some_and(|provider| !provider.is_official)
                    && !only.is_some_and(|id| self.is_ready(id))
        });
        in_current.map(|provider| format!("{provider}/{name}")).or(only.map(|id| (*id).to_owned()))
    }

    pub fn candidates(&self, choice: &ModelChoice, default: Option<&str>) -> Result<Vec<Candidate>> {
        let mut bad = Vec::new();
        let mut resolve = |name: &str, current: Option<&str>| {
            let candidate = self.resolve(name, current);
            bad.extend(candidate.is_none().then(|| format!("{name:?}")));
            candidate
        };
        let configured = self.config.default.as_deref();
        let of_providers = self.default_of_providers();
        let usual = configured.filter(|name| name.contains('/')).or(of_providers.as_deref());
        let current = default.or(configured).or(usual).and_then(|name| resolve(name, usual));
        let current_id = current.as_ref().map(|current| current.id.as_str());

        let level = choice.thinking_level.as_deref().map(str::parse).transpose()?;
        let mut levels = choice.fallback_thinking_levels.iter();
        let mut named: Vec<(&String, Option<Thinking>)> =
            choice.model.iter().map(|name| (name, level)).collect();
        for name in &choice.fallback_models {
            named.push((name, levels.next().map(|own| own.parse()).transpose()?.or(level)));
        }
        let named = named.into_iter().filter_map(|(name, level)| {
            resolve(name, current_id).map(|found| Candidate { thinking: found.thinking.or(level), ..found })
        });
        // The stage's own level beats the one that the run's model came with.
        let last = current.clone().map(|last| Candidate { thinking: level.or(last.thinking), ..last });
        let mut candidates = Vec::new();
        for candidate in named.chain(last) {
            if !candidates.contains(&candidate) {
                candidates.push(candidate);
            }
        }

        if !bad.is_empty() {
            return Err(Error::new(
                Code::UnknownModel,
                format!("unknown or ambiguous model: {}", bad.join(", ")),
            )
            .with_help("write it as `provider/id`; `callboard models` lists the known ones"));
        }
        // A dry run costs nothing, whatever models its stages name.
        if current_id == Some(DRY_RUN) {
            return Ok(current.into_iter().collect());
        }
        if !candidates.iter().any(|candidate| self.is_ready(&candidate.id)) {
            return Err(self.no_model(candidates.first()));
        }
        Ok(candidates)
    }

    fn no_model(&self, wanted: Option<&Candidate>) -> Error {
        if let Some(Candidate { id, .. }) = wanted
            && let Backend::Missing(why) = &self.route(id).provider.backend
        {
            let error = Error::new(Code::NoModel, format!("{id} cannot be used: {why}"));
            return error.with_help(why.help.as_deref().unwrap_or_default());
        }
        Error::new(Code::NoModel, "no model is configured").with_help(
            "set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY; or OPENAI_BASE_URL \
             for a server of your own; or try the workflow for free with `--model dry-run`",
        )
    }

    /// The models of the providers that are set up.
    pub fn models(&self, more: &[String]) -> Vec<ModelInfo> {
        let default = self.candidates(&ModelChoice::default(), None).ok().and_then(|mut all| all.pop());
        let default = default.map(|candidate| candidate.id);
        let aliases = self.config.aliases.keys();
        let aliases: Vec<_> =
            aliases.filter_map(|alias| Some((alias, self.resolve(alias, default.as_deref())?.id))).collect();
        let listed = LISTED.iter().map(|listed| listed.id);
        let ids: BTreeSet<&str> = listed
            .filter(|id| self.provider(split(id).0).is_some_and(|provider| provider.is_official))
            .chain(self.config.by_id.keys().map(String::as_str))
            .chain(aliases.iter().map(|(_, id)| id.as_str()))
            .chain(default.as_deref())
            .chain(more.iter().map(String::as_str))
            .chain([DRY_RUN])
            .collect();
        let describe = |id: &str| {
            let route = self.route(id);
            let mut info = ModelInfo::default();
            info.provider = split(id).0.to_owned();
            info.id = split(id).1.to_owned();
            info.full_id = id.to_owned();
            info.is_default = default.as_deref() == Some(id);
            info.aliases =
                aliases.iter().filter(|(_, to)| to == id).map(|(alias, _)| (*alias).clone()).collect();
            info.available_thinking_levels =
                thinking_levels(split(id).1).iter().map(|level| level.as_str()).collect();
            info.window = route.window();
            info.input_price = route.price.map(|price| price.input);
            info.output_price = route.price.map(|price| price.output);
            info
        };
        ids.into_iter().filter(|id| self.is_ready(id)).map(describe).collect()
    }
}
