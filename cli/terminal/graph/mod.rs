//! A run's graph, top-down: moving through it, and keeping the right part of it on the screen.

mod canvas;
mod card;
mod wiring;

use callboard_client::Run;
use callboard_engine::{NodeStatus, run_status};
use canvas::Canvas;
use card::CardView;
use crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::Span;
use wiring::{CARD_HEIGHT, Wiring};

use super::chrome::Page;
use super::feed::Snapshot;
use super::screen::UserInput;
use super::text;
use super::theme::DIM;

/// How far one step of the wheel goes, across and down.
const WHEEL: (i32, i32) = (6, 2);

#[derive(Default)]
pub(super) struct GraphView {
    /// The layout for the width of `window`. It is dropped when the diagram changes.
    wiring: Option<Wiring>,
    window: Rect,
    origin: (i32, i32),
    selected: usize,
    /// A node of the card that the person chose. Until they do, the selection follows the work.
    chosen: Option<String>,
    /// Whether the wheel has taken the window away from the selection.
    is_panned: bool,
    /// Whether the last key was the first `g` of `gg`.
    after_g: bool,
}

impl GraphView {
    pub fn update(&mut self, snapshot: &Snapshot) {
        self.wiring = None;
        let with = |status| snapshot.totals.iter().position(|totals| totals.counts.of(status) > 0);
        let busiest =
            [NodeStatus::AwaitingInput, NodeStatus::Running, NodeStatus::Paused, NodeStatus::Failed];
        let chosen = self.chosen.as_ref().and_then(|id| snapshot.card_of(id));
        let selected = chosen.or_else(|| busiest.into_iter().find_map(with)).unwrap_or(self.selected);
        self.selected = selected.min(snapshot.totals.len().saturating_sub(1));
    }

    pub fn select(&mut self, id: &str, snapshot: &Snapshot) {
        (self.chosen, self.is_panned) = (Some(id.to_owned()), false);
        self.selected = snapshot.card_of(id).unwrap_or(self.selected);
    }

    /// The card that `input` opens.
    pub fn handle(&mut self, input: &UserInput, snapshot: &Snapshot) -> Option<usize> {
        let cards = &snapshot.diagram.cards;
        let (at, here) = (self.selected, cards.get(self.selected)?);
        let after_g = std::mem::take(&mut self.after_g);
        let beside = |other: usize| {
            Some(other).filter(|other| cards.get(*other).is_some_and(|card| card.row == here.row))
        };
        let (to, opens) = match (input, input.plain()) {
            (UserInput::Wheel(right, down), _) => {
                self.origin = (self.origin.0 + right * WHEEL.0, self.origin.1 + down * WHEEL.1);
                self.is_panned = true;
                return None;
            }
            (UserInput::Click(spot), _) if self.window.contains(*spot) => {
                let (x, y) = (i32::from(spot.x - self.window.x), i32::from(spot.y - self.window.y));
                (self.card_at(x + self.origin.0, y + self.origin.1), true)
            }
            (_, Some(KeyCode::Enter)) => (Some(at), true),
            (_, Some(key)) => {
                let to = match key {
                    KeyCode::Up => nearest(snapshot, at, -1),
                    KeyCode::Down => nearest(snapshot, at, 1),
                    KeyCode::PageUp => nearest(snapshot, at, -self.rows_in_window()),
                    KeyCode::PageDown => nearest(snapshot, at, self.rows_in_window()),
                    KeyCode::Left => at.checked_sub(1).and_then(beside),
                    KeyCode::Right => beside(at + 1),
                    KeyCode::Char('k') => at.checked_sub(1),
                    KeyCode::Char('j') => Some((at + 1).min(cards.len() - 1)),
                    KeyCode::Char('g') if !after_g => {
                        self.after_g = true;
                        None
                    }
                    KeyCode::Char('g') | KeyCode::Home => Some(0),
                    KeyCode::Char('G') | KeyCode::End => Some(cards.len() - 1),
                    KeyCode::Char('f') => {
                        (self.chosen, self.is_panned) = (None, false);
                        self.update(snapshot);
                        None
                    }
                    _ => None,
                };
                (to, false)
            }
            _ => (None, false),
        };
        self.select(&snapshot.lead(to?).id, snapshot);
        to.filter(|_| opens)
    }

    pub fn draw(&mut self, page: &mut Page<'_>, snapshot: &Snapshot, run: &Run) {
        if snapshot.nodes.is_empty() {
            return page.placeholder(if run_status::is_active(run.status) {
                "No stage has started yet."
            } else {
                "The run has no stages."
            });
        }
        let view = |card| CardView { snapshot, run, card };
        view(self.selected).strip().into_iter().rev().for_each(|line| page.bottom(line));
        let window = Rect { height: page.area.height.saturating_sub(1), ..page.area };
        let kept = self.wiring.take().filter(|_| window.width == self.window.width);
        let wiring = kept.unwrap_or_else(|| Wiring::of(&snapshot.diagram, window.width.into()));
        self.window = window;
        self.scroll_to_selection(&wiring);
        page.bottom(page.rule(text::dotted(self.out_of_sight(&wiring))));
        let mut canvas = Canvas { buffer: page.buffer, area: window, origin: self.origin };
        canvas.wire(&wiring.nets);
        for (card, &(x, y)) in wiring.corners.iter().enumerate() {
            if canvas.shows(y, y + CARD_HEIGHT) {
                let (width, is_selected) = (wiring.card_width as usize, card == self.selected);
                let lines = view(card).lines(width, is_selected, wiring.leads_on[card]);
                (y..).zip(&lines).for_each(|(y, line)| canvas.write(x, y, line));
            }
        }
        self.wiring = Some(wiring);
    }

    /// Moves the window as little as it can to show the selection, and centres a drawing that fits.
    fn scroll_to_selection(&mut self, wiring: &Wiring) {
        // For one axis: the drawing's bounds, then the card's start and size, and the margin to keep around it.
        let along =
            |mut origin: i32, window: u16, (first, end): (i32, i32), [start, size, margin]: [i32; 3]| {
                let window = i32::from(window);
                if end - first <= window {
                    return first - (window - end + first) / 2;
                }
                if !self.is_panned {
                    let margin = margin.min((window - size) / 2).max(0);
                    origin = origin.max(start + size + margin - window).min(start - margin);
                }
                origin.clamp(first, end - window)
            };
        let ((x, y), width) = (wiring.corners[self.selected], wiring.card_width);
        let left = along(self.origin.0, self.window.width, wiring.across, [x, width, width + 3]);
        let top =
            along(self.origin.1, self.window.height, (0, wiring.height), [y, CARD_HEIGHT, CARD_HEIGHT + 2]);
        self.origin = (left, top.max(-1));
    }

    /// How many cards lie beyond each edge of the window.
    fn out_of_sight(&self, wiring: &Wiring) -> Vec<Span<'static>> {
        let mut beyond = [("▲", 0), ("▼", 0), ("◀", 0), ("▶", 0)];
        for (x, y) in wiring.corners.iter().map(|(x, y)| (x - self.origin.0, y - self.origin.1)) {
            let (width, height) = (i32::from(self.window.width), i32::from(self.window.height));
            let sides = [y < 0, y + CARD_HEIGHT > height, x < 0, x + wiring.card_width > width];
            sides.iter().position(|is_out| *is_out).into_iter().for_each(|side| beyond[side].1 += 1);
        }
        let beyond = beyond.into_iter().filter(|(_, count)| *count > 0);
        beyond
            .map(|(arrow, count)| Span::styled(format!("{arrow} {} more", text::thousands(count)), DIM))
            .collect()
    }

    fn card_at(&self, x: i32, y: i32) -> Option<usize> {
        let wiring = self.wiring.as_ref()?;
        wiring.corners.iter().position(|&(left, top)| {
            (left..left + wiring.card_width).contains(&x) && (top..top + CARD_HEIGHT).contains(&y)
        })
    }

    fn rows_in_window(&self) -> isize {
        (i32::from(self.window.height) / (CARD_HEIGHT + 1)).max(1) as isize
    }
}

/// The card that is `rows` below `from`: one that an edge joins it to if there is any, and then the closest.
fn nearest(snapshot: &Snapshot, from: usize, rows: isize) -> Option<usize> {
    let (cards, edges) = (&snapshot.diagram.cards, &snapshot.diagram.edges);
    let row = cards[from].row.saturating_add_signed(rows).min(cards.last()?.row);
    let joined = edges.iter().filter(|edge| edge.from == from || edge.to == from);
    let joined: Vec<_> = joined.map(|edge| edge.from + edge.to - from).collect();
    let distance = |card: &usize| ((cards[*card].column - cards[from].column).abs() * 100.0) as u64;
    (0..cards.len())
        .filter(|card| cards[*card].row == row)
        .min_by_key(|card| (!joined.contains(card), distance(card)))
}
