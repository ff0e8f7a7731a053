//! The views of one run, and the loop that gives them keys and updates.

use std::collections::HashMap;
use std::time::Duration;

use callboard_client::{Client, Run, RunCache};
use callboard_engine::{Code, NodeStatus, Result, run_status};
use callboard_sdk::Activity;
use crossterm::event::KeyCode;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::chrome::{self, Hint, Notice, Page};
use super::drafts::Drafts;
use super::feed::{Feed, NodeUpdate, Snapshot, Update};
use super::graph::GraphView;
use super::nodes::{self, NodeList};
use super::queue::{CommandQueue, CommandResult, OutgoingMessage};
use super::screen::{Screen, UserInput};
use super::sheet::{self, Scroll, Sheet};
use super::stage::{StageCommand, StageView};
use crate::output;

/// How long leaving waits for the database.
pub(super) const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

/// What the viewer shows first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start<'a> {
    Graph,
    /// The graph, which closes by itself when the run stops.
    Launch,
    Find,
    Stage(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExitTo {
    /// To the picker, if there was one.
    Back,
    Quit,
}

/// Each view lies over the one before it here: the graph, a list or a sheet, and an open node.
pub(super) struct Viewer {
    run: Run,
    snapshot: Snapshot,
    graph: GraphView,
    list: Option<NodeList>,
    sheet: Option<(Sheet, Scroll)>,
    /// The id of the open node.
    focus: watch::Sender<Option<String>>,
    stages: HashMap<String, StageView>,
    drafts: Drafts,
    commands: CommandQueue,
    notice: Option<Notice>,
    ends_with_run: bool,
    updates: (mpsc::UnboundedSender<Update>, mpsc::UnboundedReceiver<Update>),
    feed: JoinSet<()>,
}

impl Viewer {
    pub async fn open(client: &Client, run: &str, start: Start<'_>) -> Result<Self> {
        let cache = RunCache::open(client, run).await?;
        let (run, snapshot) = (cache.run(), Snapshot::of(&cache));
        let mut viewer = Self {
            graph: GraphView::default(),
            list: (start == Start::Find).then(|| NodeList::new(None, &snapshot, &run)),
            sheet: None,
            focus: watch::Sender::new(None),
            stages: HashMap::new(),
            drafts: Drafts::of(client, &run),
            commands: CommandQueue::new(client, &run.run_id),
            notice: None,
            ends_with_run: start == Start::Launch,
            updates: mpsc::unbounded_channel(),
            feed: JoinSet::new(),
            run,
            snapshot,
        };
        viewer.graph.update(&viewer.snapshot);
        if let Start::Stage(stage) = start {
            viewer.open_node(cache.node(stage)?.node.id);
        }
        let (updates, focus) = (viewer.updates.0.clone(), viewer.focus.subscribe());
        viewer.feed.spawn(Feed::new(client, cache, updates).run(focus));
        Ok(viewer)
    }

    pub async fn run(mut self, screen: &mut Screen) -> Result<ExitTo> {
        let leaving = self.interact(screen).await;
        // What was typed before leaving still goes out, or else is kept as a draft.
        let deadline = tokio::time::Instant::now() + LEAVE_TIMEOUT;
        self.commands.stop_chats();
        while self.commands.is_busy()
            && let Ok(done) = tokio::time::timeout_at(deadline, self.commands.next()).await
        {
            done.notice.iter().for_each(|notice| output::note(&notice.text));
            self.finish(done);
        }
        if self.commands.is_busy() {
            let message = "the last command has had no answer yet; check the run before you repeat it";
            output::warn(Code::OwnerSilent, message);
        }
        for OutgoingMessage { stage, text } in self.commands.unconfirmed().iter().rev() {
            self.stages.entry(stage.clone()).or_default().give_back(text);
        }
        if let Err(error) = self.save_drafts() {
            output::warn(Code::HomeUnusable, format!("what you had typed was not kept: {error}"));
        }
        leaving
    }

    fn save_drafts(&mut self) -> std::io::Result<()> {
        self.drafts.save(self.stages.iter().flat_map(|(id, stage)| stage.typed(id)).collect())
    }

    async fn interact(&mut self, screen: &mut Screen) -> Result<ExitTo> {
        loop {
            if !screen.is_behind() {
                // A terminal that is closed gives no time to save. A failure is reported on leaving.
                let _ = self.save_drafts();
                screen.take_mouse(!self.open_stage().is_some_and(|stage| stage.is_copying))?;
                screen.draw(|page| self.draw(page))?;
            }
            let leaving = tokio::select! {
                input = screen.next() => self.handle(&input),
                Some(update) = self.updates.1.recv() => self.catch_up(update),
                done = self.commands.next() => {
                    self.finish(done);
                    None
                }
                Some(Err(ended)) = self.feed.join_next() => std::panic::resume_unwind(ended.into_panic()),
            };
            if let Some(leaving) = leaving {
                screen.take_mouse(true)?;
                return Ok(leaving);
            }
        }
    }

    /// Takes in `first` and all the updates that are behind it.
    fn catch_up(&mut self, first: Update) -> Option<ExitTo> {
        let mut next = Some(first);
        while let Some(update) = next {
            match update {
                Update::Run(run) => self.run = *run,
                Update::Graph(snapshot) => {
                    self.snapshot = *snapshot;
                    self.graph.update(&self.snapshot);
                    self.list.iter_mut().for_each(|list| list.update(&self.snapshot, &self.run));
                }
                Update::Node(id, update) => self.apply(&id, update),
                Update::Unreadable(error) => self.notice = Some(Notice::of_error(&error)),
            }
            next = self.updates.1.try_recv().ok();
        }
        let has_stopped = self.ends_with_run && self.run.owner.is_none();
        self.ends_with_run &= !has_stopped;
        let is_reading = self.focus.borrow().is_some() || self.list.is_some() || self.sheet.is_some();
        (has_stopped && !is_reading).then_some(ExitTo::Quit)
    }

    fn apply(&mut self, id: &str, update: NodeUpdate) {
        let Some(stage) = self.stages.get_mut(id) else { return };
        // A chat is not in the journal, so the feed would be slow to notice it. Touching `focus` has it read now.
        if stage.chats > 0
            && matches!(&update, NodeUpdate::Activity(seen) if !matches!(seen, Activity::Text { .. }))
        {
            self.focus.send_modify(|_| {});
        }
        stage.apply(update, &mut self.drafts);
    }

    fn finish(&mut self, done: CommandResult) {
        self.notice = done.notice.or(self.notice.take());
        if let Some(OutgoingMessage { stage, text }) = done.message.filter(|_| done.is_undelivered) {
            self.stages.entry(stage).or_default().give_back(&text);
        }
        if let Some(stage) = done.chatted {
            self.stages.entry(stage).or_default().chats -= 1;
        }
        self.focus.send_modify(|_| {});
    }

    fn handle(&mut self, input: &UserInput) -> Option<ExitTo> {
        match input {
            UserInput::Quit => return Some(ExitTo::Quit),
            UserInput::Tick => return None,
            _ => self.notice = None,
        }
        let open = self.focus.borrow().clone();
        if let Some(id) = open {
            let command = self.stages.get_mut(&id)?.handle(input, &self.run)?;
            self.queue_command(id, command);
        } else if let Some((_, scroll)) = &mut self.sheet {
            if !scroll.moves(input, true) && matches!(input, UserInput::Key(_)) {
                self.sheet = None;
            }
        } else if let Some(list) = &mut self.list {
            if input.is_back() {
                self.list = None;
            } else if let Some(id) = list.handle(input, &self.snapshot, &self.run) {
                self.open_node(id);
            }
        } else {
            return self.handle_on_graph(input);
        }
        None
    }

    fn handle_on_graph(&mut self, input: &UserInput) -> Option<ExitTo> {
        match input.plain() {
            _ if input.is_back() => return Some(ExitTo::Back),
            Some(KeyCode::Char('h')) => return Some(ExitTo::Back),
            Some(KeyCode::Char('q')) => return Some(ExitTo::Quit),
            Some(KeyCode::Char('/')) => self.list = Some(NodeList::new(None, &self.snapshot, &self.run)),
            Some(KeyCode::Char('?')) => self.sheet = Some((Sheet::Keys, Scroll::from_top())),
            Some(KeyCode::Char('i')) => self.sheet = Some((Sheet::Facts, Scroll::from_top())),
            Some(KeyCode::Char('a')) => self.open_node(self.run.awaiting_input.first()?.stage_id.clone()),
            Some(KeyCode::Char('p')) if self.can_pause() => self.commands.pause(None),
            Some(KeyCode::Char('r')) if self.can_resume() => self.commands.resume(&self.run),
            _ => {
                let card = self.graph.handle(input, &self.snapshot)?;
                let id = self.snapshot.lead(card).id.clone();
                match self.snapshot.diagram.cards[card].members.len() {
                    1 => self.open_node(id),
                    _ => self.list = Some(NodeList::new(Some(id), &self.snapshot, &self.run)),
                }
            }
        }
        None
    }

    fn queue_command(&mut self, id: String, command: StageCommand) {
        let stage = self.stages.entry(id.clone()).or_default();
        match command {
            StageCommand::Send(text, delivery) => self.commands.send(id, text, delivery),
            StageCommand::Answer { prompt, text } => self.commands.answer(prompt, text),
            StageCommand::Pause => self.commands.pause(Some(id)),
            StageCommand::StopChat => self.commands.stop_chat(&id),
            StageCommand::Chat(text) => {
                stage.chats += 1;
                self.commands.chat(id, text, self.updates.0.clone());
            }
            StageCommand::Close => {
                stage.close();
                self.focus.send_replace(None);
            }
        }
    }

    fn open_node(&mut self, id: String) {
        self.graph.select(&id, &self.snapshot);
        self.stages.entry(id.clone()).or_insert_with(|| StageView::new(&id, &mut self.drafts));
        self.focus.send_replace(Some(id));
    }

    fn open_stage(&self) -> Option<&StageView> {
        self.stages.get(self.focus.borrow().as_ref()?)
    }

    fn can_pause(&self) -> bool {
        run_status::is_active(self.run.status)
    }

    fn can_resume(&self) -> bool {
        self.run.resumable || (self.can_pause() && self.run.counts.of(NodeStatus::Paused) > 0)
    }

    fn draw(&mut self, page: &mut Page<'_>) {
        let (open, hints) = (self.focus.borrow().clone(), self.hints());
        let (run, notice) = (&self.run, self.notice.as_ref());
        if let Some(stage) = open.and_then(|id| self.stages.get_mut(&id)) {
            stage.draw(page, run, notice);
        } else if let Some((sheet, scroll)) = &mut self.sheet {
            chrome::run_heading(page, run, Some(sheet.title()));
            page.foot(notice, sheet::HINTS);
            scroll.draw(page, &[&sheet.lines(run, page.width())]);
        } else if let Some(list) = &mut self.list {
            chrome::run_heading(page, run, Some(list.title()));
            page.foot(notice, nodes::HINTS);
            page.bottom(page.rule(""));
            list.draw(page, &self.snapshot, run);
        } else {
            chrome::run_heading(page, run, None);
            page.foot(notice, &hints);
            if let Some(error) = &run.error {
                let lines = chrome::problem(&error.code, &error.message, None, page.width());
                lines.into_iter().take(2).for_each(|line| page.top(line));
            }
            self.graph.draw(page, &self.snapshot, run);
        }
    }

    fn hints(&self) -> Vec<Hint> {
        let hints = [
            (!self.run.awaiting_input.is_empty(), ("a", "answer")),
            (true, ("enter", "open")),
            (true, ("/", "find")),
            (self.can_pause(), ("p", "pause")),
            (self.can_resume(), ("r", "resume")),
            (true, ("i", "details")),
            (true, ("?", "keys")),
            (true, ("q", "leave")),
        ];
        hints.into_iter().filter_map(|(applies, hint)| applies.then_some(hint)).collect()
    }
}
