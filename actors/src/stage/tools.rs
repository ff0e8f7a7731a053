//! The tools that a stage's model may call, and running each call as an actor.

use std::collections::HashSet;
use std::sync::Arc;

use callboard_agent::ToolChoice;
use callboard_engine::conversation::{self, Entry};
use callboard_engine::machine::StageReport;
use callboard_engine::mailbox::Boundary;
use callboard_engine::mask::MARK;
use callboard_engine::message::ToolCall;
use callboard_engine::{Code, Result, limits};
use callboard_sdk::runtime::{Recorded, Runtime, SandboxedInput, contain};
use callboard_sdk::{AgentTool, ProcessGroup, ToolInput, ToolOutput, ToolSpec};
use futures::StreamExt;
use ractor::ActorCell;
use tokio::sync::{SemaphorePermit, oneshot};

use super::structured::StructuredOutput;
use super::{AskUser, Halt, StageContext, StageSession, Subagent};
use crate::job;
use crate::scope::RunScope;

/// How many calls of one reply run at once, if they only look or may overlap.
const SIDE_BY_SIDE: usize = 16;

pub(super) struct Toolbox {
    tools: Vec<Arc<dyn AgentTool>>,
    specs: Vec<ToolSpec>,
    warnings: Vec<String>,
}

impl Toolbox {
    pub async fn assemble(context: &StageContext) -> Result<Self> {
        let options = &context.work.options;
        let mcp = options.mcp.clone().unwrap_or_default();
        let choice = ToolChoice {
            tools: options.tools.clone(),
            excluded: options.excluded_tools.clone().unwrap_or_default(),
            no_tools: options.no_tools,
            mcp_allow: mcp.allow,
            mcp_deny: mcp.deny,
            only: context.options.tools.clone(),
        };
        let has_builtins = options.no_tools.is_none() || options.tools.is_some();
        let may_ask = has_builtins && !context.scope.headless;
        let own = has_builtins.then(Subagent::tool).into_iter().chain(may_ask.then(AskUser::tool));
        let custom = options.custom_tools.iter().flatten().cloned();
        let custom = own.chain(custom).collect();
        let (mut tools, warnings) = context.scope.services.agent.toolbox(&choice, custom).await;
        warnings.iter().for_each(|warning| context.warn(Code::ToolUnavailable, warning));
        if let Some(schema) = &options.schema {
            tools.push(Arc::new(StructuredOutput::new(schema)?));
        }
        Ok(Self { warnings, ..Self::of(tools, &context.scope) })
    }

    pub fn of(tools: Vec<Arc<dyn AgentTool>>, scope: &RunScope) -> Self {
        let specs = tools.iter().map(|tool| scope.secrets().masked(tool.spec().clone())).collect();
        Self { specs, tools, warnings: Vec::new() }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// The model has had to go without the tools that are not available.
    pub fn flag_missing(&self, context: &StageContext) {
        self.warnings.iter().for_each(|warning| context.flag(Code::ToolUnavailable, warning));
    }

    /// Only what the model was offered can run, whatever it asks for.
    fn find(&self, call: &ToolCall) -> Option<&Arc<dyn AgentTool>> {
        self.tools.iter().find(|tool| tool.spec().name == call.name)
    }

    /// A model that copies what it has read copies the masking too.
    fn passes_mark(&self, call: &ToolCall) -> bool {
        call.arguments.contains(MARK) && self.find(call).is_some_and(|tool| tool.changes_things())
    }

    /// How many of the first `calls` change things and may overlap. A start is saved by its call's id, so
    /// those have to differ.
    fn overlapping(&self, calls: &[ToolCall]) -> usize {
        let mut ids = HashSet::new();
        let may_overlap =
            |call: &ToolCall| self.find(call).is_some_and(|tool| tool.changes_things() && tool.may_overlap());
        calls.iter().take(SIDE_BY_SIDE).take_while(|call| may_overlap(call) && ids.insert(&call.id)).count()
    }

    /// Runs the first of `calls` if it changes things, with any that may overlap it, and otherwise all that
    /// come before such a one.
    pub async fn run(
        &self,
        session: &mut StageSession,
        me: &ActorCell,
        mut calls: Vec<ToolCall>,
    ) -> Result<(), Halt> {
        let first = self.find(&calls[0]);
        if AskUser::intercept(session, &calls[0], first).await?
            || Subagent::intercept(session, &calls, first).await?
        {
            return Ok(());
        }
        let scope = session.context.scope.clone();
        let turn = if calls[0].name == "bash" { wait_to_start(session, &scope).await? } else { None };
        match calls.iter().position(|call| self.find(call).is_some_and(|tool| tool.changes_things())) {
            Some(0) => {
                calls.truncate(self.overlapping(&calls).max(1));
                calls.iter().for_each(|call| session.add(Entry::ToolStarted { call_id: call.id.clone() }));
            }
            Some(first) => calls.truncate(first),
            None => {}
        }
        session.report(StageReport::At(Boundary::AmongTools)).await?;
        drop(turn);
        calls.iter().for_each(|call| session.context.check_inputs_of(call));
        let (work, mut left) = (session.context.work.clone(), calls.len());
        let policy = session.context.policy.clone();
        if policy.is_some() {
            // A confined tool could not make it. If nothing can, the stage does without.
            let _ = scope.create_dir();
        }
        let (stage, tracer, cwd, policy) = (session.context.attempt.node, scope.tracer(), &work.cwd, &policy);
        let start = move |call: ToolCall| async move {
            let span = tracer.tool_call(stage, &call.name, &call.id);
            let input = ToolInput::new(&call.id, &call.arguments, cwd).confined(policy.clone());
            let mut output = self.start(me, &call, input).await;
            span.end(output.is_error.then_some(Code::ToolFailed.as_ref()));
            let passes_mark = !output.is_error && self.passes_mark(&call);
            (
                std::mem::take(output.effects_mut()),
                passes_mark,
                output.into_result(call.id.clone(), call.name.clone()),
                call,
            )
        };
        let mut results = futures::stream::iter(calls).map(start).buffered(SIDE_BY_SIDE);
        while let Some((effects, passes_mark, result, call)) = results.next().await {
            session.context.record(effects);
            session.context.check_missing_inputs(&call, &result.content);
            if passes_mark && !scope.secrets().is_empty() {
                let message = format!(
                    "the tool {:?} was given {MARK}, and may have written that in a credential's place",
                    result.name
                );
                session.context.flag(Code::SecretMasked, &message);
            }
            session.add(Entry::ToolResult(result));
            left -= 1;
            // The last result is saved with whatever comes next.
            if left > 0 {
                session.report(StageReport::At(Boundary::AmongTools)).await?;
            }
        }
        Ok(())
    }

    async fn start(&self, stage: &ActorCell, call: &ToolCall, input: ToolInput) -> ToolOutput {
        let Some(tool) = self.find(call).cloned() else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            return ToolOutput::error(format!(
                "There is no tool {:?} here. Your tools are: {names:?}.",
                call.name
            ));
        };
        let (reply, output) = oneshot::channel();
        job::spawn(stage, |_| async move {
            let output = contain("the tool", async {
                let output = tool.call(input).await;
                limits::check_size("the tool's result", conversation::weight(&output.content))
                    .map(|()| output)
            });
            let _ = reply.send(output.await.unwrap_or_else(|error| ToolOutput::error(error.to_string())));
        });
        // Its actor only dies with the stage's, and that must not be saved as a result.
        match output.await {
            Ok(output) => output,
            Err(_) => std::future::pending().await,
        }
    }
}

/// Waits until a command could start soon. One that is saved as started never runs after a pause or a crash,
/// so a wide wave waits before that is saved.
async fn wait_to_start<'a>(
    session: &mut StageSession,
    scope: &'a RunScope,
) -> Result<Option<SemaphorePermit<'a>>, Halt> {
    let mut turn = scope.starting_commands.try_acquire().ok();
    if turn.is_none() {
        // The reply is paid for, so it is saved first.
        session.report(StageReport::At(Boundary::AmongTools)).await?;
        turn = scope.starting_commands.acquire().await.ok();
    }
    ProcessGroup::wait_for_backlog().await;
    Ok(turn)
}
