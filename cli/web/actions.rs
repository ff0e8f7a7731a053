//! What the page can do to a run. Runs that it resumes or forks go on in processes of their own.

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use callboard_client::{Client, Fork, ForkPlan, Resume};
use callboard_engine::command::Delivery;
use callboard_engine::{Json, Result};
use serde::{Deserialize, Serialize};

use super::{ApiResult, Shared, on_own_thread};
use crate::control::builder::IfSome;
use crate::control::detach;
use crate::control::sending::{self, DeliveryFlag};
use crate::output::units;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub(super) enum PageAction {
    Pause { stage: Option<String> },
    Resume { stage: Option<String> },
    Cancel,
    Send { stage: String, text: String, delivery: DeliveryFlag },
    Answer { prompt_id: String, text: String },
    PlanFork { redo: ForkFlags },
    Fork { redo: ForkFlags },
}

/// The flags of `callboard fork`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ForkFlags {
    from: Option<String>,
    failed: bool,
    changed: bool,
    model: Option<String>,
}

/// What a fork would do, over all the rows of a batch.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ForkForecast<'a> {
    redone: usize,
    reused: usize,
    first_names: Vec<&'a str>,
    cost_usd: Option<f64>,
}

pub(super) async fn perform(
    State(site): Shared,
    Path(run): Path<String>,
    body: Result<axum::Json<PageAction>, JsonRejection>,
) -> ApiResult<Json> {
    let axum::Json(action) = body?;
    Ok(axum::Json(on_own_thread(async move || action.on(&site.client, &run).await).await?))
}

impl PageAction {
    async fn on(self, client: &Client, run: &str) -> Result<Json> {
        match self {
            Self::Pause { stage } => client.pause(run, stage.as_deref()).await.map(|_| Json::null()),
            Self::Resume { stage } => detach::resume(client, run, stage.as_deref(), None).await,
            Self::Cancel => client.cancel(run).await.map(|_| Json::null()),
            Self::Send { stage, text, delivery } => {
                // A steer must not become the answer to a question that was asked while it was typed.
                let delivery =
                    if delivery == DeliveryFlag::Auto { Delivery::Message } else { delivery.into() };
                Json::of(&sending::deliver(client, run, &stage, &text, delivery).await?)
            }
            Self::Answer { prompt_id, text } => Json::of(&client.answer(run, &prompt_id, &text).await?),
            Self::PlanFork { redo } => {
                Json::of(&ForkForecast::of(&client.plan_fork(run, &redo.fork()).await?))
            }
            Self::Fork { redo } => {
                let arguments = redo.arguments().into_iter().chain(["--".into(), run.to_owned()]);
                detach::delegate(client, arguments, &[]).await
            }
        }
    }
}

impl ForkFlags {
    fn fork(&self) -> Fork {
        let fork = Fork::new().if_some(self.from.as_ref(), Fork::from).failed(self.failed);
        fork.changed(self.changed).with(Resume::new().if_some(self.model.as_ref(), Resume::model))
    }

    fn arguments(&self) -> Vec<String> {
        let mut arguments = vec!["fork".to_owned(), "--detach".to_owned()];
        arguments.extend(self.from.iter().map(|stage| format!("--from={stage}")));
        arguments.extend(self.model.iter().map(|model| format!("--model={model}")));
        arguments.extend(self.failed.then(|| "--failed".to_owned()));
        arguments.extend(self.changed.then(|| "--changed".to_owned()));
        arguments
    }
}

impl<'a> ForkForecast<'a> {
    fn of(plans: &'a [ForkPlan]) -> Self {
        let redone = || plans.iter().flat_map(|plan| &plan.redo);
        let usages = plans.iter().flat_map(|plan| plan.remaining.into_iter().chain([plan.usage]));
        Self {
            redone: redone().count(),
            reused: plans.iter().map(|plan| plan.reused).sum(),
            first_names: redone().take(8).map(|node| node.name.as_str()).collect(),
            cost_usd: units::total(usages).cost_usd,
        }
    }
}
