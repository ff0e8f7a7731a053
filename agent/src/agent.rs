//! The one door to models and tools.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use callboard_engine::Result;
use callboard_engine::mask::Mask;
use callboard_engine::message::{Message, Part, Reply, Usage};
use callboard_sdk::runtime::{Candidate, ModelChoice};
use callboard_sdk::{AgentTool, ModelInfo};
use futures::future::join_all;

use crate::acp::{Acp, AcpAgent};
use crate::catalog::ModelCatalog;
use crate::mcp::McpServer;
use crate::model::{ActivityCallback, split};
use crate::program::Program;
use crate::provider::{self, Backend};
use crate::route::{IfDown, PROBE, without_text};
use crate::secrets::{SecretReader, Secrets};
use crate::toolbox::ToolOrigin;
use crate::tools::{Builtins, Web};
use crate::{
    Adapter, AgentConfig, BuildRequest, Compacted, Model, ModelActivity, ModelError, ModelErrorKind, Opening,
    Request, Session, TokenBounds, ToolChoice, compact,
};

/// The models and tools of a process. Making one opens no connection and starts no process.
pub struct Agent {
    catalog: ModelCatalog,
    secrets: Arc<Secrets>,
    web: Arc<Web>,
    mcp: Vec<Arc<McpServer>>,
    acp_ids: Vec<String>,
    builtins: OnceLock<Builtins>,
}

impl Agent {
    /// `env` is the process's whole environment. It beats `config`, and tools inherit it without its secrets.
    pub fn new(mut config: AgentConfig, env: &HashMap<String, String>) -> Result<Self> {
        let mut env = SecretReader::new(env);
        if let Some(model) = env.plain("CALLBOARD_MODEL") {
            config.models.default = Some(model.to_owned());
        }
        let mut catalog = ModelCatalog::new(provider::set_up(config.providers, &mut env)?, config.models)?;
        let web = Arc::new(Web::new(config.web, &mut env)?);
        let mcp = config.mcp.into_iter().map(|(name, server)| McpServer::new(name, server, &mut env));
        let mcp = mcp.collect::<Result<_>>()?;
        let acp_ids = config.acp.keys().map(|name| format!("acp/{name}")).collect();
        let mut agents = BTreeMap::new();
        for (name, agent) in config.acp {
            let program = Program { command: agent.command, args: agent.args, env: env.expand(&agent.env) };
            agents.insert(name, AcpAgent { program, stall_timeout: agent.stall_timeout });
        }
        let secrets = Arc::new(env.finish(&config.private));
        if !agents.is_empty() {
            catalog.add_provider("acp", Backend::Adapter(Arc::new(Acp { agents, secrets: secrets.clone() })));
        }
        Ok(Self { catalog, secrets, web, mcp, acp_ids, builtins: OnceLock::new() })
    }

    /// Serves the models `name/…` with a provider of your own.
    #[must_use]
    pub fn with_provider(mut self, name: &str, model: Arc<dyn Model>) -> Self {
        self.catalog.add_provider(name, Backend::Custom(model));
        self
    }

    /// Serves the models `name/…` with an agent runtime of your own.
    #[must_use]
    pub fn with_adapter(mut self, name: &str, adapter: Arc<dyn Adapter>) -> Self {
        self.catalog.add_provider(name, Backend::Adapter(adapter));
        self
    }

    /// The models to try for a stage, in order, of which at least one is set up. `default` is the run's model.
    pub fn candidates(&self, choice: &ModelChoice, default: Option<&str>) -> Result<Vec<Candidate>> {
        self.catalog.candidates(choice, default)
    }

    /// Whether config names the default model. If not, it is that of the first provider that is set up.
    pub fn has_named_default(&self) -> bool {
        self.catalog.has_named_default()
    }

    /// Gets one whole reply, through rate limits and passing faults. Dropping the future cancels it.
    pub async fn ask(
        &self,
        candidate: &Candidate,
        request: Request<'_>,
        watch: &(dyn Fn(ModelActivity) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        self.ask_route(candidate, request, IfDown::Retry, watch).await
    }

    /// [`ask`](Self::ask), for a caller that has another model to turn to. If calls have lately given up on
    /// this one, it gets their error at once, or now and then makes a single try.
    pub async fn ask_unless_down(
        &self,
        candidate: &Candidate,
        request: Request<'_>,
        watch: &(dyn Fn(ModelActivity) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        self.ask_route(candidate, request, IfDown::Pass, watch).await
    }

    async fn ask_route(
        &self,
        candidate: &Candidate,
        request: Request<'_>,
        if_down: IfDown,
        watch: ActivityCallback<'_>,
    ) -> Result<Reply, ModelError> {
        let reply = self.catalog.route(&candidate.id).ask(candidate.thinking, request, if_down, watch).await;
        reply.map_err(|error| error.naming(&candidate.id, &self.secrets))
    }

    /// Whether to [`compact`](Self::compact) this conversation before asking. Never twice in a row.
    pub fn should_compact(&self, candidate: &Candidate, request: &Request<'_>) -> bool {
        self.catalog.route(&candidate.id).room().is_some_and(|room| compact::is_due(request, room))
    }

    /// Has the model summarise a conversation in which every tool call has its result. The task, the latest user
    /// messages and `<keepContext>` spans are kept. `None` if there is no reply to summarise, as is the case
    /// straight after a compaction. A summary that stays empty or cut off is an error.
    /// `overflowed` says that the model has just refused it.
    pub async fn compact(
        &self,
        candidate: &Candidate,
        request: Request<'_>,
        overflowed: bool,
        watch: &(dyn Fn(ModelActivity) + Send + Sync),
    ) -> Result<Option<Compacted>, ModelError> {
        let route = self.catalog.route(&candidate.id);
        let compacted = Box::pin(compact::compact(&route, request, overflowed, watch)).await;
        compacted.map_err(|error| error.naming(&candidate.id, &self.secrets))
    }

    /// Opens a conversation if the candidate is another agent, such as `acp/claude`. The stage then uses
    /// [`Session::ask`] in place of [`ask`](Self::ask). `token` is the one that it last saved, if any.
    pub async fn session(
        &self,
        candidate: &Candidate,
        cwd: &Path,
        token: Option<&str>,
    ) -> Result<Option<Session>, ModelError> {
        let route = self.catalog.route(&candidate.id);
        let Backend::Adapter(adapter) = &route.provider.backend else { return Ok(None) };
        let opening = Opening { agent: split(&candidate.id).1, cwd, token };
        let session = Session::open(adapter.as_ref(), &candidate.id, opening, self.secrets.clone()).await;
        session.map(Some).map_err(|error| error.naming(&candidate.id, &self.secrets))
    }

    /// The error of another agent's turn, as that prompt's own if the agent answers a tiny one in a new session.
    pub async fn diagnose(
        &self,
        candidate: &Candidate,
        cwd: &Path,
        error: ModelError,
        watch: &(dyn Fn(ModelActivity) + Send + Sync),
    ) -> ModelError {
        let messages = [Message::User(Part::only_text(PROBE))];
        if error.kind == ModelErrorKind::Unavailable
            && let Ok(Some(mut session)) = self.session(candidate, cwd, None).await
            && let Ok(reply) = session.ask(Request::new("", "", &messages), &without_text(watch)).await
        {
            watch(ModelActivity::Wasted(reply.usage));
            return error.for_this_request_only();
        }
        error
    }

    /// A stage's tools, and a warning for each that it names in vain. A custom tool replaces one of its name.
    pub async fn toolbox(
        &self,
        choice: &ToolChoice,
        custom: Vec<Arc<dyn AgentTool>>,
    ) -> (Vec<Arc<dyn AgentTool>>, Vec<String>) {
        let is_unknown = |name: &&String| !self.mcp.iter().any(|server| server.name == **name);
        let unknown = choice.mcp_allow.iter().flatten().chain(&choice.mcp_deny).filter(is_unknown);
        let mut warnings: Vec<String> =
            unknown.map(|name| format!("no MCP server {name:?} is set up")).collect();
        let servers = self.mcp.iter().filter(|server| choice.may_use(server));
        let mut added = Vec::new();
        for listed in join_all(servers.map(|server| server.tools(&self.secrets))).await {
            match listed {
                Ok(tools) => added.extend(tools),
                Err(warning) => warnings.push(warning),
            }
        }
        added.extend(custom);
        let builtins = self.builtins.get_or_init(|| Builtins::new(&self.secrets, &self.web));
        let builtins =
            builtins.offer(!choice.forbids("fetch_content")).map(|tool| (tool, ToolOrigin::Builtin));
        let tools = choice.select(builtins.chain(added.iter().map(|tool| (tool, ToolOrigin::Added))));
        warnings.extend(choice.missing(&tools));
        (tools, warnings)
    }

    /// The credentials of this process.
    pub fn secrets(&self) -> &Mask {
        &self.secrets.mask
    }

    /// Hides them in a text.
    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask(text.to_owned())
    }

    /// A model's window in tokens, from config, the price table or an overflow that it reported.
    pub fn window(&self, candidate: &Candidate) -> Option<u64> {
        self.catalog.route(&candidate.id).window()
    }

    /// [`window`](Self::window), after asking a server that tells it.
    pub async fn find_window(&self, candidate: &Candidate) -> Option<u64> {
        let route = self.catalog.route(&candidate.id);
        route.find_window().await;
        route.window()
    }

    /// Whether every reply of this model comes with its cost.
    pub fn is_priced(&self, candidate: &Candidate) -> bool {
        self.catalog.route(&candidate.id).price.is_some()
    }

    /// What this usage costs at the model's prices, in billionths of a US dollar.
    pub fn cost(&self, candidate: &Candidate, usage: &Usage) -> Option<u64> {
        self.catalog.route(&candidate.id).price.map(|price| price.of(usage, 0))
    }

    /// The same if all of the input is charged at its dearest, as when it is written to the cache.
    pub fn highest_cost(&self, candidate: &Candidate, usage: &Usage) -> Option<u64> {
        let price = self.catalog.route(&candidate.id).price?;
        Some(price.of(usage, 0).max(price.of(usage, usage.input_tokens)))
    }

    /// How many tokens this request can take.
    pub fn token_bounds(&self, candidate: &Candidate, request: &Request<'_>) -> TokenBounds {
        self.catalog.route(&candidate.id).token_bounds(candidate.thinking, request)
    }

    /// The known models of the providers that are set up.
    pub fn models(&self) -> Vec<ModelInfo> {
        self.catalog.models(&self.acp_ids)
    }
}
