//! How an opened node looks.

use callboard_client::{NodeDetail, Run};
use callboard_engine::{NodeKind, NodeStatus};
use callboard_sdk::Role;
use ratatui::text::{Line, Span};

use super::transcript::{TranscriptStyle, spaced};
use super::{Mode, StageView};
use crate::output::spinner;
use crate::report;
use crate::terminal::chrome::{self, Hint, Notice, Page};
use crate::terminal::feed::time_taken;
use crate::terminal::text::{self, Lines};
use crate::terminal::theme::{ACCENT, BAD, BOLD, BUSY, Badge, DIM, GOOD, WARN};

impl StageView {
    pub fn draw(&mut self, page: &mut Page<'_>, run: &Run, notice: Option<&Notice>) {
        let mode = self.mode(run);
        page.foot(notice, &self.hints(mode, run));
        let Some(detail) = &self.detail else {
            page.top(chrome::trail([&*run.name]));
            return page.placeholder("Loading…");
        };
        heading(page, detail, run);
        let format = TranscriptStyle { width: page.width(), in_full: self.in_full };
        let tail = self.tail(format, detail, mode, run);
        self.draw_input(page, mode, run);
        let wanted = (format, self.chats == 0);
        self.painted.take_if(|(made_for, _)| *made_for != wanted);
        let (_, lines) =
            self.painted.get_or_insert_with(|| (wanted, format.transcript(&self.transcript, wanted.1)));
        if self.answering.is_some() {
            // A question belongs just over its answer.
            page.take_top(page.height().saturating_sub(lines.len() + tail.len() + 1));
        }
        self.scroll.draw(page, &[lines, &tail]);
    }

    fn draw_input(&mut self, page: &mut Page<'_>, mode: Mode, run: &Run) {
        let is_answering = self.is_answering(run);
        if let Some(answering) = self.answering.as_mut().filter(|_| is_answering) {
            return answering.draw(page);
        }
        let placeholder = match mode {
            Mode::ReadOnly(reason) => return page.bottom(Span::styled(reason, DIM)),
            Mode::Running => "Steer this stage",
            Mode::Paused => "Enter resumes it, with a message if you write one",
            Mode::Waiting => "A message, held until the stage goes on",
            Mode::Chat => "Ask about its work. The run's results do not change",
        };
        let place = page.take_bottom(self.composer.height(page.width(), page.height() / 3));
        self.composer.draw(page, place, placeholder, true);
    }

    fn hints(&self, mode: Mode, run: &Run) -> Vec<Hint> {
        if self.is_copying {
            return vec![("copy mode", "select text with the mouse"), ("ctrl+t", "done")];
        }
        let is_stage = self.detail.as_ref().is_some_and(|detail| detail.node.kind == NodeKind::Stage);
        let mut hints: Vec<Hint> = match (&self.answering, mode) {
            (Some(answering), _) if self.is_answering(run) => {
                answering.hints().into_iter().chain(is_stage.then_some(("tab", "write a message"))).collect()
            }
            (_, Mode::ReadOnly(_)) => vec![("↑↓", "scroll")],
            (Some(_), _) => vec![("enter", "send"), ("tab", "answer the question")],
            (_, Mode::Running) => vec![("enter", "steer"), ("ctrl+f", "follow up"), ("esc", "pause")],
            (_, Mode::Paused) => {
                vec![("enter", "resume"), ("ctrl+s", "hold a steer"), ("ctrl+f", "hold a follow-up")]
            }
            (_, Mode::Waiting) => vec![("enter", "steer"), ("ctrl+f", "follow up")],
            (_, Mode::Chat) if self.chats > 0 => vec![("enter", "send"), ("esc", "stop")],
            (_, Mode::Chat) => vec![("enter", "send"), ("ctrl+j", "new line")],
        };
        hints.extend(is_stage.then_some(("ctrl+o", if self.in_full { "less" } else { "detail" })));
        hints.extend([("ctrl+t", "copy"), ("ctrl+x", "back")]);
        hints
    }

    /// What comes after the saved conversation.
    fn tail(&self, format: TranscriptStyle, detail: &NodeDetail, mode: Mode, run: &Run) -> Lines {
        let (node, mut lines) = (&detail.node, Lines::new());
        let problem = |code, message, help| spaced(chrome::problem(code, message, help, format.width));
        let is_busy = mode == Mode::Running || self.chats > 0;
        let unsaved = self.live.unsaved(&self.transcript).filter(|_| is_busy || mode == Mode::Chat);
        lines.extend(unsaved.iter().flat_map(|text| format.reply(text)));
        let asked = self.exchanges.iter().rev().find_map(|event| event.question.as_ref());
        let asked = detail.question.as_ref().or(asked.filter(|_| node.kind == NodeKind::Prompt));
        if let Some(question) = asked {
            let asked = text::paragraph(&question.message, BOLD, format.width.saturating_sub(2));
            lines.extend(spaced(text::hang(asked, Span::styled("? ", ACCENT.bold()), "  ".into())));
        }
        match (&detail.value, &detail.text) {
            (Some(value), _) if self.transcript.is_empty() => {
                let label = if node.kind == NodeKind::Prompt { "answer" } else { "result" };
                lines.extend(format.value(label, &report::value(value)));
            }
            (_, Some(text)) if self.transcript.is_empty() => lines.extend(format.reply(text)),
            _ => {}
        }
        for answer in self.exchanges.iter().filter(|event| event.via.as_deref() == Some(crate::terminal::VIA))
        {
            let (by, said) =
                (answer.by.as_deref().unwrap_or_default(), answer.message.as_deref().unwrap_or_default());
            let note = text::span(&format!("{by} answered {said} in the viewer"), DIM);
            lines.extend(spaced(vec![vec![Span::styled("✓ ", GOOD), note].into()]));
        }
        for warning in &node.warnings {
            lines.extend(spaced(chrome::warning(warning, format.width)));
        }
        if let Some(error) = &node.error {
            lines.extend(problem(&error.code, &error.message, error.help.as_deref()));
        }
        if let Some(error) = &self.transcript_error {
            lines.extend(problem(&error.code, &error.message, error.help.as_deref()));
        }
        if let Some(reason) = node.summary.as_ref().filter(|_| node.status == NodeStatus::Skipped) {
            lines.extend(format.value("skipped", reason));
        }
        let held = if mode == Mode::Running { "queued" } else { "held" };
        for (messages, state, style) in
            [(&detail.held_messages, held, WARN), (&detail.undelivered, "never delivered", BAD)]
        {
            for message in messages {
                let kind = if message.delivery == "followUp" { "follow-up" } else { message.delivery };
                lines.extend(format.message(state, kind, style, &message.text));
            }
        }
        if is_busy && !self.is_copying {
            lines.push(Span::styled(format!("{} {}", spinner(), self.doing(unsaved.is_some())), BUSY).into());
        } else if run.owner.is_none() && run.resumable && matches!(mode, Mode::Paused | Mode::Waiting) {
            let note = match mode {
                Mode::Paused => "No process has this run. Enter resumes the stage in a background one.",
                _ => "No process has this run. What you send is saved; r on the graph resumes it.",
            };
            lines.extend(text::paragraph(note, DIM, format.width));
        }
        lines.pop_if(|line| line.spans.is_empty());
        lines
    }

    fn doing(&self, is_writing: bool) -> &'static str {
        let last = self.transcript.last();
        match last.filter(|entry| entry.role == Role::Assistant && !entry.tool_calls.is_empty()) {
            _ if self.live.is_waiting => "waiting on a rate limit or retry",
            _ if is_writing => "writing",
            Some(_) => "using tools",
            None => "working",
        }
    }
}

fn heading(page: &mut Page<'_>, detail: &NodeDetail, run: &Run) {
    let node = &detail.node;
    let state = text::dotted([Badge::of_node(node, run).span(), time_taken(node, run).into()]);
    page.top(text::spread(chrome::trail([&*run.name, &node.name]), state, page.width()));
    let attempts = chrome::attempts(node);
    let facts = [&*node.id, node.model.as_deref().unwrap_or(chrome::noun(node.kind)), &attempts];
    let facts: Line<'_> = text::dotted(facts.map(|fact| text::span(fact, DIM)));
    let spent = text::dotted(chrome::spending(&node.usage.unwrap_or_default()));
    page.top(text::spread(facts, spent, page.width()));
    page.top(page.rule(""));
}
