//! The tool through which a model hands work to a stage of its own.

use std::sync::{Arc, LazyLock};

use callboard_engine::conversation::SUBAGENT;
use callboard_engine::identity;
use callboard_engine::machine::{StageReport, SubagentCall};
use callboard_engine::message::{Part, ToolCall};
use callboard_sdk::runtime::{Purpose, StageWork};
use callboard_sdk::{AgentTool, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{Halt, StageSession, intercepted};
use crate::protocol::RootMessage;

/// A subagent may have subagents, and those may not.
const DEEPEST: u32 = 2;

pub struct Subagent;

#[derive(Deserialize)]
struct Arguments {
    task: String,
}

static TOOL: LazyLock<Arc<dyn AgentTool>> = LazyLock::new(|| {
    let description = "Hand a large, self-contained task to a new agent, which has your tools and folder but \
        none of this conversation, and get its final answer. Calls in one reply run side by side.";
    let task =
        json!({"type": "string", "description": "All that the agent needs to know, and what to report"});
    let parameters = json!({"type": "object", "properties": {"task": task}, "required": ["task"]});
    intercepted::tool(ToolSpec::new(SUBAGENT, description, parameters), "Give `task` as text.")
});

impl Subagent {
    pub fn tool() -> Arc<dyn AgentTool> {
        TOOL.clone()
    }

    /// Takes the well-formed calls with which `calls` begin to the root, and says whether there were
    /// any. The stage stops there, unless their results are ready.
    pub(super) async fn intercept(
        session: &mut StageSession,
        calls: &[ToolCall],
        offered: Option<&Arc<dyn AgentTool>>,
    ) -> Result<bool, Halt> {
        if !offered.is_some_and(|tool| Arc::ptr_eq(tool, &TOOL)) {
            return Ok(false);
        }
        let (context, reply) = (&session.context, session.conversation.replies_ever());
        let (mut subagent_calls, mut work) = (Vec::new(), Vec::new());
        for (index, (call, task)) in calls.iter().map_while(|call| Some((call, read(call)?))).enumerate() {
            let identity = identity::subagent(context.attempt.node, reply, calls.len() - index);
            subagent_calls.push(SubagentCall { call_id: call.id.clone(), identity });
            work.push((identity, Arc::new(work_for(&context.work, task))));
        }
        if subagent_calls.is_empty() {
            return Ok(false);
        }
        let _ = context.root.cast(RootMessage::Delegating(context.attempt, work));
        session.report(StageReport::Delegates(subagent_calls)).await.map(|()| true)
    }
}

fn read(call: &ToolCall) -> Option<String> {
    let Arguments { task } = serde_json::from_str(&call.arguments).ok().filter(|_| call.name == SUBAGENT)?;
    Some(task).filter(|task| !task.trim().is_empty())
}

/// A subagent has its parent's models, tools, folder and sandbox, and nothing that shapes its parent's answer.
fn work_for(parent: &StageWork, task: String) -> StageWork {
    let depth = if let Purpose::Subagent { depth } = parent.purpose { depth + 1 } else { 1 };
    let mut options = parent.options.clone();
    (options.schema, options.fork_from) = (None, None);
    if depth == DEEPEST {
        options.excluded_tools.get_or_insert_default().push(SUBAGENT.into());
    }
    let name = format!("{}/{SUBAGENT}", parent.name).into();
    StageWork {
        worktree: parent.worktree.clone(),
        reads: parent.reads.clone(),
        imports: parent.imports.clone(),
        overwrites: parent.overwrites.clone(),
        is_read_only: parent.is_read_only,
        options,
        ..StageWork::new(name, Part::only_text(task), parent.cwd.clone(), Purpose::Subagent { depth })
    }
}
