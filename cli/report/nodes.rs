//! A node in full, and a table of many.

use callboard_client::{Node, NodeDetail};

use super::states::node_style;
use super::{facts, failure, value, warnings};
use crate::output::table::{cell, styled, table};
use crate::output::{self, DIM, Text, WARN, units};

const MOST_PARENTS: usize = 10;

pub(crate) fn node_table(nodes: &[Node]) -> Text {
    let row = |node: &Node| {
        let result = node.error.as_ref().map(|error| &error.message).or(node.summary.as_ref());
        let result = output::one_line(result.map_or("", |result| result), 60);
        [
            cell(&node.id),
            cell(output::one_line(&node.name, 48)),
            cell(node.kind),
            styled(node_style(node.status), node.status),
            cell(if node.attempts > 1 { node.attempts.to_string() } else { String::new() }),
            cell(if node.held > 0 { node.held.to_string() } else { String::new() }),
            cell(node.usage.as_ref().map(units::tokens).unwrap_or_default()),
            cell(time_taken(node)),
            styled(WARN, warnings::codes(node.warnings.iter().map(|warning| &warning.code))),
            cell(origin(node).map_or(result, |origin| format!("failed in {origin}"))),
        ]
    };
    let heading =
        ["ID", "NAME", "KIND", "STATUS", "ATTEMPTS", "HELD", "TOKENS", "TIME", "WARNINGS", "RESULT"];
    table(heading, nodes.iter().map(row))
}

pub(crate) fn node_details(detail: &NodeDetail) -> Text {
    let (node, mut text) = (&detail.node, Text::default());
    let status = Text::styled(node_style(node.status).bold(), node.status);
    text.line(status.and(format!(" {} {} {}", node.kind, output::one_line(&node.name, 200), node.id)));
    let mut parents: Vec<_> = node.parents.iter().take(MOST_PARENTS).cloned().collect();
    if node.parent_count > parents.len() {
        parents.push(format!("and {} more", node.parent_count - parents.len()));
    }
    let usage = node.usage.unwrap_or_default();
    let tokens =
        format!("{} in, {} out", units::count(usage.input_tokens), units::count(usage.output_tokens));
    text = text.and(facts([
        ("failed in", origin(node).unwrap_or_default()),
        ("after", parents.join(", ")),
        ("model", node.model.clone().unwrap_or_default()),
        ("attempts", node.attempts.to_string()),
        ("time", time_taken(node)),
        ("tokens", if units::tokens(&usage).is_empty() { String::new() } else { tokens }),
        ("cost", units::cost(&usage)),
        ("question", detail.question.as_ref().map(|asked| asked.message.clone()).unwrap_or_default()),
        ("choices", detail.question.as_ref().map(|asked| asked.choices.join(", ")).unwrap_or_default()),
    ]));
    for (label, messages) in [("held", &detail.held_messages), ("undelivered", &detail.undelivered)] {
        for message in messages {
            text.line(Text::styled(DIM, format!("{label} {}: ", message.delivery)).and(&message.text));
        }
    }
    node.warnings.iter().for_each(|warning| text.line(output::warning(&warning.code, &warning.message)));
    let result = detail.text.clone().or(detail.value.as_ref().map(value)).or(node.summary.clone());
    if let Some(result) = result {
        text.line(format!("\n{}", result.trim_end()));
    }
    text.and(node.error.as_ref().map(failure).unwrap_or_default())
}

fn time_taken(node: &Node) -> String {
    let span = node.started_at.zip(node.ended_at);
    span.map(|(start, end)| units::duration(end.saturating_sub(start))).unwrap_or_default()
}

/// The node inside a failed child run where the failure began, which the graph does not show.
fn origin(node: &Node) -> Option<String> {
    let error = node.error.as_ref()?;
    let (id, name) = error.stage_id.as_ref().filter(|id| **id != node.id).zip(error.stage_name.as_ref())?;
    Some(format!("{} ({id})", output::one_line(name, 48)))
}
