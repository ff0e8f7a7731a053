//! Text that scrolls, and the two pages that are nothing else: the keys, and the facts of a run.

use callboard_client::Run;
use crossterm::event::KeyCode;
use ratatui::text::{Line, Span};

use super::chrome::{Hint, Page};
use super::screen::UserInput;
use super::text::{self, Lines};
use super::theme::{ACCENT, BOLD, PLAIN};
use crate::report;

pub(super) const HINTS: &[Hint] = &[("↑↓", "scroll"), ("esc", "back")];

const KEYS: &[(&str, &[Hint])] = &[
    (
        "Graph",
        &[
            ("↑ ↓ ← →", "move by depth and among siblings; the wheel pans"),
            ("j k  gg G", "next and previous card; first and last"),
            ("enter, click", "open a stage, or list a group"),
            ("/  a  f", "find a stage; answer a question; follow the work"),
            ("p  r  i", "pause the run; resume it; its inputs and outputs"),
            ("h esc ctrl+x", "go back; q and ctrl+c leave. The run goes on"),
        ],
    ),
    (
        "Stage",
        &[
            ("enter", "answer, steer, resume a paused stage, or chat"),
            ("ctrl+s ctrl+f", "steer; follow up. A paused stage holds both"),
            ("ctrl+j", "new line"),
            ("esc", "pause the turn, or else go back"),
            ("tab", "switch between the answer and a message"),
            ("ctrl+o", "show prompts and tool calls in full"),
            ("ctrl+t", "copy mode: select text with the mouse"),
            ("pgup pgdn", "scroll"),
            ("ctrl+x", "go back"),
        ],
    ),
];

/// A place in lines that may grow.
#[derive(Default)]
pub(super) struct Scroll {
    /// The first line that is shown. With `None`, the view follows the end.
    top: Option<usize>,
    last_top: usize,
    height: usize,
}

impl Scroll {
    pub fn from_top() -> Self {
        Self { top: Some(0), ..Self::default() }
    }

    pub fn follow(&mut self) {
        self.top = None;
    }

    /// Stays where it is as lines are added.
    pub fn stay(&mut self) {
        self.top.get_or_insert(self.last_top);
    }

    /// Scrolls if `input` is a way to, and says whether it was.
    pub fn moves(&mut self, input: &UserInput, with_arrows: bool) -> bool {
        let page = self.height.saturating_sub(1).max(1) as isize;
        let by = match (input, input.plain()) {
            (UserInput::Wheel(_, down), _) => *down as isize * 3,
            (_, Some(KeyCode::PageUp)) => -page,
            (_, Some(KeyCode::PageDown)) => page,
            (_, Some(KeyCode::Up)) if with_arrows => -1,
            (_, Some(KeyCode::Down)) if with_arrows => 1,
            (_, Some(KeyCode::Home)) if with_arrows => isize::MIN,
            (_, Some(KeyCode::End)) if with_arrows => isize::MAX,
            _ => return false,
        };
        let top = self.top.unwrap_or(self.last_top).min(self.last_top).saturating_add_signed(by);
        self.top = Some(top).filter(|top| *top < self.last_top);
        true
    }

    /// Fills the page with `parts`, over a rule that says how much lies below.
    pub fn draw(&mut self, page: &mut Page<'_>, parts: &[&[Line<'static>]]) {
        self.height = page.height().saturating_sub(1);
        self.last_top = parts.iter().map(|part| part.len()).sum::<usize>().saturating_sub(self.height);
        let top = self.top.unwrap_or(self.last_top).min(self.last_top);
        page.bottom_rule(self.last_top - top, "more line");
        parts.iter().copied().flatten().skip(top).take(self.height).for_each(|line| page.top(line.clone()));
    }
}

#[derive(Clone, Copy)]
pub(super) enum Sheet {
    Keys,
    Facts,
}

impl Sheet {
    pub fn title(self) -> &'static str {
        match self {
            Self::Keys => "keys",
            Self::Facts => "details",
        }
    }

    pub fn lines(self, run: &Run, width: usize) -> Lines {
        if let Self::Facts = self {
            // The heading has its first line already.
            let facts = report::run_details(run).render(false);
            return text::paragraph(facts.split_once('\n').map_or("", |(_, rest)| rest), PLAIN, width);
        }
        let mut lines = Lines::new();
        for (view, keys) in KEYS {
            lines.push(Span::styled(*view, ACCENT.bold()).into());
            let key = |(key, effect): &Hint| {
                Line::from(vec![Span::styled(format!("  {key:16}"), BOLD), (*effect).into()])
            };
            lines.extend(keys.iter().map(key));
            lines.push(Line::default());
        }
        lines.pop();
        lines
    }
}
