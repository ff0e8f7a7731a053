//! JavaScript's option objects as Rust's options.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::prompt::{MaxOutput, Previous};
use callboard_engine::sandbox::SandboxMode;
use callboard_engine::{Code, Result};
use callboard_sdk::{Ctx, McpServers, NoTools, Options, OutputMode, Sandbox, Task};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::content::{Block, into_parts};
use crate::custom_tool::ToolDefinition;
use crate::errors::type_error;
use crate::host::Host;
use crate::shortcuts;
use crate::typebox::modernize;

/// Options that get no warning when they are left over: they are read elsewhere, or are Atomic's and need no action.
const NOT_WARNED_OF: [&str; 6] =
    ["group", "source", "streamingBehavior", "expandPromptTemplates", "literal", "preflightResult"];

/// What JavaScript makes of a result, or of a call that was not awaited, inside a template.
const STRINGIFIED_OBJECTS: [&str; 2] = ["[object Object]", "[object Promise]"];

/// An option object, from which the options that are known are taken one by one.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct Fields(Option<Map<String, Value>>);

/// What `previous` and `sources` take.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, a result or a list of them")]
pub(crate) enum EarlierResults {
    Many(Vec<Option<EarlierResults>>),
    Text(String),
    Result { name: Option<String>, text: String },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected \"provider/id\" or {provider, id}")]
pub(crate) enum ModelOption {
    Named(String),
    Described { provider: String, id: String },
}

#[derive(Deserialize)]
struct OutputLimits {
    bytes: Option<usize>,
    lines: Option<usize>,
}

#[derive(Deserialize)]
struct Servers {
    allow: Option<Vec<String>>,
    deny: Option<Vec<String>>,
}

impl Fields {
    pub fn take_any(&mut self, key: &str) -> Option<Value> {
        self.0.as_mut()?.swap_remove(key)
    }

    /// The option `key`, unless it is absent or null.
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        serde_json::from_value(self.take_any(key).unwrap_or_default())
            .map_err(|error| type_error(format!("the option {key} is not valid: {error}")))
    }

    /// The same for an option that `false` turns off, which gives an empty `T`.
    fn take_or_off<T: DeserializeOwned + Default>(&mut self, key: &str) -> Result<Option<T>> {
        if self.get(key).is_some_and(|value| value == false) {
            return Ok(self.take_any(key).map(|_| T::default()));
        }
        self.take(key)
    }

    /// What the word in the option `key` stands for.
    pub fn choose<T>(&mut self, key: &str, choices: [(&str, T); 2]) -> Result<Option<T>> {
        let Some(word) = self.take::<String>(key)? else { return Ok(None) };
        let [first, second] = [choices[0].0, choices[1].0];
        let chosen = choices.into_iter().find(|(name, _)| *name == word).map(|(_, choice)| Some(choice));
        chosen.ok_or_else(|| {
            type_error(format!("the option {key} must be {first:?} or {second:?}, not {word:?}"))
        })
    }

    pub fn warn_of_the_rest(self, ctx: &Ctx) {
        for key in self.0.iter().flat_map(Map::keys).filter(|key| !NOT_WARNED_OF.contains(&key.as_str())) {
            ctx.warn(Code::UnknownOption, format!("the option {key:?} is not known, and is ignored"));
        }
    }

    /// Gives a step this prompt, unless it has its own.
    pub fn prompt_or(&mut self, prompt: &str) {
        if ["prompt", "task"].iter().all(|key| self.get(key).is_none_or(Value::is_null)) {
            self.0.get_or_insert_default().insert("prompt".into(), prompt.into());
        }
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.0.as_ref()?.get(key)
    }
}

/// Reads the options of one run's calls. Their custom tools are functions of that run in its host.
pub(crate) struct OptionReader {
    pub ctx: Ctx,
    pub host: Arc<Host>,
    pub run: u32,
}

impl OptionReader {
    /// A task, or a step of a group whose options are `shared`.
    pub fn task(&self, name: String, mut fields: Fields, shared: &Fields) -> Result<Task> {
        // Rust's `Options` has no field for these, so a group would not pass them on. Copy them to each step.
        for key in ["context", "forkFromSessionFile", "expandPromptTemplates", "literal"] {
            if let Some(value) = shared.get(key) {
                fields.0.get_or_insert_default().entry(key).or_insert_with(|| value.clone());
            }
        }
        let prompt = fields.take::<String>("prompt")?.or(fields.take("task")?);
        let is_in_prompt = |text: &&str| prompt.as_ref().is_some_and(|prompt| prompt.contains(text));
        if let Some(mistake) = STRINGIFIED_OBJECTS.into_iter().find(is_in_prompt) {
            let message = format!("a prompt has {mistake} in it; put in a result's `.text`, after `await`");
            self.ctx.warn(Code::ObjectInPrompt, message);
        }
        let is_literal = fields.take("literal")? == Some(true);
        let mut task = match prompt {
            Some(prompt) if is_literal => Task::literal(name, prompt),
            Some(prompt) => Task::new(name, self.expand(prompt, &fields)?),
            None => Task::named(name),
        };
        if let Some(earlier) = fields.take::<EarlierResults>("previous")? {
            task = task.previous(earlier.into_list());
        }
        Ok(task.options(self.options(fields)?))
    }

    /// `prompt`, or the skill or template that it names, unless `fields` forbid that.
    pub fn expand(&self, prompt: String, fields: &Fields) -> Result<String> {
        let is = |key, value: bool| fields.get(key).is_some_and(|given| given == value);
        if is("expandPromptTemplates", false) || is("literal", true) {
            return Ok(prompt);
        }
        shortcuts::expand(prompt, self.ctx.cwd())
    }

    /// The options of a stage. Call it last, as it warns of whatever is left.
    pub fn options(&self, mut fields: Fields) -> Result<Options> {
        let mut options = Options::new();
        options.model = fields.take::<ModelOption>("model")?.map(String::from);
        options.fallback_models = fields
            .take::<Vec<ModelOption>>("fallbackModels")?
            .map(|models| models.into_iter().map(String::from).collect());
        options.thinking_level = fields.take("thinkingLevel")?;
        options.fallback_thinking_levels = fields.take("fallbackThinkingLevels")?;
        options.max_tokens = fields.take("maxTokens")?;
        options.tools = fields.take("tools")?;
        options.excluded_tools = fields.take("excludedTools")?;
        options.no_tools =
            fields.choose("noTools", [("all", NoTools::All), ("builtin", NoTools::Builtin)])?;
        let adapt = |tools: Vec<ToolDefinition>| -> Result<Vec<_>> {
            tools.into_iter().map(|tool| tool.into_tool(self.host.clone(), self.run)).collect()
        };
        options.custom_tools = fields.take("customTools")?.map(adapt).transpose()?;
        options.mcp = fields.take::<Servers>("mcp")?.map(McpServers::from);
        options.sandbox = match fields.get("sandbox") {
            Some(Value::String(_)) => fields.take::<SandboxMode>("sandbox")?.map(Sandbox::from),
            Some(Value::Array(_)) => {
                return Err(type_error("the option sandbox is a mode or an object".into()));
            }
            _ => fields.take("sandbox")?,
        };
        options.schema = fields.take("schema")?.map(|schema| Arc::new(modernize(schema)));
        let forks = fields.choose("context", [("fresh", false), ("fork", true)])? == Some(true);
        options.fork_from = fields.take::<PathBuf>("forkFromSessionFile")?.filter(|_| forks);
        options.cwd = fields.take("cwd")?;
        options.git_worktree_dir = fields.take("gitWorktreeDir")?;
        options.worktree = fields.take("worktree")?;
        options.base_branch = fields.take("baseBranch")?;
        options.artifacts = fields.take("artifacts")?;
        options.session_dir = fields.take("sessionDir")?;
        options.reads = fields.take_or_off("reads")?;
        options.images = fields.take::<Vec<Block>>("images")?.map(into_parts);
        options.output = fields.take_or_off("output")?;
        let modes = [("inline", OutputMode::Inline), ("file-only", OutputMode::FileOnly)];
        options.output_mode = fields.choose("outputMode", modes)?;
        options.max_output = fields.take::<OutputLimits>("maxOutput")?.map(MaxOutput::from);
        fields.warn_of_the_rest(&self.ctx);
        Ok(options)
    }
}

impl EarlierResults {
    pub fn into_list(self) -> Vec<Previous> {
        match self {
            Self::Many(items) => items.into_iter().flatten().flat_map(Self::into_list).collect(),
            Self::Result { name: Some(name), text } => vec![Previous::named(name, text)],
            Self::Text(text) | Self::Result { text, .. } => vec![text.into()],
        }
    }
}

impl From<ModelOption> for String {
    fn from(model: ModelOption) -> Self {
        match model {
            ModelOption::Named(name) => name,
            ModelOption::Described { provider, id } => format!("{provider}/{id}"),
        }
    }
}

impl From<OutputLimits> for MaxOutput {
    fn from(OutputLimits { bytes, lines }: OutputLimits) -> Self {
        let usual = Self::default();
        Self::new(bytes.unwrap_or(usual.bytes), lines.unwrap_or(usual.lines))
    }
}

impl From<Servers> for McpServers {
    fn from(Servers { allow, deny }: Servers) -> Self {
        let mut servers = Self::default();
        (servers.allow, servers.deny) = (allow, deny.unwrap_or_default());
        servers
    }
}
