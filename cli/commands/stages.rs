//! `callboard stages`

use callboard_client::RunCache;
use callboard_engine::{NodeStatus, Result, RunStatus};

use crate::process::{Context, Status};
use crate::{output, report};

/// List a run's stages, tools and questions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard stages 3f2a9c1e
  callboard stages 3f2a9c1e --status failed")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: String,
    /// Only those with this status
    #[arg(long, value_parser = clap::builder::PossibleValuesParser::new(NodeStatus::ALL.iter().map(|status| status.as_str())))]
    status: Option<String>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let cache = RunCache::open(cx.client()?, &self.run).await?;
        let mut nodes = cache.nodes();
        nodes.retain(|node| self.status.as_ref().is_none_or(|status| status == node.status.as_str()));
        cx.show(&nodes[..], report::node_table);
        if nodes.is_empty() && !cx.json {
            output::note("no stages");
        }
        if !cx.json && nodes.iter().any(|node| node.status == NodeStatus::Running) {
            let run = cache.run();
            if run.status == RunStatus::Crashed {
                output::note("the run has crashed, so nothing is running now");
                output::note(report::summary(&run));
            }
        }
        Ok(Status::Done)
    }
}
