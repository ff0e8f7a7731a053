//! `callboard stages`

use crate::context::Context;
use crate::exit::Status;
use crate::output::{self, Text};
use crate::table::{Table, cell, styled};
use crate::{Node, NodeStatus, Result, report, units};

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
        let mut nodes = cx.client()?.stages(&self.run).await?;
        nodes.retain(|node| self.status.as_ref().is_none_or(|status| status == node.status.as_str()));
        cx.show(&nodes[..], table);
        if nodes.is_empty() && !cx.json {
            output::note("no stages");
        }
        Ok(Status::Done)
    }
}

pub(crate) fn table(nodes: &[Node]) -> Text {
    let row = |node: &Node| {
        let result = node.error.as_ref().map(|error| &error.message).or(node.summary.as_ref());
        let result = output::one_line(result.map_or("", |result| result), 60);
        [
            cell(&node.id),
            cell(output::one_line(&node.name, 48)),
            cell(node.kind),
            styled(report::node_style(node.status), node.status),
            cell(if node.attempts > 1 { node.attempts.to_string() } else { String::new() }),
            cell(if node.held > 0 { node.held.to_string() } else { String::new() }),
            cell(node.usage.as_ref().map(units::tokens).unwrap_or_default()),
            cell(time_taken(node)),
            cell(origin(node).map_or(result, |origin| format!("failed in {origin}"))),
        ]
    };
    let heading = ["ID", "NAME", "KIND", "STATUS", "ATTEMPTS", "HELD", "TOKENS", "TIME", "RESULT"];
    Table::new(heading, nodes.iter().map(row)).into()
}

pub(super) fn time_taken(node: &Node) -> String {
    let span = node.started_at.zip(node.ended_at);
    span.map(|(start, end)| units::duration(end.saturating_sub(start))).unwrap_or_default()
}

/// The node inside a failed child run where the failure began, which the graph does not show.
pub(super) fn origin(node: &Node) -> Option<String> {
    let error = node.error.as_ref()?;
    let (id, name) = error.stage_id.as_ref().filter(|id| **id != node.id).zip(error.stage_name.as_ref())?;
    Some(format!("{} ({id})", output::one_line(name, 48)))
}
