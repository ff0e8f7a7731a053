//! Giving each card its column.

use itertools::Itertools;
use rust_sugiyama::configure::{Config, RankingType};

use super::{Card, Edge};

/// Past this many cards and rows crossed by edges, untangling takes too long for a live picture.
const MOST_TO_UNTANGLE: usize = 400;

/// `cards` are in order of row.
pub(super) fn place(cards: &mut [Card], edges: &[Edge]) {
    let span: usize = edges.iter().map(|edge| cards[edge.to].row - cards[edge.from].row).sum();
    if cards.len() + span <= MOST_TO_UNTANGLE {
        untangle(cards, edges);
    }
    for row in cards.chunk_by_mut(|a, b| a.row == b.row) {
        spread(row);
    }
    let leftmost = cards.iter().map(|card| card.column).fold(f64::INFINITY, f64::min);
    cards.iter_mut().for_each(|card| card.column -= leftmost);
}

fn untangle(cards: &mut [Card], edges: &[Edge]) {
    // One vertex above all keeps the graph in one piece.
    let top = cards.len() as u32;
    let first = (0..top).filter(|&card| edges.iter().all(|edge| edge.to != card as usize));
    let links: Vec<_> = first
        .map(|card| (top, card))
        .chain(edges.iter().map(|edge| (edge.from as u32, edge.to as u32)))
        .collect();
    let vertices: Vec<_> = (0..=top).map(|vertex| (vertex, (0.0, 0.0))).collect();
    let config = Config { vertex_spacing: 1.0, ranking_type: RankingType::Up, ..Config::default() };
    let layouts = rust_sugiyama::from_vertices_and_edges(&vertices, &links, &config);
    for (vertex, (x, _)) in layouts.into_iter().flat_map(|(places, ..)| places) {
        if let Some(card) = cards.get_mut(vertex) {
            card.column = (x * 2.0).round() / 2.0;
        }
    }
    // Cards with the same neighbours can swap places freely, so they keep the order of their calls.
    let neighbours = |card: usize| {
        let ends = edges.iter().filter(move |edge| edge.from == card || edge.to == card);
        ends.map(|edge| edge.from + edge.to - card).sorted().collect_vec()
    };
    let twins = (0..cards.len()).into_group_map_by(|&card| (cards[card].row, neighbours(card)));
    for twins in twins.into_values() {
        let columns = twins.iter().map(|&card| cards[card].column).sorted_by(f64::total_cmp);
        twins.into_iter().zip(columns).for_each(|(card, column)| cards[card].column = column);
    }
}

/// Pushes a row's cards apart, about their middle.
fn spread(row: &mut [Card]) {
    let mut cards: Vec<_> = row.iter_mut().collect();
    cards.sort_by(|a, b| a.column.total_cmp(&b.column));
    let (mut next, mut pushed) = (f64::NEG_INFINITY, 0.0);
    for card in &mut cards {
        pushed = (next - card.column).max(0.0);
        card.column += pushed;
        next = card.column + 1.0;
    }
    cards.iter_mut().for_each(|card| card.column -= pushed / 2.0);
}
