//! Working out what a stage may do, and reporting what it did.

use std::sync::Arc;

use callboard_agent::ToolChoice;
use callboard_engine::actions::Action;
use callboard_engine::machine::Input;
use callboard_engine::sandbox::{SandboxMode, StageSetup, ToolOptions, saved_path};
use callboard_engine::{Result, text};
use callboard_sdk::runtime::{permissions, remedy};
use callboard_sdk::{NoTools, Options, Sandbox};
use callboard_workspace::ToolEffect;

use super::StageContext;

const LONGEST_COMMAND: usize = 120;
const LONGEST_PATH: usize = 1000;

impl StageContext {
    /// Decides what the stage may do, and has that saved.
    pub(super) fn set_up(&self) -> Result<Arc<StageSetup>> {
        let (work, cwd, none) = (&self.work, self.scope.cwd(), Sandbox::new());
        let usual = work.usual_mode(self.scope.is_row);
        let option = work.options.sandbox.as_ref().unwrap_or(&none);
        let mut permissions =
            permissions(option, &self.scope.settings().sandbox, self.options.sandbox(), usual);
        if let Some(earlier) = &self.earlier_setup {
            permissions = permissions.within(&earlier.permissions);
        }
        if permissions.mode != SandboxMode::Off {
            self.scope.sandbox().check_folder(&work.cwd)?;
        }
        let outside = work.reads.iter().filter(|path| !path.starts_with(cwd));
        let setup = Arc::new(StageSetup {
            permissions,
            cwd: saved_path(&work.cwd, cwd),
            worktree: work.worktree.as_ref().map(|root| saved_path(root, cwd)),
            has_temporary_worktree: work.has_temporary_worktree(),
            reads: outside.map(|path| saved_path(path, cwd)).collect(),
            tools: Some(tool_options(&work.options))
                .filter(|own| *own != ToolOptions::default())
                .map(Box::new),
        });
        // Saved for a chat, which may be in a program that has no workflow files.
        let imports = self.scope.sandbox().with_code_files(&work.imports);
        self.tell(Input::SetUp(self.attempt, setup.clone(), imports));
        Ok(setup)
    }

    /// Confines the stage's tools, once it is in its worktree.
    pub(super) fn confine(&mut self, setup: &StageSetup) {
        let (work, sandbox) = (&self.work, self.scope.sandbox());
        self.policy = sandbox.policy(setup, work.folder(), &work.reads, work.imports.iter());
        self.is_read_only = setup.permissions.mode == SandboxMode::ReadOnly;
    }

    /// Has what its tools did saved.
    pub(super) fn record(&self, effects: Vec<ToolEffect>) {
        let actions: Vec<_> = effects.into_iter().filter_map(|effect| self.action(effect)).collect();
        if !actions.is_empty() {
            self.tell(Input::Acted(self.attempt.node, actions));
        }
    }

    fn action(&self, effect: ToolEffect) -> Option<Action> {
        let fit = |text: &str, limit| text::summarize(&self.scope.services.agent.mask(text), limit);
        Some(match effect {
            ToolEffect::Changed(path) if path.starts_with(self.scope.dir()) => return None,
            ToolEffect::Changed(path) => {
                Action::Changed(fit(&saved_path(&path, self.scope.cwd()).to_string_lossy(), LONGEST_PATH))
            }
            ToolEffect::Ran(command) => Action::Ran(fit(command.trim(), LONGEST_COMMAND)),
            ToolEffect::Fetched(host) => Action::Fetched(fit(&host, LONGEST_PATH)),
            ToolEffect::Refused(refusal) => {
                let option = self.work.options.sandbox.clone().unwrap_or_default();
                let setting = fit(&remedy(&option, refusal.setting.as_deref()), LONGEST_PATH);
                Action::Refused { action: fit(&refusal.action, LONGEST_PATH), setting }
            }
        })
    }
}

/// A chat has none of the workflow's own tools, and must not get a built-in that one of those replaced.
fn tool_options(options: &Options) -> ToolOptions {
    let (mcp, custom) = (options.mcp.clone().unwrap_or_default(), options.custom_tools.iter().flatten());
    let excluded = options.excluded_tools.iter().flatten().cloned();
    ToolOptions {
        only: options.tools.clone(),
        excluded: excluded.chain(custom.map(|tool| tool.spec().name.clone())).collect(),
        has_no_builtins: options.no_tools == Some(NoTools::Builtin),
        has_none: options.no_tools == Some(NoTools::All),
        mcp_allow: mcp.allow,
        mcp_deny: mcp.deny,
    }
}

/// The tools that a chat gets with a stage that had these options.
pub(super) fn chat_tools(options: ToolOptions) -> ToolChoice {
    let no_builtins = options.has_no_builtins.then_some(NoTools::Builtin);
    ToolChoice {
        tools: options.only,
        excluded: options.excluded,
        no_tools: options.has_none.then_some(NoTools::All).or(no_builtins),
        mcp_allow: options.mcp_allow,
        mcp_deny: options.mcp_deny,
        only: None,
    }
}
