//! The searchable list of a group's nodes, or of all of a run's.

use callboard_client::Run;
use ratatui::text::Span;

use super::chrome::{Hint, Page};
use super::feed::{Snapshot, gist, gist_style, time_taken};
use super::list::{Column, List};
use super::screen::UserInput;
use super::text;
use super::theme::{Badge, DIM, PLAIN};
use crate::output::units;

pub(super) const HINTS: &[Hint] = &[("↑↓", "move"), ("enter", "open"), ("esc", "back")];

pub(super) struct NodeList {
    /// The id of a node whose group this lists. Without one, it lists all.
    group: Option<String>,
    title: String,
    longest_name: usize,
    list: List,
    selected: Option<String>,
}

impl NodeList {
    pub fn new(group: Option<String>, snapshot: &Snapshot, run: &Run) -> Self {
        let mut list =
            Self { group, title: String::new(), longest_name: 0, list: List::default(), selected: None };
        list.update(snapshot, run);
        list
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn update(&mut self, snapshot: &Snapshot, run: &Run) {
        let card = self.group.as_ref().and_then(|id| snapshot.card_of(id));
        let card = card.map(|card| &snapshot.diagram.cards[card]);
        let members = card.map_or_else(|| (0..snapshot.nodes.len()).collect(), |card| card.members.clone());
        self.title = card.map_or("find", |card| &card.label).to_owned();
        let names = members.iter().map(|&place| Span::raw(&snapshot.nodes[place].name).width());
        self.longest_name = names.max().unwrap_or(0);
        let filter = self.list.filter.text();
        let words = members.into_iter().map(|place| {
            let node = &snapshot.nodes[place];
            // The list shows no ids, so only a whole id matches. A partial match would look like a mistake.
            let id = if filter.split_whitespace().any(|word| word == node.id) { &*node.id } else { "" };
            let warned = if node.warnings.is_empty() { "" } else { "warning" };
            (place, format!("{} {} {warned} {id}", node.name, Badge::of_status(node.status, run).word))
        });
        self.list.narrow(words, self.selected.as_ref().and_then(|id| snapshot.place_of(id)));
    }

    /// The id of the node that `input` opens.
    pub fn handle(&mut self, input: &UserInput, snapshot: &Snapshot, run: &Run) -> Option<String> {
        let opened = self.list.opens(input);
        if opened.is_none() && !self.list.moves(input) && self.list.types(input) {
            self.selected = None;
            self.update(snapshot, run);
        }
        let id = |place: usize| snapshot.nodes[place].id.clone();
        self.selected = self.list.selected().map(id);
        opened.map(id)
    }

    pub fn draw(&mut self, page: &mut Page<'_>, snapshot: &Snapshot, run: &Run) {
        let width = page.width();
        let if_room = |least: usize, cells: usize| if width >= least { cells } else { 0 };
        let columns = [
            Column::words("NAME", self.longest_name.min(width * 2 / 5).max(4)),
            Column::words("STATUS", if run.awaiting_input.is_empty() { 11 } else { 16 }),
            Column::figure("TIME", if_room(50, 6)),
            Column::figure("TOKENS", if_room(70, 6)),
            Column::figure("COST", if run.usage.cost_usd.is_some() { if_room(70, 7) } else { 0 }),
            Column::words("RESULT", 1),
        ];
        let columns = Column::share(columns, 5, width);
        self.list.draw_filter(page, "Type a name or a status", true);
        page.top(Column::heading(&columns));
        self.list.draw(page, "The run has no stages yet.", |place| {
            let node = &snapshot.nodes[place];
            let usage = node.usage.unwrap_or_default();
            let cells = [
                text::span(&node.name, PLAIN),
                Badge::of_node(node, run).span(),
                Span::styled(time_taken(node, run), DIM),
                Span::styled(units::tokens(&usage), DIM),
                Span::styled(units::cost(&usage), DIM),
                text::span(gist(node, run), gist_style(node, DIM)),
            ];
            Column::row(&columns, cells.map(Into::into))
        });
    }
}
