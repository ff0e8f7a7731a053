//! The members of a stage handle.

use callboard_engine::message::Part;
use callboard_engine::{Code, Error, Raise, Result};
use callboard_sdk::{Stage, TaskResult, Thinking};
use futures::FutureExt;
use serde::Deserialize;
use serde_json::json;

use super::{CallDispatcher, PendingCall, finish, forward};
use crate::content::{Block, into_parts};
use crate::errors::{admission_closed, type_error};
use crate::options::{Fields, ModelOption};
use crate::wire::{HostReply, HostReport, reply};

/// A member of `Stage` in `types/index.d.ts`, with its arguments.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Member {
    Prompt(String, Fields),
    Complete(String, Fields),
    SendUserMessage(Content, Fields),
    Compact,
    Steer(String),
    FollowUp(String),
    Abort,
    AbortCompaction,
    Subscribe(u32),
    SetModel(ModelOption),
    SetThinkingLevel(String),
    CycleThinkingLevel,
    IsStreaming,
    Messages,
    Model,
    ThinkingLevel,
    SessionId,
    SessionFile,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, or a list of text and image blocks")]
enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

impl CallDispatcher {
    pub fn add_stage(&mut self, report: &HostReport) {
        let add = |(name, fields): (String, Fields)| self.ctx.stage(name, self.reader.options(fields)?);
        self.stages.insert(report.id, report.details().and_then(add));
    }

    /// A member that gives a promise.
    pub fn call_member(&self, report: &HostReport) -> Result<PendingCall> {
        let (stage, member) = self.member(report)?;
        let prompt = |text, fields: Fields| -> Result<_> {
            Ok(stage.prompt(self.reader.expand(text, &fields)?).options(self.reader.options(fields)?))
        };
        Ok(match member {
            Member::Prompt(text, fields) => finish(prompt(text, fields)?, |result: TaskResult| {
                result.structured.map_or_else(|| reply(&result.text), |value| reply(&value))
            }),
            Member::Complete(text, fields) => finish(prompt(text, fields)?, |result| reply(&result.text)),
            Member::SendUserMessage(content, mut fields) => {
                let steer = fields.choose("deliverAs", [("followUp", false), ("steer", true)])? == Some(true);
                fields.warn_of_the_rest(&self.ctx);
                let content = match content {
                    Content::Text(text) => Part::only_text(text),
                    Content::Blocks(blocks) => into_parts(blocks),
                };
                forward(async move { stage.send_user_message(content, steer).await })
            }
            Member::Compact => forward(async move { stage.compact().await }),
            other => std::future::ready(self.use_synchronously(&stage, other)).boxed(),
        })
    }

    /// A member that the host blocks for.
    pub fn read_member(&self, query: &HostReport) -> Result<HostReply> {
        let (stage, member) = self.member(query)?;
        self.use_synchronously(&stage, member)
    }

    fn member(&self, report: &HostReport) -> Result<(Stage, Member)> {
        let (id, member): (u32, Member) = report.details()?;
        Ok((self.stages.get(&id).cloned().ok_or_else(admission_closed)??, member))
    }

    fn use_synchronously(&self, stage: &Stage, member: Member) -> Result<HostReply> {
        match member {
            Member::Steer(text) => reply(&stage.steer(text)?),
            Member::FollowUp(text) => reply(&stage.follow_up(text)?),
            Member::Abort => {
                stage.abort();
                reply(&())
            }
            Member::AbortCompaction => {
                stage.abort_compaction();
                reply(&())
            }
            Member::Subscribe(listener) => {
                let (host, run) = (self.host.clone(), self.run);
                stage.subscribe(move |activity| host.order(&("notify", run, listener, activity)));
                reply(&())
            }
            Member::SetModel(model) => reply(&stage.set_model(model)?),
            Member::SetThinkingLevel(level) => reply(&stage.set_thinking_level(&level)?),
            Member::CycleThinkingLevel => {
                let levels = Thinking::ALL.map(Thinking::as_str);
                let now =
                    stage.thinking_level().and_then(|now| levels.iter().position(|level| *level == now));
                let next = levels[(now.unwrap_or(0) + 1) % levels.len()];
                stage.set_thinking_level(next).and_then(|()| reply(&next))
            }
            Member::IsStreaming => reply(&stage.is_streaming()),
            Member::Messages => {
                let with_content = |entry| {
                    let mut message = json!(entry);
                    message["content"] = json!([{"type": "text", "text": message["text"]}]);
                    message
                };
                reply(&stage.messages()?.into_iter().map(with_content).collect::<Vec<_>>())
            }
            Member::Model => reply(&stage.model().map(|model| {
                let (provider, id) = model.split_once('/').unwrap_or((&model, &model));
                json!({"provider": provider, "id": id, "fullId": model})
            })),
            Member::ThinkingLevel => reply(&stage.thinking_level()),
            Member::SessionId => reply(&stage.session_id().ok_or_else(|| {
                let message = format!("the stage {:?} has no session before its first prompt", stage.name());
                Error::new(Code::NoSession, message)
            })?),
            Member::SessionFile => reply(&stage.session_file()),
            Member::Prompt(..) | Member::Complete(..) | Member::SendUserMessage(..) | Member::Compact => {
                Err(type_error("a turn has to be awaited".into()))
            }
        }
    }
}
