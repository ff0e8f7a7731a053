//! `callboard connect`

use callboard_engine::Result;

use crate::process::{Context, Status};
use crate::terminal::{self, Start};

/// Watch a run's graph at the terminal, and open its stages
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard connect
  callboard connect 3f2a9c1e")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, pick one from a list
    run: Option<String>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        terminal::browse(cx, self.run.as_deref(), Start::Graph).await
    }
}
