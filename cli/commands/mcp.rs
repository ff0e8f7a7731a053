//! `callboard mcp`

use callboard_engine::Result;
use callboard_engine::sandbox::SandboxMode;

use crate::process::{Context, Status};

/// Serve the `workflow` tool to an agent, over stdio
#[derive(clap::Args)]
#[command(after_help = "Example:
  claude mcp add callboard -- callboard mcp")]
pub(crate) struct Args {
    /// Refuse to answer a run's questions, so that only a person can
    #[arg(long)]
    no_answers: bool,
    /// The sandbox of the runs that it launches: read-only, workspace or off
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        crate::mcp::serve(cx.builder().via("mcp"), !self.no_answers, self.sandbox).await?;
        Ok(Status::Done)
    }
}
