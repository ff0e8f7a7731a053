//! What frames every view: the heading, the rules, and the keys and the notice at the foot.

use std::time::{Duration, Instant};

use callboard_client::{Node, Run, Usage};
use callboard_engine::{Counts, Error, NodeKind, NodeStatus};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::{self, Lines};
use super::theme::{ACCENT, BAD, BOLD, Badge, DIM, GOOD, PLAIN, WARN};
use crate::output::units;
use crate::report;

/// A key, and what it does.
pub(super) type Hint = (&'static str, &'static str);

const NOTICE_LASTS: Duration = Duration::from_secs(6);

/// Statuses in the order in which counts and bars show them.
const STATUSES: [NodeStatus; 8] = [
    NodeStatus::Completed,
    NodeStatus::Failed,
    NodeStatus::AwaitingInput,
    NodeStatus::Running,
    NodeStatus::Paused,
    NodeStatus::Pending,
    NodeStatus::Skipped,
    NodeStatus::Cancelled,
];

/// The part of the screen that is still free. Lines are taken from its top and its bottom.
pub(super) struct Page<'a> {
    pub area: Rect,
    pub buffer: &'a mut Buffer,
}

impl Page<'_> {
    pub fn width(&self) -> usize {
        self.area.width.into()
    }

    pub fn height(&self) -> usize {
        self.area.height.into()
    }

    pub fn take_top(&mut self, lines: usize) -> Rect {
        let taken = Rect { height: lines.min(self.height()) as u16, ..self.area };
        self.area = Rect { y: taken.bottom(), height: self.area.height - taken.height, ..self.area };
        taken
    }

    pub fn take_bottom(&mut self, lines: usize) -> Rect {
        let height = lines.min(self.height()) as u16;
        self.area.height -= height;
        Rect { y: self.area.bottom(), height, ..self.area }
    }

    pub fn top(&mut self, line: impl Into<Line<'static>>) {
        let place = self.take_top(1);
        self.put(place, line.into());
    }

    pub fn bottom(&mut self, line: impl Into<Line<'static>>) {
        let place = self.take_bottom(1);
        self.put(place, line.into());
    }

    /// Says, in the middle of what is left, why there is nothing there.
    pub fn placeholder(&mut self, words: &str) {
        let lines = text::paragraph(words, DIM, self.width());
        self.take_top(self.height().saturating_sub(lines.len()) / 2);
        for mut line in lines {
            line.spans.insert(0, " ".repeat(self.width().saturating_sub(line.width()) / 2).into());
            self.top(line);
        }
    }

    /// A line across the page, with `label` near its right end.
    pub fn rule(&self, label: impl Into<Line<'static>>) -> Line<'static> {
        let label = text::fit(label, self.width().saturating_sub(6));
        if label.width() == 0 {
            return Span::styled("─".repeat(self.width()), DIM).into();
        }
        let start = Span::styled("─".repeat(self.width() - label.width() - 4) + " ", DIM);
        [start].into_iter().chain(label.spans).chain([Span::styled(" ──", DIM)]).collect()
    }

    /// The foot: the notice if there is one, and as many of the keys as fit. The last key always does.
    pub fn foot(&mut self, notice: Option<&Notice>, hints: &[Hint]) {
        let mut hints = hints.to_vec();
        let line = |hints: &[Hint]| -> Line<'static> {
            let spans = hints.iter().flat_map(|(key, effect)| {
                ["  ".into(), Span::styled(*key, BOLD), Span::styled(format!(" {effect}"), DIM)]
            });
            spans.skip(1).collect()
        };
        while hints.len() > 1 && line(&hints).width() > self.width() {
            hints.remove(hints.len() - 2);
        }
        self.bottom(line(&hints));
        if let Some(notice) = notice.filter(|notice| notice.since.elapsed() < NOTICE_LASTS) {
            self.bottom_paragraph(&notice.text, notice.style);
        }
    }

    /// The first three lines of `words`, at the bottom.
    pub fn bottom_paragraph(&mut self, words: &str, style: Style) {
        let lines = text::paragraph(words, style, self.width());
        lines.into_iter().take(3).rev().for_each(|line| self.bottom(line));
    }

    /// A rule at the bottom, which says how many more of `noun` lie below it, if any do.
    pub fn bottom_rule(&mut self, below: usize, noun: &str) {
        let label = if below > 0 { format!("▼ {}", text::counted(below, noun)) } else { String::new() };
        self.bottom(self.rule(Span::styled(label, DIM)));
    }

    fn put(&mut self, place: Rect, line: Line<'static>) {
        if !place.is_empty() {
            self.buffer.set_line(place.x, place.y, &text::fit(line, place.width.into()), place.width);
        }
    }
}

/// What has just happened, shown for a few seconds.
pub(super) struct Notice {
    pub text: String,
    style: Style,
    since: Instant,
}

impl Notice {
    pub fn good(text: impl Into<String>) -> Self {
        Self { text: text.into(), style: GOOD, since: Instant::now() }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self { style: WARN, ..Self::good(text) }
    }

    pub fn of_error(error: &Error) -> Self {
        let help = error.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        Self { style: BAD, ..Self::good(format!("{}: {}{help}", error.code, error.message)) }
    }
}

/// The product's name, and then the way to the present view.
pub(super) fn trail<'a>(steps: impl IntoIterator<Item = &'a str>) -> Line<'static> {
    let mut line = Line::from(Span::styled(" callboard ", ACCENT.bold().reversed()));
    for (number, step) in steps.into_iter().enumerate() {
        line.extend([Span::styled(if number == 0 { " " } else { " › " }, DIM), text::span(step, BOLD)]);
    }
    line
}

/// The run's name and status, over its counts and spending.
pub(super) fn run_heading(page: &mut Page<'_>, run: &Run, within: Option<&str>) {
    let mut name = trail([&*run.name].into_iter().chain(within));
    name.extend(["  ".into(), text::span(units::short_id(&run.run_id), DIM)]);
    let state = text::dotted([Badge::of_run(run).span(), units::duration(run.elapsed_ms).into()]);
    page.top(text::spread(name, state, page.width()));
    let waits = report::warnings::count(run).into_iter().chain(report::states::waits(run));
    let waits = waits.map(|wait| Span::styled(wait, WARN));
    let (spent, waits) = (text::dotted(spending(&run.usage)), waits.collect::<Vec<_>>());
    let line = |in_words| text::dotted(tally(&run.counts, run, in_words).into_iter().chain(waits.clone()));
    let in_words = line(true).width() + spent.width() < page.width();
    page.top(text::spread(line(in_words), spent, page.width()));
    page.top(page.rule(""));
}

/// How many have each status, by its word or only by its mark.
pub(super) fn tally(counts: &Counts, run: &Run, in_words: bool) -> Vec<Span<'static>> {
    let present = STATUSES.into_iter().filter(|status| counts.of(*status) > 0);
    let part = |status| {
        let (badge, count) = (Badge::of_status(status, run), text::thousands(counts.of(status) as usize));
        let words =
            if in_words { format!("{count} {}", badge.word) } else { format!("{} {count}", badge.mark) };
        Span::styled(words, badge.style)
    };
    present.map(part).collect()
}

/// A bar of `width` cells, in which every status that is there has at least one while there is room.
pub(super) fn bar(counts: &Counts, run: &Run, width: usize) -> Line<'static> {
    let present: Vec<_> = STATUSES.into_iter().filter(|status| counts.of(*status) > 0).take(width).collect();
    let (spare, total) = (width - present.len(), counts.total().max(1) as usize);
    let (mut line, mut before) = (Line::default(), 0);
    for status in present {
        let after = before + counts.of(status) as usize;
        let cells = 1 + after * spare / total - before * spare / total;
        let stroke = if matches!(status, NodeStatus::Completed | NodeStatus::Failed) { "━" } else { "─" };
        line.push_span(Span::styled(stroke.repeat(cells), Badge::of_status(status, run).style));
        before = after;
    }
    line
}

/// Tokens and cost. Either may be empty.
pub(super) fn spending(usage: &Usage) -> [Span<'static>; 2] {
    let tokens = units::tokens_named(usage);
    let cost = if tokens.is_empty() { String::new() } else { units::cost(usage) };
    [tokens, cost].map(|part| Span::styled(part, DIM))
}

/// Nothing for a first attempt.
pub(super) fn attempts(node: &Node) -> String {
    if node.attempts > 1 { text::counted(node.attempts as usize, "attempt") } else { String::new() }
}

/// What people call a node of this kind.
pub(super) fn noun(kind: NodeKind) -> &'static str {
    match kind {
        NodeKind::Prompt => "question",
        NodeKind::Workflow => "child run",
        _ => kind.as_str(),
    }
}

/// What casts doubt on a result.
pub(super) fn warning(warning: &callboard_engine::event::Warning, width: usize) -> Lines {
    let code = text::span(&warning.code, WARN.bold());
    let said = [code, " ".into(), Span::styled(text::bounded(&warning.message), PLAIN)];
    text::hang(text::wrap(&said, width.saturating_sub(2)), Span::styled("! ", WARN), "  ".into())
}

/// An error, with what to do about it.
pub(super) fn problem(code: &str, message: &str, help: Option<&str>, width: usize) -> Lines {
    let said = [Span::styled(format!("{code} "), BAD.bold()), Span::styled(text::bounded(message), PLAIN)];
    let mut lines = text::wrap(&said, width.saturating_sub(2));
    lines.extend(help.into_iter().flat_map(|help| text::paragraph(help, DIM, width.saturating_sub(2))));
    text::hang(lines, Span::styled("✗ ", BAD), "  ".into())
}
