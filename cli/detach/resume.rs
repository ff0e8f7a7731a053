//! Resuming from a front that must not become the run's owner.

use crate::{Client, Json, Result};

/// Releases the run if it has a live owner, and else has a background process take it up. It gives the run.
pub(crate) async fn resume(
    client: &Client,
    run: &str,
    stage: Option<&str>,
    message: Option<&str>,
) -> Result<Json> {
    let before = client.status(run).await?;
    if before.owner.is_some() && before.batch.is_none() {
        return Json::of(&client.release(run, stage, message).await?);
    }
    let message = message.map(|message| format!("--message={message}"));
    let arguments =
        ["resume", "--detach"].into_iter().chain(message.as_deref()).chain(["--", run]).chain(stage);
    Json::of(&super::start(client, arguments.collect::<Vec<_>>(), Some(&[])).await?.results.pop())
}
