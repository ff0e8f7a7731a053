//! `callboard list`

use callboard_engine::Result;
use callboard_sdk::Workflow;
use serde_json::json;

use crate::output::table::{cell, styled, table};
use crate::output::{self, BOLD, DIM};
use crate::process::{Context, Status};
use crate::prompts::trust;
use crate::report;

/// List the workflows, and the files that did not load
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard list")]
pub(crate) struct Args {}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        trust::offer(cx).await?;
        let client = cx.client()?;
        let listing = client.workflows().await;
        let describe = |workflow: &Workflow| {
            let file = workflow.file().map(|file| file.to_string_lossy());
            json!({"name": workflow.name(), "description": workflow.description(), "file": file})
        };
        let row = |workflow: &Workflow| {
            let file = workflow.file().map(|file| file.strip_prefix(client.cwd()).unwrap_or(file).display());
            [
                styled(BOLD, workflow.name()),
                cell(output::one_line(workflow.description(), 100)),
                styled(DIM, file.map(|file| file.to_string()).unwrap_or_default()),
            ]
        };
        let workflows: Vec<_> = listing.workflows.iter().map(describe).collect();
        let diagnostics = serde_json::to_value(&listing.diagnostics)?;
        cx.show(&json!({"workflows": workflows, "diagnostics": diagnostics}), |_| {
            table(["NAME", "DESCRIPTION", "FILE"], listing.workflows.iter().map(row))
        });
        for diagnostic in listing.diagnostics.iter().filter(|_| !cx.json) {
            output::warn(&diagnostic.code, report::explain(diagnostic));
        }
        Ok(Status::Done)
    }
}
