//! A window on a drawing that may be far larger than the screen.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::wiring::{CARD_HEIGHT, Net};
use crate::terminal::theme::{DIM, PLAIN};

pub(super) struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub area: Rect,
    /// The point of the drawing that is at the window's top left.
    pub origin: (i32, i32),
}

impl Canvas<'_> {
    /// Whether any of the lines from `top` to before `bottom` is in the window.
    pub fn shows(&self, top: i32, bottom: i32) -> bool {
        bottom > self.origin.1 && top < self.origin.1 + i32::from(self.area.height)
    }

    /// Draws what is in the window of `line`. A wide character that an edge would cut is left out.
    pub fn write(&mut self, x: i32, y: i32, line: &Line<'_>) {
        if !self.shows(y, y + 1) {
            return;
        }
        let (mut x, y) = (x - self.origin.0, self.area.y + (y - self.origin.1) as u16);
        for grapheme in line.styled_graphemes(PLAIN) {
            let width = grapheme.symbol.width() as i32;
            if x >= 0 && x + width <= i32::from(self.area.width) {
                self.buffer.set_string(self.area.x + x as u16, y, grapheme.symbol, grapheme.style);
            }
            x += width;
        }
    }

    /// Where a bus meets another net's wire, the wire passes over it.
    pub fn wire(&mut self, nets: &[Net]) {
        let nets: Vec<_> = nets.iter().filter(|net| self.shows(net.top, net.bottom + CARD_HEIGHT)).collect();
        for net in &nets {
            let (left, right) = net.span();
            for x in left.max(self.origin.0)..=right.min(self.origin.0 + i32::from(self.area.width)) {
                let goes_down = net.outlets.contains(&x) || net.lane == Some(x);
                self.stroke(x, net.bus, joint(net.inlets.contains(&x), goes_down, x > left, x < right));
            }
        }
        for net in &nets {
            // A straight net has no bus for others to keep clear of.
            let (left, right) = net.span();
            let below = net.bus + i32::from(left < right);
            net.inlets.iter().for_each(|&x| self.vertical(x, net.top..net.bus));
            net.lane.iter().for_each(|&x| self.vertical(x, below..net.bottom + CARD_HEIGHT));
            for &x in &net.outlets {
                self.vertical(x, below..net.bottom);
                self.stroke(x, net.bottom - 1, "▼");
            }
        }
    }

    fn vertical(&mut self, x: i32, lines: std::ops::Range<i32>) {
        lines.for_each(|y| self.stroke(x, y, "│"));
    }

    fn stroke(&mut self, x: i32, y: i32, symbol: &str) {
        self.write(x, y, &Line::styled(symbol, DIM));
    }
}

fn joint(up: bool, down: bool, left: bool, right: bool) -> &'static str {
    match (up, down, left, right) {
        (_, _, false, false) => "│",
        (false, false, ..) => "─",
        (true, true, true, true) => "┼",
        (true, true, true, false) => "┤",
        (true, true, false, true) => "├",
        (true, false, true, true) => "┴",
        (true, false, true, false) => "╯",
        (true, false, false, true) => "╰",
        (false, true, true, true) => "┬",
        (false, true, true, false) => "╮",
        (false, true, false, true) => "╭",
    }
}
