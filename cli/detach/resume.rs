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
    // An argument could not hold every message, and other users could read it.
    let flags = ["resume", "--detach"].into_iter().chain(message.map(|_| "--message-file=-"));
    let arguments: Vec<_> = flags.chain(["--", run]).chain(stage).collect();
    let started = super::start(client, arguments, Some(message.unwrap_or_default().as_bytes())).await?;
    Ok(started.results.into_iter().next_back().unwrap_or_else(Json::null))
}
