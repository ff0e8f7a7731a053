//! `callboard attach`

use callboard_engine::Result;

use crate::process::{Context, Status};
use crate::terminal::{self, Start};

/// Open a stage's chat: watch it, steer it, answer it, or talk with it afterwards
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard attach 3f2a9c1e review")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, pick one from a list
    run: Option<String>,
    /// A stage's id or name; without it, pick one from a list
    stage: Option<String>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let start = self.stage.as_deref().map_or(Start::Find, Start::Stage);
        terminal::browse(cx, self.run.as_deref(), start).await
    }
}
