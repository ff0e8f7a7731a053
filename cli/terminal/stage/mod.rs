//! One node, opened: a stage's chat, a question, or a tool's result. This file has what the keys do.

mod live;
mod paint;
mod question;
mod transcript;

use callboard_client::{NodeDetail, Run, RunEvent};
use callboard_engine::command::Delivery;
use callboard_engine::{Error, NodeKind, NodeStatus, RunStatus};
use callboard_sdk::TranscriptEntry;
use crossterm::event::KeyCode;
use live::LiveReply;
use question::AnswerForm;
use transcript::TranscriptStyle;

use super::drafts::Drafts;
use super::editor::Editor;
use super::feed::NodeUpdate;
use super::screen::UserInput;
use super::sheet::Scroll;
use super::text::Lines;

/// What the person wants done to the node.
pub(super) enum StageCommand {
    Send(String, Delivery),
    Answer { prompt: String, text: String },
    Pause,
    Chat(String),
    StopChat,
    Close,
}

/// What can be said to a node.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Running,
    Paused,
    /// It has not started, waits for an answer, or has no process. Messages are held.
    Waiting,
    /// It has completed, and can be talked with beside the run.
    Chat,
    /// Nothing, for this reason.
    ReadOnly(&'static str),
}

#[derive(Default)]
pub(super) struct StageView {
    detail: Option<NodeDetail>,
    transcript: Vec<TranscriptEntry>,
    /// Why the transcript cannot be read.
    transcript_error: Option<Error>,
    exchanges: Vec<RunEvent>,
    live: LiveReply,
    composer: Editor,
    answering: Option<AnswerForm>,
    /// Whether keys go to the composer although a question is open.
    is_composing: bool,
    /// How many turns of a chat are under way or in line.
    pub chats: usize,
    pub is_copying: bool,
    in_full: bool,
    scroll: Scroll,
    /// The lines of the transcript, and what they were made for.
    painted: Option<((TranscriptStyle, bool), Lines)>,
}

impl StageView {
    pub fn new(id: &str, drafts: &mut Drafts) -> Self {
        Self { composer: Editor::new(&drafts.open(id).unwrap_or_default()), ..Self::default() }
    }

    /// Its message and its answer so far, each under the id that it has as a draft.
    pub fn typed(&self, id: &str) -> impl Iterator<Item = (String, String)> + use<> {
        let draft = |open: &AnswerForm| (format!("?{}", open.question.prompt_id), open.editor.text());
        [(id.to_owned(), self.composer.text())].into_iter().chain(self.answering.as_ref().map(draft))
    }

    /// Forgets what was live, as a closed stage gets no updates.
    pub fn close(&mut self) {
        self.is_copying = false;
        if self.chats == 0 {
            self.live = LiveReply::default();
        }
    }

    /// Puts a message that was not delivered back in the composer.
    pub fn give_back(&mut self, text: &str) {
        let typed = self.composer.take();
        self.composer =
            Editor::new(&if typed.is_empty() { text.to_owned() } else { format!("{text}\n{typed}") });
    }

    pub fn apply(&mut self, update: NodeUpdate, drafts: &mut Drafts) {
        match update {
            NodeUpdate::Activity(activity) => self.live.apply(activity, &self.transcript),
            NodeUpdate::Exchanges(exchanges) => self.exchanges = exchanges,
            NodeUpdate::Transcript(Err(error)) => self.transcript_error = Some(error),
            NodeUpdate::Transcript(Ok(transcript)) => {
                self.painted.take_if(|_| transcript != self.transcript);
                (self.transcript, self.transcript_error) = (transcript, None);
            }
            NodeUpdate::Detail(detail) => {
                if detail.question.as_ref() != self.answering.as_ref().map(|answering| &answering.question) {
                    // A question must not take the keys from a message that is half written.
                    self.is_composing = detail.node.kind == NodeKind::Stage && !self.composer.is_empty();
                    self.answering = detail.question.clone().map(|question| {
                        let draft = drafts.open(&format!("?{}", question.prompt_id));
                        AnswerForm::new(question, draft)
                    });
                }
                if self.detail.is_none() && !matches!(detail.node.kind, NodeKind::Stage | NodeKind::Prompt) {
                    self.scroll = Scroll::from_top();
                }
                let was = self.detail.as_ref().map(|old| old.node.status);
                if was == Some(NodeStatus::Running) && detail.node.status != NodeStatus::Running {
                    self.live = LiveReply::default();
                }
                self.detail = Some(*detail);
            }
        }
    }

    pub fn handle(&mut self, input: &UserInput, run: &Run) -> Option<StageCommand> {
        let (mode, is_esc) = (self.mode(run), input.plain() == Some(KeyCode::Esc));
        let is_answering = self.is_answering(run);
        if input.is_ctrl('t') || (is_esc && self.is_copying) {
            self.is_copying ^= true;
            if self.is_copying { self.scroll.stay() } else { self.scroll.follow() }
        } else if input.is_ctrl('o') {
            self.in_full ^= true;
        } else if is_esc && self.chats > 0 {
            self.live = LiveReply::default();
            return Some(StageCommand::StopChat);
        } else if is_esc && mode == Mode::Running {
            return Some(StageCommand::Pause);
        } else if input.is_back() {
            return Some(StageCommand::Close);
        } else if self.scroll.moves(input, !is_answering && self.composer.is_empty()) {
        } else if input.plain() == Some(KeyCode::Tab) && !matches!(mode, Mode::ReadOnly(_)) {
            self.is_composing ^= true;
        } else if let Some(answering) = self.answering.as_mut().filter(|_| is_answering) {
            let prompt = answering.question.prompt_id.clone();
            return answering.handle(input).map(|text| StageCommand::Answer { prompt, text });
        } else if self.detail.is_none() {
            self.composer.handle(if input.plain() == Some(KeyCode::Enter) {
                &UserInput::Tick
            } else {
                input
            });
        } else if !matches!(mode, Mode::ReadOnly(_)) {
            return self.compose(input, mode);
        }
        None
    }

    fn compose(&mut self, input: &UserInput, mode: Mode) -> Option<StageCommand> {
        let delivery = match input.plain() {
            // Enter resumes only if the screen showed the stage as paused, whatever has happened to it since.
            Some(KeyCode::Enter) if mode == Mode::Paused => Delivery::Message,
            Some(KeyCode::Enter) => Delivery::Steer,
            _ if input.is_ctrl('s') => Delivery::Steer,
            _ if input.is_ctrl('f') => Delivery::FollowUp,
            _ => {
                self.composer.handle(input);
                return None;
            }
        };
        if delivery != Delivery::Message && self.composer.text().trim().is_empty() {
            return None;
        }
        self.scroll.follow();
        self.is_composing = false;
        let text = self.composer.take();
        Some(if mode == Mode::Chat { StageCommand::Chat(text) } else { StageCommand::Send(text, delivery) })
    }

    fn is_answering(&self, run: &Run) -> bool {
        self.answering.is_some() && !self.is_composing && takes_messages(run)
    }

    fn mode(&self, run: &Run) -> Mode {
        let Some(node) = self.detail.as_ref().map(|detail| &detail.node) else { return Mode::ReadOnly("") };
        match (node.kind, node.status) {
            (NodeKind::Tool, _) => Mode::ReadOnly("A tool has no chat."),
            (NodeKind::Workflow, _) => Mode::ReadOnly("A child run has no chat."),
            (NodeKind::Prompt, _) => Mode::ReadOnly("Read-only: the question is not open."),
            _ if self.transcript_error.is_some() => {
                Mode::ReadOnly("Read-only: its conversation cannot be read.")
            }
            (_, NodeStatus::Completed) if self.transcript.is_empty() => {
                Mode::ReadOnly("Read-only: its conversation is missing, so there is nothing to go on from.")
            }
            (_, NodeStatus::Completed) => Mode::Chat,
            (_, NodeStatus::Failed | NodeStatus::Skipped | NodeStatus::Cancelled) => {
                Mode::ReadOnly("Read-only: the stage did not complete.")
            }
            _ if !takes_messages(run) => Mode::ReadOnly("Read-only: the run has ended."),
            (_, NodeStatus::Paused) => Mode::Paused,
            (_, NodeStatus::Running) if run.owner.is_some() => Mode::Running,
            _ => Mode::Waiting,
        }
    }
}

fn takes_messages(run: &Run) -> bool {
    match run.status {
        RunStatus::Pending | RunStatus::Running | RunStatus::Paused | RunStatus::Crashed => true,
        RunStatus::Blocked => run.resumable,
        _ => false,
    }
}
