//! `callboard graph`

use std::fmt::Write;

use callboard_client::{Outline, OutlineNode, RunCache};
use callboard_engine::{NodeKind, NodeStatus, Result};
use itertools::iproduct;

use crate::output::one_line;
use crate::process::{Context, Status};

/// Draw a run as a Mermaid or Graphviz diagram
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard graph 3f2a9c1e > run.mmd
  callboard graph 3f2a9c1e --format dot | dot -Tsvg > run.svg")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: String,
    /// The diagram's language
    #[arg(long, value_enum, default_value_t = Format::Mermaid)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let outline = RunCache::open(cx.client()?, &self.run).await?.outline();
        cx.show(&outline, |outline| self.format.draw(outline));
        Ok(Status::Done)
    }
}

impl Format {
    fn draw(self, outline: &Outline) -> String {
        let (head, arrow, foot) = match self {
            Self::Mermaid => ("flowchart LR", "-->", ""),
            Self::Dot => ("digraph run {\n  rankdir=LR\n  node [shape=box style=filled]", "->", "}"),
        };
        let mut text = format!("{head}\n");
        let mut line = |line: String| _ = writeln!(text, "  {line}");
        outline.nodes.iter().enumerate().for_each(|(place, node)| line(self.node(place, node)));
        for (number, join) in outline.joins.iter().enumerate() {
            let names = |places: &[usize]| places.iter().map(|place| format!("v{place}")).collect::<Vec<_>>();
            let (parents, children) = (names(&join.parents), names(&join.children));
            let mut connect = |from: &[String], to: &[String]| {
                iproduct!(from, to).for_each(|(from, to)| line(format!("{from} {arrow} {to}")));
            };
            let unlisted = join.parent_count - parents.len();
            if unlisted == 0 && (parents.len() == 1 || children.len() == 1) {
                connect(&parents, &children);
            } else {
                // Through one point, m parents and n children take m + n edges.
                let point = [format!("j{number}")];
                connect(&parents, &point);
                connect(&point, &children);
                line(self.point(&point[0], unlisted));
            }
        }
        if matches!(self, Self::Mermaid) {
            let statuses = NodeStatus::ALL.iter();
            for status in statuses.filter(|status| outline.nodes.iter().any(|node| node.status == **status)) {
                line(format!("classDef {status} fill:{},color:#000", fill(*status)));
            }
        }
        text + foot
    }

    fn node(self, place: usize, node: &OutlineNode) -> String {
        let (name, status) = (one_line(&node.name, 80), node.status);
        let kind = if node.kind == NodeKind::Stage { String::new() } else { format!("{} ", node.kind) };
        match self {
            Self::Mermaid => {
                format!("v{place}[\"{}<br>{kind}{status}\"]:::{status}", mermaid_text(&name))
            }
            Self::Dot => {
                let name = name.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
                format!("v{place} [label=\"{name}\\n{kind}{status}\" fillcolor=\"{}\"]", fill(status))
            }
        }
    }

    fn point(self, id: &str, unlisted: usize) -> String {
        match (self, unlisted) {
            (Self::Mermaid, 0) => format!("{id}((\" \"))"),
            (Self::Mermaid, _) => format!("{id}([\"and {unlisted} more\"])"),
            (Self::Dot, 0) => format!("{id} [shape=point]"),
            (Self::Dot, _) => format!("{id} [shape=oval label=\"and {unlisted} more\"]"),
        }
    }
}

/// Mermaid reads HTML, Markdown, maths and icons in a label, so punctuation goes in as numbered entities.
fn mermaid_text(text: &str) -> String {
    let mut safe = String::new();
    for (at, c) in text.char_indices() {
        let is_plain = !c.is_ascii_punctuation() || (at > 0 && matches!(c, '-' | ',' | '/'));
        let _ = if is_plain { safe.write_char(c) } else { write!(safe, "#{};", c as u32) };
    }
    safe
}

fn fill(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::Completed => "#d3f2d9",
        NodeStatus::Running => "#cfe8fc",
        NodeStatus::Failed => "#fbd0d0",
        NodeStatus::Paused | NodeStatus::AwaitingInput => "#fdefc3",
        _ => "#ececec",
    }
}
