//! `callboard stage`

use callboard_engine::Result;

use crate::process::{Context, Status};
use crate::report;

/// Show one stage, tool or question, with its whole result
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard stage 3f2a9c1e synthesize
  callboard stage 3f2a9c1e n4 --json")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: String,
    /// A stage's id or name
    stage: String,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        cx.show(&cx.client()?.stage(&self.run, &self.stage).await?, report::node_details);
        Ok(Status::Done)
    }
}
