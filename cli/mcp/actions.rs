//! What each action of the `workflow` tool does.

use std::time::Duration;

use callboard_client::front;
use callboard_engine::command::Delivery;
use callboard_engine::sandbox::SandboxMode;
use callboard_engine::{Code, Error, HasCode, Raise, Result, run_status};
use callboard_sdk::Workflow;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::Server;
use super::call::{McpAnswer, McpCall};
use super::inspect::MOST_READ;
use super::parameters::{Action, Parameters};
use crate::control::sending::{self, DeliveryFlag};
use crate::control::{detach, targets};
use crate::report::{Reloaded, definition};

const USUAL_WAIT: f64 = 30.0;
const LONGEST_WAIT: f64 = 600.0;

impl Server {
    pub(super) async fn act(&self, given: Parameters) -> Result<McpAnswer> {
        let client = self.client.read().clone();
        let call =
            || Ok::<_, Error>(McpCall { client: client.as_ref().map_err(Error::clone)?, given: &given });
        match given.action.unwrap_or(Action::Run) {
            Action::Run => call()?.launch(self.sandbox).await,
            Action::Wait => call()?.wait().await,
            Action::List => call()?.list().await,
            Action::Get | Action::Inputs => call()?.definition().await,
            Action::Models => McpAnswer::of(json!({"models": call()?.models()})),
            Action::Status => call()?.status().await,
            Action::Stages => call()?.stages().await,
            Action::Stage => call()?.node().await,
            Action::Transcript => call()?.transcript().await,
            Action::Send => call()?.send(self.may_answer).await,
            Action::Pause | Action::Interrupt => call()?.hold(false).await,
            Action::Quit => call()?.hold(true).await,
            Action::Resume => call()?.resume().await.map(McpAnswer::controlled),
            Action::Reload => Ok(self.reload().await?.with("reason", &given.reason)),
        }
    }

    /// If the new settings are not valid, the old ones stay in force.
    async fn reload(&self) -> Result<McpAnswer> {
        let client = match self.builder.clone().build() {
            Ok(client) => client,
            Err(error) => return Ok(McpAnswer::failure(&error).with("outcome", "failed")),
        };
        let reloaded = Reloaded::of(&client).await;
        *self.client.write() = Ok(client);
        McpAnswer::of(reloaded)
    }
}

impl McpCall<'_> {
    async fn launch(&self, sandbox: Option<SandboxMode>) -> Result<McpAnswer> {
        let inputs = serde_json::to_vec(&self.given.inputs.clone().unwrap_or_default())?;
        let mut arguments = vec!["run", "--detach", "--inputs", "-"];
        arguments.extend(sandbox.into_iter().flat_map(|mode| ["--sandbox", mode.as_str()]));
        arguments.extend(["--", self.workflow()?]);
        McpAnswer::of(detach::delegate(self.client, arguments, &inputs).await?)
    }

    async fn resume(&self) -> Result<McpAnswer> {
        if self.given.all == Some(true) {
            return Err(Error::new(Code::InvalidUsage, "resume takes one run")
                .with_help("give runId in place of all"));
        }
        let (run, stage) = (self.run().await?, self.given.stage_id.as_deref());
        let message = self.given.message.as_ref().or(self.given.text.as_ref());
        McpAnswer::of(detach::resume(self.client, &run, stage, message.map(String::as_str)).await?)
    }

    async fn wait(&self) -> Result<McpAnswer> {
        let run = self.run().await?;
        let seconds = self.given.timeout_seconds.unwrap_or(USUAL_WAIT).clamp(0.0, LONGEST_WAIT);
        let is_batch = self.client.status(&run).await?.batch.is_some();
        let news = async {
            if is_batch {
                return self.client.wait(&run).await.map(drop);
            }
            let events = self.client.events(&run, true).await?;
            let mut questions = events
                .try_filter(|event| std::future::ready(event.question.is_some()))
                .ready_chunks(MOST_READ);
            // A question in the run's history may have been answered since.
            while questions.next().await.is_some()
                && self.client.status(&run).await?.awaiting_input.is_empty()
            {}
            Ok::<_, Error>(())
        };
        let had_news =
            tokio::time::timeout(Duration::from_secs_f64(seconds), news).await.ok().transpose()?.is_some();
        // The time may have run out before the first look.
        let run = self.client.status(&run).await?;
        let goes_on = run_status::is_active(run.status) || run.owner.is_some();
        Ok(McpAnswer::of(&run)?.with("timedOut", !had_news && goes_on && run.awaiting_input.is_empty()))
    }

    async fn list(&self) -> Result<McpAnswer> {
        let listing = self.client.workflows().await;
        let brief = |workflow: &Workflow| {
            let (name, description) = (workflow.name(), workflow.description());
            json!({"name": name, "description": description, "inputs": workflow.inputs().ok()})
        };
        let workflows: Vec<_> = listing.workflows.iter().map(brief).collect();
        McpAnswer::of(json!({"workflows": workflows, "diagnostics": listing.diagnostics}))
    }

    async fn definition(&self) -> Result<McpAnswer> {
        McpAnswer::of(definition(&self.client.workflow(self.workflow()?).await?)?)
    }

    fn models(&self) -> Vec<Value> {
        let models = self.client.models().into_iter().map(|model| {
            let mut value = json!(model);
            value["isCurrent"] = model.is_default.into();
            value
        });
        models.collect()
    }

    async fn hold(&self, quit: bool) -> Result<McpAnswer> {
        let (client, stage) = (self.client, self.given.stage_id.as_deref());
        if stage.is_some() && (quit || self.given.all == Some(true)) {
            return Err(Error::new(Code::InvalidUsage, "quit and `all` act on whole runs")
                .with_help("leave out stageId"));
        }
        let hold = |run: String| async move {
            if quit { client.quit(&run).await } else { client.pause(&run, stage).await }
        };
        if self.given.all == Some(true) && self.given.run_id.is_some() {
            return Err(Error::new(Code::InvalidUsage, "`all` would reach other runs too")
                .with_help("leave out all or runId"));
        }
        if self.given.all == Some(true) {
            let runs = front::unfinished(client, usize::MAX).await?;
            return McpAnswer::of(json!({"runs": targets::command_each(runs, hold).await}));
        }
        McpAnswer::of(hold(self.run().await?).await?).map(McpAnswer::controlled)
    }

    async fn send(&self, may_answer: bool) -> Result<McpAnswer> {
        let run = self.run().await?;
        match self.deliver(&run, may_answer).await {
            Err(error) if error.is_already_ended() => {
                let run = self.client.status(&run).await?;
                let refused = McpAnswer::failure(&error).with("delivery", "rejected");
                Ok(refused.with("runId", run.run_id).with("workflowStatus", run.status))
            }
            Err(error) if error.is(Code::QuestionNotOpen) => McpAnswer::of(
                json!({"runId": run, "status": "noop", "delivery": "none", "code": error.code, "message": error.message}),
            ),
            other => other,
        }
    }

    async fn deliver(&self, run: &str, may_answer: bool) -> Result<McpAnswer> {
        let Parameters { text, response, message, delivery, prompt_id, .. } = self.given;
        let response = response
            .as_ref()
            .map(|response| response.as_str().map_or_else(|| response.to_string(), str::to_owned));
        let how = delivery.unwrap_or(DeliveryFlag::Auto);
        let answers = how == DeliveryFlag::Answer
            || prompt_id.is_some()
            || (how == DeliveryFlag::Auto && response.is_some());
        if answers && !may_answer {
            return Err(Error::new(Code::AnswersDisabled, "this server may not answer a run's questions")
                .with_help(format!("ask the user to answer with `callboard send {run} STAGE ANSWER`")));
        }
        let (first, second) = if answers { (&response, text) } else { (text, &response) };
        let Some(payload) = first.as_ref().or(second.as_ref()).or(message.as_ref()) else {
            return McpAnswer::of(
                json!({"runId": run, "status": "noop", "message": "give `text` or `response`"}),
            );
        };
        if let Some(prompt) = prompt_id {
            return McpAnswer::of(self.client.answer(run, prompt, payload).await?);
        }
        let delivery = if how == DeliveryFlag::Auto && !may_answer { Delivery::Message } else { how.into() };
        let sent = sending::deliver(self.client, run, self.stage()?, payload, delivery).await?;
        sending::single_receipt(&sent, self.stage()?)
            .map_or_else(|| McpAnswer::of(json!({"sent": sent})), McpAnswer::of)
    }
}
