//! Where the cards of a diagram go on a grid of cells, and the wires between them.
//!
//! Between two rows, cards that lead to the same cards share one net: a horizontal bus that each of
//! them joins. Two nets never share a cell but where they cross, so every wire can be followed.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagram::Diagram;

pub(super) const CARD_HEIGHT: i32 = 4;
/// Room for a wire between two cards, with a space on either side.
const GUTTER: i32 = 3;
const NARROWEST: i32 = 23;
const WIDEST: i32 = 35;

#[derive(Default)]
pub(super) struct Wiring {
    pub card_width: i32,
    /// The top left corner of each card.
    pub corners: Vec<(i32, i32)>,
    /// Whether a wire leaves each card.
    pub leads_on: Vec<bool>,
    pub nets: Vec<Net>,
    /// The leftmost column that is used, and the one after the rightmost.
    pub across: (i32, i32),
    pub height: i32,
}

/// Wires from one row to the next.
#[derive(Debug, Default)]
pub(super) struct Net {
    /// The columns where it comes in.
    pub inlets: Vec<i32>,
    /// The columns where it meets a card.
    pub outlets: Vec<i32>,
    /// The column where it passes between the next row's cards.
    pub lane: Option<i32>,
    /// Its first line, the line of its bus, and the first line of the next row.
    pub top: i32,
    pub bus: i32,
    pub bottom: i32,
}

impl Net {
    pub fn span(&self) -> (i32, i32) {
        let columns = || self.inlets.iter().chain(&self.outlets).chain(&self.lane).copied();
        (columns().min().unwrap_or(0), columns().max().unwrap_or(0))
    }
}

impl Wiring {
    /// With cards as wide as a page of `width` cells allows.
    pub fn of(diagram: &Diagram, width: i32) -> Self {
        let columns = diagram.cards.iter().map(|card| card.column).fold(0.0, f64::max) + 1.0;
        let card_width =
            ((f64::from(width + GUTTER) / columns) as i32 - GUTTER - 1).clamp(NARROWEST - 1, WIDEST) | 1;
        let left = |column: f64| (column * f64::from(card_width + GUTTER)).round() as i32;
        let corners = diagram.cards.iter().map(|card| (left(card.column), 0)).collect();
        let mut targets = vec![Vec::new(); diagram.cards.len()];
        diagram.edges.iter().for_each(|edge| targets[edge.from].push(edge.to));
        targets.iter_mut().for_each(|targets| targets.sort_unstable());
        let leads_on = targets.iter().map(|targets| !targets.is_empty()).collect();
        let mut wiring = Self { card_width, corners, leads_on, ..Self::default() };

        // For each set of cards that wires are still on their way to, the columns of those wires.
        let mut underway = BTreeMap::<Vec<usize>, Vec<i32>>::new();
        let mut first = 0;
        for row in diagram.cards.chunk_by(|a, b| a.row == b.row) {
            let row = first..first + row.len();
            first = row.end;
            underway = wiring.reach(row.clone(), underway);
            for card in row {
                wiring.corners[card].1 = wiring.height;
                if wiring.leads_on[card] {
                    underway.entry(std::mem::take(&mut targets[card])).or_default().push(wiring.middle(card));
                }
            }
            wiring.height += CARD_HEIGHT;
        }
        let cards = wiring.corners.iter().map(|(x, _)| (*x, x + card_width - 1));
        let spans = cards.chain(wiring.nets.iter().map(Net::span));
        wiring.across = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).map_or((0, 0), |(a, b)| (a, b + 1));
        wiring
    }

    pub fn middle(&self, card: usize) -> i32 {
        self.corners[card].0 + self.card_width / 2
    }

    /// Takes the wires down to `row`, and gives those that go on past it.
    fn reach(
        &mut self,
        row: std::ops::Range<usize>,
        underway: BTreeMap<Vec<usize>, Vec<i32>>,
    ) -> BTreeMap<Vec<usize>, Vec<i32>> {
        let mut taken: BTreeSet<i32> = underway.values().flatten().copied().collect();
        let (mut onward, mut nets) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (targets, inlets) in underway {
            let (here, later) = targets.split_at(targets.partition_point(|card| *card < row.end));
            let mut claim = |near: i32, allowed: &dyn Fn(i32) -> bool| {
                let towards = if inlets[0] < near { -1 } else { 1 };
                let around =
                    (0..self.card_width * 100).flat_map(|by| [near + by * towards, near - by * towards]);
                let is_free = |x: &i32| inlets.contains(x) || taken.range(x - 1..=x + 1).next().is_none();
                let found = around.filter(|x| allowed(*x)).find(is_free).unwrap_or(near);
                taken.insert(found);
                found
            };
            let outlet = |&card: &usize| {
                claim(self.middle(card), &|x| (x - self.middle(card)).abs() < self.card_width / 2)
            };
            let outlets = here.iter().map(outlet).collect();
            let is_clear = |x: i32| {
                self.corners[row.clone()].iter().all(|(left, _)| x < left - 1 || x > left + self.card_width)
            };
            let lane = (!later.is_empty()).then(|| claim(inlets[0], &is_clear));
            if let Some(lane) = lane {
                onward.entry(later.to_vec()).or_default().push(lane);
            }
            nets.push(Net { inlets, outlets, lane, top: self.height, ..Net::default() });
        }
        // Buses that do not overlap share a line. The arrows have one of their own.
        nets.sort_by_key(Net::span);
        let mut ends = Vec::<i32>::new();
        for net in &mut nets {
            let (left, right) = net.span();
            net.bus = net.top;
            if left < right {
                let track = ends.iter().position(|end| end + 1 < left).unwrap_or(ends.len());
                ends.resize(ends.len().max(track + 1), right);
                (ends[track], net.bus) = (right, net.top + track as i32);
            }
        }
        if row.start > 0 {
            self.height += ends.len() as i32 + 1;
        }
        self.nets.extend(nets.into_iter().map(|net| Net { bottom: self.height, ..net }));
        onward
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagram::{Card, Edge};

    /// The cards that one reaches by following the wire in column `x` down from line `y`.
    fn follow(wiring: &Wiring, x: i32, y: i32) -> Vec<usize> {
        let nets: Vec<_> = wiring.nets.iter().filter(|net| net.top == y && net.inlets.contains(&x)).collect();
        assert!(nets.len() <= 1, "two nets share a wire: {nets:?}");
        let Some(net) = nets.first() else { return Vec::new() };
        let covers = |x: i32| {
            let is_over = |&(left, top): &(i32, i32)| {
                top == net.bottom && (left..left + wiring.card_width).contains(&x)
            };
            wiring.corners.iter().position(is_over)
        };
        assert_eq!(net.lane.and_then(covers), None, "a wire goes through a card");
        let later = net.lane.map(|lane| follow(wiring, lane, net.bottom + CARD_HEIGHT)).unwrap_or_default();
        net.outlets.iter().map(|x| covers(*x).unwrap()).chain(later).collect()
    }

    #[test]
    fn the_wires_are_the_edges_and_no_two_nets_run_together() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..200 {
            let mut cards = Vec::new();
            for row in 0..5 {
                let offset = random.f64();
                let card = |place| Card {
                    label: String::new(),
                    members: Vec::new(),
                    row,
                    column: offset + f64::from(place),
                };
                cards.extend((0..random.u32(1..4)).map(card));
            }
            let pairs = (0..cards.len()).flat_map(|from| (0..cards.len()).map(move |to| Edge { from, to }));
            let edges = pairs
                .filter(|edge| cards[edge.from].row < cards[edge.to].row && random.u8(..6) == 0)
                .collect();
            let diagram = Diagram { cards, edges };
            let wiring = Wiring::of(&diagram, 120);
            let wired = (0..diagram.cards.len()).flat_map(|from| {
                let reached = follow(&wiring, wiring.middle(from), wiring.corners[from].1 + CARD_HEIGHT);
                reached.into_iter().map(move |to| Edge { from, to })
            });
            assert_eq!(wired.collect::<Vec<_>>(), diagram.edges);
            for (place, a) in wiring.nets.iter().enumerate() {
                for b in wiring.nets[..place].iter().filter(|b| b.top == a.top) {
                    let columns = |net: &Net| -> BTreeSet<i32> {
                        net.inlets.iter().chain(&net.outlets).chain(&net.lane).copied().collect()
                    };
                    assert!(columns(a).is_disjoint(&columns(b)), "{a:?} {b:?}");
                    let ((a0, a1), (b0, b1)) = (a.span(), b.span());
                    assert!(a.bus != b.bus || a0 == a1 || b0 == b1 || a1 < b0 || b1 < a0, "{a:?} {b:?}");
                }
            }
        }
    }
}
