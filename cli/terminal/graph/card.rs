//! What a card says of its node or its group, and what the strip under the graph adds.

use callboard_client::{Node, Run};
use callboard_engine::{NodeStatus, RunStatus};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::output::units;
use crate::terminal::chrome::{attempts, bar, noun, spending, tally};
use crate::terminal::feed::{Snapshot, gist, gist_style, time_taken};
use crate::terminal::text::{self, counted};
use crate::terminal::theme::{ACCENT, BAD, BOLD, Badge, DIM, PLAIN, WARN};

/// The corners, clockwise from the top left, then the top, the side, and where a wire leaves.
type Border = [&'static str; 7];

const LIGHT: Border = ["╭", "╮", "╯", "╰", "─", "│", "┬"];
const HEAVY: Border = ["┏", "┓", "┛", "┗", "━", "┃", "┯"];
const DOUBLE: Border = ["╔", "╗", "╝", "╚", "═", "║", "╤"];

/// A group looks like the first of these that any of its members is.
const URGENCY: [NodeStatus; 6] = [
    NodeStatus::AwaitingInput,
    NodeStatus::Running,
    NodeStatus::Failed,
    NodeStatus::Paused,
    NodeStatus::Pending,
    NodeStatus::Completed,
];

#[derive(Clone, Copy)]
pub(super) struct CardView<'a> {
    pub snapshot: &'a Snapshot,
    pub run: &'a Run,
    pub card: usize,
}

impl CardView<'_> {
    pub fn lines(self, width: usize, is_selected: bool, leads_on: bool) -> [Line<'static>; 4] {
        let (totals, node, size) =
            (&self.snapshot.totals[self.card], self.snapshot.lead(self.card), self.size());
        let status = URGENCY.into_iter().find(|status| totals.counts.of(*status) > 0).unwrap_or(node.status);
        let badge = Badge::of_status(status, self.run)
            .warned_if(status == NodeStatus::Completed && totals.warned > 0);
        let [top_left, top_right, bottom_right, bottom_left, flat, side, outlet] = match is_selected {
            _ if size > 1 => DOUBLE,
            true => HEAVY,
            false => LIGHT,
        };
        let edge = |piece: String| Span::styled(piece, badge.style);

        let times = if size > 1 { format!(" ×{}", text::thousands(size)) } else { String::new() };
        let name: Style = if is_selected { badge.style.not_dim().bold().reversed() } else { BOLD };
        let label = text::span(&self.snapshot.diagram.cards[self.card].label, PLAIN);
        let label = text::fit(label, width.saturating_sub(6 + times.chars().count()));
        let title = Span::styled(format!(" {label}{times} "), name);
        let rest = flat.repeat(width.saturating_sub(title.width() + 3));
        let top = vec![edge(format!("{top_left}{flat}")), title, edge(rest + top_right)];

        let half = width / 2 - 1;
        let count = text::thousands(node.parent_count);
        let parents =
            [format!(" {count} parents "), format!(" ↑{count} ")].map(|words| Span::styled(words, DIM));
        let is_shown = |parents: &Span<'_>| size == 1 && node.parent_count > 1 && parents.width() < half;
        let parents = parents.into_iter().find(is_shown).unwrap_or_default();
        let middle = if leads_on { outlet } else { flat };
        let (left, right) = (flat.repeat(half), flat.repeat(half - parents.width()));
        let bottom =
            vec![edge(format!("{bottom_left}{left}{middle}{right}")), parents, edge(bottom_right.into())];

        let [first, second] = if size > 1 { self.of_group(width - 4) } else { self.of_node(node, width - 4) };
        let framed = |line: Line<'static>| {
            let spans = [edge(format!("{side} "))].into_iter().chain(line.spans);
            spans.chain([edge(format!(" {side}"))]).collect()
        };
        [top.into(), framed(first), framed(second), bottom.into()]
    }

    /// The card in full, in two lines.
    pub fn strip(self) -> [Line<'static>; 2] {
        let (totals, node) = (&self.snapshot.totals[self.card], self.snapshot.lead(self.card));
        let name = text::span(&self.snapshot.diagram.cards[self.card].label, BOLD);
        if self.size() > 1 {
            let size = Span::styled(counted(self.size(), noun(node.kind)), DIM);
            let facts = [name, size, Span::styled(totals.time_taken(self.run), DIM)];
            let facts = text::dotted(facts.into_iter().chain(spending(&totals.usage)));
            let warned =
                (totals.warned > 0).then(|| Span::styled(format!("{} with warnings", totals.warned), WARN));
            return [facts, text::dotted(tally(&totals.counts, self.run, true).into_iter().chain(warned))];
        }
        let parent = node.parents.first().and_then(|id| self.snapshot.place_of(id));
        let parents = match (parent, node.parent_count) {
            (_, 0) => String::new(),
            (Some(parent), 1) => format!("after {}", self.snapshot.nodes[parent].name),
            (_, count) => counted(count, "parent"),
        };
        let attempts = attempts(node);
        let facts = [&*node.id, &parents, &attempts, node.model.as_deref().unwrap_or_default()];
        let facts = [name].into_iter().chain(facts.map(|fact| text::span(fact, DIM)));
        let said = text::span(gist(node, self.run), gist_style(node, PLAIN));
        [text::dotted(facts.chain(spending(&totals.usage))), said.into()]
    }

    fn size(self) -> usize {
        self.snapshot.diagram.cards[self.card].members.len()
    }

    fn of_node(self, node: &Node, width: usize) -> [Line<'static>; 2] {
        let (badge, usage) = (Badge::of_node(node, self.run).span(), node.usage.unwrap_or_default());
        let time = Some(time_taken(node, self.run)).filter(|time| badge.width() + time.len() < width);
        let [tokens, cost] = spending(&usage);
        let note = match (&node.error, node.status) {
            (Some(error), _) => text::span(&error.code, BAD),
            (_, NodeStatus::AwaitingInput) => text::span(gist(node, self.run), ACCENT),
            _ if !node.warnings.is_empty() => text::span(&node.warnings[0].code, WARN),
            _ if node.held > 0 => Span::styled(format!("{} held", node.held), WARN),
            (_, NodeStatus::Pending) => Span::styled(self.blocker(), DIM),
            _ if tokens.content.is_empty() => Span::styled(noun(node.kind), DIM),
            _ if tokens.width() + cost.width() < width => tokens,
            _ => Span::styled(units::tokens(&usage) + " tok", DIM),
        };
        [
            text::spread(badge, Span::styled(time.unwrap_or_default(), DIM), width),
            text::spread(note, cost, width),
        ]
    }

    fn of_group(self, width: usize) -> [Line<'static>; 2] {
        let totals = &self.snapshot.totals[self.card];
        let are_alike = totals.counts.of(self.snapshot.lead(self.card).status) == totals.counts.total();
        let counts = tally(&totals.counts, self.run, are_alike);
        let counts: Line<'_> = counts.into_iter().flat_map(|count| [" ".into(), count]).skip(1).collect();
        let time = Some(totals.time_taken(self.run)).filter(|time| counts.width() + time.len() < width);
        let [tokens, cost] = spending(&totals.usage);
        let spent = match totals.warned {
            0 if cost.content.is_empty() => tokens,
            0 => cost,
            warned => Span::styled(format!("! {}", text::thousands(warned)), WARN),
        };
        let room = width.saturating_sub(spent.width() + usize::from(spent.width() > 0));
        [
            text::spread(counts, Span::styled(time.unwrap_or_default(), DIM), width),
            text::spread(bar(&totals.counts, self.run, room), spent, width),
        ]
    }

    /// Why a node has not started. A node is only added once its parents have ended.
    fn blocker(self) -> &'static str {
        match self.run.status {
            RunStatus::Running if self.run.owner.is_some() => "waits for a slot",
            RunStatus::Pending => "waits for a worker",
            _ => "waits for a resume",
        }
    }
}
