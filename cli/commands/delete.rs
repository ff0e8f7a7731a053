//! `callboard delete`

use callboard_client::front;
use callboard_engine::Result;
use serde_json::json;

use crate::process::{Context, Status};
use crate::prompts::ask;

/// Delete a run that no process owns; the files in its folder stay
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard delete 3f2a9c1e -y")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let id = front::run_id(client, &self.run).await?;
        ask::confirm(cx, self.yes, &format!("Delete run {id} and all its saved results?")).await?;
        client.delete(&id).await?;
        cx.show(&json!({"runId": id, "deleted": true}), |_| format!("deleted {id}"));
        Ok(Status::Done)
    }
}
