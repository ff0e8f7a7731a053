//! The actions that read runs. What they give is bounded, as it goes into a model's context.

use callboard_client::{Node, Run, RunListCache, front};
use callboard_engine::{Code, Error, NodeKind, NodeStatus, Raise, Result, RunStatus};
use callboard_sdk::{Role, TranscriptEntry};
use serde_json::{Value, json};

use super::call::{McpAnswer, McpCall};
use crate::control::builder::IfSome;
use crate::output::units;
use crate::report;

/// How many runs are looked through, and how many runs or stages are given unless `limit` says.
pub(super) const MOST_READ: usize = 1000;
const MOST_GIVEN: usize = 100;
/// How many of a run's tools its status names.
const MOST_TOOLS: usize = 10;

impl McpCall<'_> {
    /// The status to keep, if not all.
    fn filter(&self) -> Result<Option<&str>> {
        match self.given.status_filter.as_deref().filter(|status| *status != "all") {
            Some(status) if RunStatus::named(status).is_none() && NodeStatus::named(status).is_none() => {
                Err(Error::new(Code::InvalidUsage, format!("{status:?} is no status")).with_help(
                    "give one such as running, paused, awaiting_input, failed or completed, or all",
                ))
            }
            status => Ok(status),
        }
    }

    pub async fn status(&self) -> Result<McpAnswer> {
        if let Some(run) = &self.given.run_id {
            let run = self.client.status(run).await?;
            let answer = McpAnswer::of(&run)?.with("tools", self.last_tools(&run).await);
            return Ok(answer.or_text(self.given.format, || report::run_details(&run)));
        }
        let (filter, limit) = (self.filter()?, self.given.limit.unwrap_or(MOST_GIVEN));
        let status = filter.and_then(RunStatus::named);
        let list = RunListCache::new(self.client).of_project(self.client.cwd());
        let mut list = list.if_some(status, RunListCache::with_status);
        let most = if filter.is_some() && status.is_none() { limit.max(MOST_READ) } else { limit };
        let mut runs = list.runs(most).await?;
        runs.retain(|run| match filter {
            Some("awaiting_input") => !run.awaiting_input.is_empty(),
            filter => filter.is_none_or(|status| status == run.status.as_str()),
        });
        runs.truncate(limit);
        // Inputs and outputs can be long, and one run's status has them.
        let mut brief = Vec::with_capacity(runs.len());
        for run in &runs {
            brief.push(json!({
                "runId": run.run_id, "runIdPrefix": units::short_id(&run.run_id), "name": run.name,
                "status": run.status, "resumable": run.resumable, "elapsedMs": run.elapsed_ms,
                "activeStages": run.active_stages, "tools": self.last_tools(run).await,
                "awaitingInput": run.awaiting_input, "exitReason": run.exit_reason, "error": run.error,
                "warnings": report::warnings::count(run),
            }));
        }
        Ok(McpAnswer::of(json!({"runs": brief}))?.or_text(self.given.format, || report::run_table(&runs)))
    }

    /// The run's latest `ctx.tool` calls, those that did not complete before any that did. A batch has none
    /// of its own, and a run that cannot be read says why in its error.
    async fn last_tools(&self, run: &Run) -> Vec<Value> {
        let mut tools = self.client.stages(&run.run_id).await.unwrap_or_default();
        tools.retain(|node| node.kind == NodeKind::Tool);
        tools.reverse();
        tools.sort_by_key(|tool| tool.status == NodeStatus::Completed);
        let brief = |tool: &Node| json!({"id": tool.id, "name": tool.name, "status": tool.status});
        tools.iter().take(MOST_TOOLS).map(brief).collect()
    }

    pub async fn stages(&self) -> Result<McpAnswer> {
        let (filter, run) = (self.filter()?, self.client.status(&self.run().await?).await?);
        let mut nodes = self.client.stages(&run.run_id).await?;
        nodes.retain(|node| filter.is_none_or(|status| status == node.status.as_str()));
        let total = nodes.len();
        nodes.truncate(self.given.limit.unwrap_or(MOST_GIVEN));
        let described = nodes.iter().map(|node| {
            let mut value = json!(node);
            if let Some(path) = front::transcript_of(&run, node).filter(|path| path.exists()) {
                (value["sessionFile"], value["transcriptPath"]) = (json!(path), json!(path));
            }
            if let Some(question) = run.awaiting_input.iter().find(|question| question.stage_id == node.id) {
                value["question"] = json!(question);
            }
            value
        });
        let all = json!({
            "runId": run.run_id, "stages": described.collect::<Vec<_>>(), "total": total,
            "awaitingInput": run.awaiting_input,
        });
        Ok(McpAnswer::of(all)?.or_text(self.given.format, || report::node_table(&nodes)))
    }

    pub async fn node(&self) -> Result<McpAnswer> {
        McpAnswer::of(self.client.stage(&self.run().await?, self.stage()?).await?)
    }

    pub async fn transcript(&self) -> Result<McpAnswer> {
        let (run, stage) = (self.run().await?, self.stage()?);
        let entries = self.client.transcript(&run, stage).await?;
        let detail = self.client.stage(&run, stage).await?;
        let path = detail.transcript_path.filter(|path| path.exists());
        let source = if detail.node.ended_at.is_some() { "snapshot" } else { "live" };
        let answer =
            McpAnswer::of(json!({"transcriptPath": path, "entryCount": entries.len(), "source": source}))?;
        let (answer, tail) = match (self.given.tail.or(self.given.limit), &path) {
            (Some(tail), _) => (answer, tail),
            (None, Some(_)) => {
                return Ok(answer.with("hint", "search that file of JSON Lines, or ask for a `tail`"));
            }
            (None, None) => {
                (answer.with("fallbackNote", "there is no file here, so these are the last entries"), 5)
            }
        };
        let left_out = entries.len().saturating_sub(tail);
        let last: Vec<_> = entries[left_out..].iter().map(|entry| self.inline(entry)).collect();
        Ok(answer.with("entries", last).with("truncated", left_out > 0))
    }

    fn inline(&self, entry: &TranscriptEntry) -> Value {
        let mut value = json!(entry);
        if entry.role == Role::Tool && self.given.include_tool_output == Some(true) {
            value["output"] = std::mem::replace(&mut value["text"], "".into());
        } else if entry.role == Role::Tool {
            value["text"] = "[left out: ask with includeToolOutput]".into();
        }
        value
    }
}
