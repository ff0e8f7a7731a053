//! Sending a message to a stage, as every front does it.

use callboard_client::{Client, Sent};
use callboard_engine::command::Delivery;
use callboard_engine::{Code, HasCode, Result, RunStatus};

use super::detach;

/// How a message should reach a stage.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DeliveryFlag {
    /// Answer an open question, resume a paused stage, or steer a running one
    Auto,
    /// Only as the answer to an open question
    Answer,
    /// As a turn of its own
    Prompt,
    /// After the tool calls under way
    Steer,
    /// After the turn
    #[value(name = "followUp", aliases = ["follow-up", "followup"])]
    FollowUp,
    /// With the release of a paused stage
    Resume,
}

impl From<DeliveryFlag> for Delivery {
    fn from(how: DeliveryFlag) -> Self {
        match how {
            DeliveryFlag::Auto => Self::Auto,
            DeliveryFlag::Answer => Self::Answer,
            DeliveryFlag::Prompt => Self::Prompt,
            DeliveryFlag::Steer => Self::Steer,
            DeliveryFlag::FollowUp => Self::FollowUp,
            DeliveryFlag::Resume => Self::Resume,
        }
    }
}

/// Sends a message. If it releases a run that no process owns, one is started in the background.
pub(crate) async fn deliver(
    client: &Client,
    run: &str,
    stage: &str,
    text: &str,
    delivery: Delivery,
) -> Result<Vec<Sent>> {
    let mut sent = client.send(run, stage, text, delivery).await?;
    if sent.iter().any(|sent| sent.delivery == "resume" && !sent.attended) {
        let started = detach::delegate(client, ["resume", "--detach", "--", run, stage], &[]).await;
        for sent in sent.iter_mut().filter(|sent| sent.status == "ok") {
            sent.message = Some(match &started {
                Err(error) if !error.is(Code::RunOwned) => {
                    format!(
                        "saved, but the run could not be carried on here ({error}); use `callboard resume {run}`"
                    )
                }
                _ => {
                    (sent.workflow_status, sent.attended) = (RunStatus::Running, true);
                    format!("the run goes on in the background; follow it with `callboard wait {run}`")
                }
            });
        }
    }
    Ok(sent)
}

/// The one receipt of a message that was not sent to a glob.
pub(crate) fn single_receipt<'a>(sent: &'a [Sent], selector: &str) -> Option<&'a Sent> {
    match sent {
        [only] if only.stage_name == selector || !selector.contains(['*', '?', '[', '{']) => Some(only),
        _ => None,
    }
}
