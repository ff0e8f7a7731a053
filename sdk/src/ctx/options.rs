//! How a stage is set up, and the setters that every kind of stage call shares.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::message::Part;
use callboard_engine::prompt::MaxOutput;
use serde_json::Value;

use crate::Sandbox;
use crate::agent_tool::{AgentTool, NoTools};

/// Declares [`Options`] so that no field can be left out of the merge.
macro_rules! options {
    ($($(#[$doc:meta])* $field:ident: $kind:ty,)*) => {
        /// How a stage is set up. What is unset falls back to the options of its chain or parallel
        /// call, and then to the run's.
        #[derive(Clone, Default)]
        #[must_use]
        #[non_exhaustive]
        pub struct Options {
            $($(#[$doc])* pub $field: Option<$kind>,)*
        }

        impl Options {
            fn or_each(self, shared: &Self) -> Self {
                Self { $($field: self.$field.or_else(|| shared.$field.clone()),)* }
            }
        }
    };
}

options! {
    /// `provider/id`, an alias or a bare id, with an optional `:high` or other thinking level.
    model: String,
    /// What to try, in order, when the model is not available.
    fallback_models: Vec<String>,
    /// The thinking level of models that name none.
    thinking_level: String,
    /// The same for each fallback model, by position.
    fallback_thinking_levels: Vec<String>,
    /// The most tokens in one reply. A reply that reaches it fails the stage.
    max_tokens: u32,
    /// The only tools that the model gets.
    tools: Vec<String>,
    /// Tools that it does not get.
    excluded_tools: Vec<String>,
    /// A kind of tool that it does not get, unless `tools` is set.
    no_tools: NoTools,
    /// Tools of the workflow's own.
    custom_tools: Vec<Arc<dyn AgentTool>>,
    /// The MCP servers whose tools it gets.
    mcp: McpServers,
    /// What its tools may do.
    sandbox: Sandbox,
    /// The JSON Schema that the answer has to meet.
    schema: Arc<Value>,
    /// The `session_file` of an earlier result, whose conversation this stage starts with a copy of.
    fork_from: PathBuf,
    /// Where its tools work. A relative path starts at the run's folder.
    cwd: PathBuf,
    /// A git worktree to work in, which is made on first use and kept. A relative path starts at the
    /// checkout's top folder, and has to lead out of it.
    git_worktree_dir: PathBuf,
    /// Whether it works in a git worktree of its own, which is removed when it settles.
    worktree: bool,
    /// The branch, tag or commit that a new worktree starts from.
    base_branch: String,
    /// Whether the changes in a temporary worktree are saved as a patch, as they are by default.
    artifacts: bool,
    /// The folder for its transcript file, in place of the run's.
    session_dir: PathBuf,
    /// Files that the prompt tells the model to read.
    reads: Vec<PathBuf>,
    /// Pictures that go with the prompt.
    images: Vec<Part>,
    /// The file that the whole answer is saved in. An empty path means none.
    output: PathBuf,
    /// What the workflow is handed of an answer that is saved in a file.
    output_mode: OutputMode,
    /// How much of the answer the workflow is handed.
    max_output: MaxOutput,
}

/// What a workflow is handed of an answer that is saved in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputMode {
    /// The answer, and a line that names the file.
    #[default]
    Inline,
    /// Only that line.
    FileOnly,
}

/// Which MCP servers a stage may use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct McpServers {
    /// Only these, if set.
    pub allow: Option<Vec<String>>,
    /// Never these.
    pub deny: Vec<String>,
}

/// The setters of a type that holds [`Options`]. The argument says where it holds them.
macro_rules! option_setters {
    (|$holder:ident| $options:expr) => {
        /// Sets every option that `options` has.
        pub fn options(self, options: $crate::Options) -> Self {
            self.change(|own| *own = options.or(own))
        }

        /// Uses this model: `provider/id`, an alias or a bare id, with an optional thinking level such as `:high`.
        pub fn model(self, model: impl Into<String>) -> Self {
            self.change(|own| own.model = Some(model.into()))
        }

        /// Tries these models, in order, when the first is not available.
        pub fn fallback_models(self, models: impl IntoIterator<Item: Into<String>>) -> Self {
            self.change(|own| own.fallback_models = Some(models.into_iter().map(Into::into).collect()))
        }

        /// Gives the model only these tools.
        pub fn tools(self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
            self.change(|own| own.tools = Some(tools.into_iter().map(Into::into).collect()))
        }

        /// Keeps these tools from the model.
        pub fn excluded_tools(self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
            self.change(|own| own.excluded_tools = Some(tools.into_iter().map(Into::into).collect()))
        }

        /// Gives the model no tools.
        pub fn no_tools(self) -> Self {
            self.change(|own| own.no_tools = Some($crate::NoTools::All))
        }

        /// Gives the model a tool of the workflow's own.
        pub fn custom_tool(self, tool: impl $crate::AgentTool + 'static) -> Self {
            self.change(|own| own.custom_tools.get_or_insert_default().push(std::sync::Arc::new(tool)))
        }

        /// Sets what its tools may do: a [`SandboxMode`](crate::SandboxMode), or a whole [`Sandbox`](crate::Sandbox).
        pub fn sandbox(self, sandbox: impl Into<$crate::Sandbox>) -> Self {
            self.change(|own| own.sandbox = Some(sandbox.into()))
        }

        /// Requires an answer that meets this JSON Schema.
        pub fn schema(self, schema: serde_json::Value) -> Self {
            self.change(|own| own.schema = Some(schema.into()))
        }

        /// Requires an answer that [`TaskResult::parse`](crate::TaskResult::parse) can read as a `T`.
        pub fn structured<T: schemars::JsonSchema>(self) -> Self {
            self.schema($crate::ctx::workflow::schema_of::<T>($crate::ctx::workflow::settings()))
        }

        /// Starts with a copy of the conversation that gave `earlier`.
        pub fn fork_from(self, earlier: &$crate::TaskResult) -> Self {
            self.change(|own| own.fork_from = Some(earlier.session_file.clone()))
        }

        /// Works in this folder.
        pub fn cwd(self, cwd: impl Into<std::path::PathBuf>) -> Self {
            self.change(|own| own.cwd = Some(cwd.into()))
        }

        /// Works in this git worktree, which is made on first use and kept. A relative path starts at
        /// the checkout's top folder, and has to lead out of it.
        pub fn git_worktree_dir(self, dir: impl Into<std::path::PathBuf>) -> Self {
            self.change(|own| own.git_worktree_dir = Some(dir.into()))
        }

        /// Works in a git worktree of its own, which is removed when the stage settles. What it changed
        /// is saved as a patch, which [`TaskResult::artifacts`](crate::TaskResult::artifacts) describes.
        pub fn worktree(self) -> Self {
            self.change(|own| own.worktree = Some(true))
        }

        /// Starts a new worktree from this branch, tag or commit.
        pub fn base_branch(self, base: impl Into<String>) -> Self {
            self.change(|own| own.base_branch = Some(base.into()))
        }

        /// With `false`, saves no patch of a temporary worktree's changes.
        pub fn artifacts(self, artifacts: bool) -> Self {
            self.change(|own| own.artifacts = Some(artifacts))
        }

        /// Writes the transcript file in this folder, in place of the run's.
        pub fn session_dir(self, dir: impl Into<std::path::PathBuf>) -> Self {
            self.change(|own| own.session_dir = Some(dir.into()))
        }

        /// Tells the model to read these files.
        pub fn reads(self, paths: impl IntoIterator<Item: Into<std::path::PathBuf>>) -> Self {
            self.change(|own| own.reads = Some(paths.into_iter().map(Into::into).collect()))
        }

        /// Saves the whole answer in this file.
        pub fn output(self, path: impl Into<std::path::PathBuf>) -> Self {
            self.change(|own| own.output = Some(path.into()))
        }

        /// Saves the whole answer in this file, and hands the workflow only a line that names it.
        pub fn output_only(self, path: impl Into<std::path::PathBuf>) -> Self {
            self.output(path).change(|own| own.output_mode = Some($crate::OutputMode::FileOnly))
        }

        /// Hands the workflow at most this much of the answer.
        pub fn max_output(self, max: $crate::MaxOutput) -> Self {
            self.change(|own| own.max_output = Some(max))
        }

        fn change(mut self, change: impl FnOnce(&mut $crate::Options)) -> Self {
            let $holder = &mut self;
            change($options);
            self
        }
    };
}

impl Options {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// These options, with `shared`'s where they have none. That goes for each key of the sandbox, so that
    /// a step which only asks for the network keeps its group's mode.
    pub(crate) fn or(mut self, shared: &Self) -> Self {
        if let Some(shared) = &shared.sandbox {
            self.sandbox = self.sandbox.map(|own| own.or(shared));
        }
        self.or_each(shared)
    }

    option_setters!(|options| options);
}
