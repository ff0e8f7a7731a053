//! A run's graph as cards on a page, few enough to take in. Both viewers draw it.

mod fold;
mod layout;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use callboard_client::Outline;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Diagram {
    /// By row, and then by column.
    pub cards: Vec<Card>,
    pub edges: Vec<Edge>,
}

/// One node, or a group of nodes that are alike.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Card {
    pub label: String,
    /// Places in the outline's nodes, in order.
    pub members: Vec<usize>,
    pub row: usize,
    /// From the left. The cards of a row are at least 1 apart.
    pub column: f64,
}

/// From a card to one in a lower row, each by its place in [`Diagram::cards`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
}

/// The nodes that lead to a join, and those that follow it.
type Link<'a> = (&'a [usize], &'a [usize]);

impl Diagram {
    pub fn of(outline: &Outline) -> Self {
        let names: Vec<_> = outline.nodes.iter().map(|node| node.name.as_str()).collect();
        let links: Vec<_> =
            outline.joins.iter().map(|join| (&join.parents[..], &join.children[..])).collect();
        Self::draw(&names, &links)
    }

    fn draw(names: &[&str], links: &[Link<'_>]) -> Self {
        let mut cards = fold::cards(names, links);
        let edges = edges_between(&cards, names.len(), links);
        layout::place(&mut cards, &edges);
        cards.sort_by(|a, b| a.row.cmp(&b.row).then(a.column.total_cmp(&b.column)));
        Self { edges: edges_between(&cards, names.len(), links), cards }
    }
}

fn edges_between(cards: &[Card], nodes: usize, links: &[Link<'_>]) -> Vec<Edge> {
    let mut card_of = vec![0; nodes];
    for (place, card) in cards.iter().enumerate() {
        card.members.iter().for_each(|&member| card_of[member] = place);
    }
    let cards_of = |nodes: &[usize]| nodes.iter().map(|&node| card_of[node]).collect::<BTreeSet<_>>();
    let mut edges = BTreeSet::new();
    for (parents, children) in links {
        let children = cards_of(children);
        for from in cards_of(parents) {
            let below = children.iter().filter(|&&to| cards[from].row < cards[to].row);
            edges.extend(below.map(|&to| Edge { from, to }));
        }
    }
    edges.into_iter().collect()
}
