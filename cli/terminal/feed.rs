//! Keeping up with a run in the background, so that keys never wait for the database.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use callboard_client::{
    Client, Node, NodeDetail, PollInterval, Run, RunCache, RunEvent, StageActivity, Subscriber, Topic, Usage,
};
use callboard_engine::{Counts, Error, NodeKind, NodeStatus, Result};
use callboard_sdk::{Activity, TranscriptEntry};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ratatui::style::Style;
use tokio::sync::{mpsc, watch};

use super::theme::{BAD, WARN};
use crate::diagram::Diagram;
use crate::output::units;

/// How often the open stage's conversation is read in any case. A chat changes it without changing the run, and
/// no activity comes through a pooler.
const REREAD_EVERY: Duration = Duration::from_secs(2);

/// A run's nodes and their diagram, at one moment.
pub(super) struct Snapshot {
    pub nodes: Vec<Node>,
    pub diagram: Diagram,
    /// For each card, what its members add up to.
    pub totals: Vec<Totals>,
    /// Each node's place and card.
    index: HashMap<String, (usize, usize)>,
}

pub(super) struct Totals {
    pub counts: Counts,
    /// How many have a warning.
    pub warned: usize,
    pub usage: Usage,
    pub started_at: Option<u64>,
    pub ended_at: Option<u64>,
}

impl Snapshot {
    pub fn of(cache: &RunCache) -> Self {
        let (mut nodes, diagram) = (cache.nodes(), Diagram::of(&cache.outline()));
        cache.show_open_turns(&mut nodes);
        let mut index = HashMap::with_capacity(nodes.len());
        for (card, members) in diagram.cards.iter().map(|card| &card.members).enumerate() {
            index.extend(members.iter().map(|&place| (nodes[place].id.clone(), (place, card))));
        }
        let totals = diagram.cards.iter().map(|card| Totals::of(&card.members, &nodes)).collect();
        Self { nodes, diagram, totals, index }
    }

    pub fn place_of(&self, id: &str) -> Option<usize> {
        self.index.get(id).map(|(place, _)| *place)
    }

    pub fn card_of(&self, id: &str) -> Option<usize> {
        self.index.get(id).map(|(_, card)| *card)
    }

    /// The first node of a card.
    pub fn lead(&self, card: usize) -> &Node {
        &self.nodes[self.diagram.cards[card].members[0]]
    }
}

impl Totals {
    fn of(members: &[usize], nodes: &[Node]) -> Self {
        let members = || members.iter().map(|&place| &nodes[place]);
        Self {
            counts: members().map(|node| (node.status, 1)).collect(),
            warned: members().filter(|node| !node.warnings.is_empty()).count(),
            usage: units::total(members().filter_map(|node| node.usage)),
            started_at: members().filter_map(|node| node.started_at).min(),
            ended_at: members().filter_map(|node| node.ended_at).max(),
        }
    }

    pub fn time_taken(&self, run: &Run) -> String {
        span(self.started_at, self.ended_at, self.counts.of(NodeStatus::Running) > 0, run)
    }
}

pub(super) fn time_taken(node: &Node, run: &Run) -> String {
    let goes_on = matches!(node.status, NodeStatus::Running | NodeStatus::AwaitingInput | NodeStatus::Paused);
    span(node.started_at, node.ended_at, goes_on, run)
}

fn span(start: Option<u64>, end: Option<u64>, goes_on: bool, run: &Run) -> String {
    match (start, end) {
        (Some(start), _) if goes_on && run.owner.is_some() => units::duration(units::since(start)),
        (Some(start), Some(end)) => units::duration(end.saturating_sub(start)),
        _ => String::new(),
    }
}

/// What a node asks, why it failed, or the start of its result.
pub(super) fn gist<'a>(node: &'a Node, run: &'a Run) -> &'a str {
    let asked = || run.awaiting_input.iter().find(|question| question.stage_id == node.id);
    let asked = (node.status == NodeStatus::AwaitingInput).then(asked).flatten().map(|asked| &asked.message);
    let error = node.error.as_ref().map(|error| &error.message);
    let warning = node.warnings.first().map(|warning| &warning.message);
    asked.or(error).or(warning).or(node.summary.as_ref()).map_or("", String::as_str)
}

/// The style of a node's [`gist`], which is `usual` unless something is amiss.
pub(super) fn gist_style(node: &Node, usual: Style) -> Style {
    match node.error {
        Some(_) => BAD,
        None if !node.warnings.is_empty() => WARN,
        None => usual,
    }
}

pub(super) enum Update {
    Run(Box<Run>),
    Graph(Box<Snapshot>),
    /// News of the node with this id.
    Node(String, NodeUpdate),
    /// Why the run cannot be read just now.
    Unreadable(Error),
}

pub(super) enum NodeUpdate {
    Detail(Box<NodeDetail>),
    Transcript(Result<Vec<TranscriptEntry>>),
    /// The questions that it has asked, and their answers.
    Exchanges(Vec<RunEvent>),
    Activity(Activity),
}

/// Reads what the viewer shows, and sends it there as [`Update`]s.
pub(super) struct Feed {
    client: Client,
    cache: RunCache,
    updates: mpsc::UnboundedSender<Update>,
    open: Option<OpenNode>,
    /// Whether the run has changed since its graph was last sent. None is sent while a node is open.
    graph_is_old: bool,
}

/// What is known of the node that the viewer has open.
struct OpenNode {
    id: String,
    activity: Option<BoxStream<'static, StageActivity>>,
    /// Its status, held messages and usage when its conversation was read. They change when that does.
    version: Option<(NodeStatus, usize, Option<Usage>)>,
    reread_at: Instant,
    /// The question that was open when its exchanges were read.
    exchanges_at: Option<Option<String>>,
}

impl Topic for Feed {
    type Change = ();

    async fn read(&mut self) -> Result<Option<()>> {
        let changed = self.cache.refresh().await?;
        self.graph_is_old |= changed;
        let run = self.cache.run();
        let id = run.run_id.clone();
        self.send(Update::Run(run.into()));
        if let Some(mut open) = self.open.take_if(|open| changed || open.is_due()) {
            let read = self.read_node(&id, &mut open).await;
            self.open = Some(open);
            read?;
        } else if self.open.is_none() && std::mem::take(&mut self.graph_is_old) {
            self.send(Update::Graph(Snapshot::of(&self.cache).into()));
        }
        Ok(changed.then_some(()))
    }
}

impl Feed {
    pub fn new(client: &Client, cache: RunCache, updates: mpsc::UnboundedSender<Update>) -> Self {
        Self { client: client.clone(), cache, updates, open: None, graph_is_old: false }
    }

    /// `focus` has the id of the node that is open. Setting it, even to the same, has everything read at once.
    pub async fn run(self, mut focus: watch::Receiver<Option<String>>) {
        let mut changes = Subscriber::new(self, PollInterval::VIEWER);
        loop {
            let (id, open) = (focus.borrow_and_update().clone(), changes.topic.open.take());
            changes.topic.open = id.map(|id| open.filter(|old| old.id == id).unwrap_or(OpenNode::new(id)));
            if let Err(error) = changes.read().await {
                changes.topic.send(Update::Unreadable(error));
            }
            let (rest, Self { open, updates, .. }) = (changes.rest(), &mut changes.topic);
            tokio::select! {
                () = rest => {}
                changed = focus.changed() => match changed {
                    Err(_) => return,
                    Ok(()) => open.iter_mut().for_each(|open| open.reread_at = Instant::now()),
                },
                () = OpenNode::relay(open.as_mut(), updates) => {}
            }
        }
    }

    async fn read_node(&mut self, run: &str, open: &mut OpenNode) -> Result<()> {
        let id = open.id.clone();
        let mut detail = self.cache.node(&id)?;
        self.cache.show_open_turns([&mut detail.node]);
        let node = &detail.node;
        if open.activity.is_none() && node.kind == NodeKind::Stage {
            open.activity = Some(self.client.activity(run, Some(&id)).await?);
        }
        let version = Some((node.status, node.held, node.usage));
        let mut has_asked = node.kind == NodeKind::Prompt;
        if open.is_due() || open.version != version {
            let began = Instant::now();
            if node.kind == NodeKind::Stage {
                let transcript = self.cache.transcript(&id).await;
                let answers = |entry: &TranscriptEntry| {
                    entry.tool_name.as_deref() == Some(callboard_engine::question::ASK_USER_QUESTION)
                };
                has_asked = transcript.iter().flatten().any(answers);
                self.send(Update::Node(id.clone(), NodeUpdate::Transcript(transcript)));
            }
            (open.version, open.reread_at) = (version, began + REREAD_EVERY.max(began.elapsed() * 20));
        }
        let question = Some(detail.question.as_ref().map(|question| question.prompt_id.clone()));
        self.send(Update::Node(id.clone(), NodeUpdate::Detail(detail.into())));
        if has_asked && open.exchanges_at != question {
            let (mut events, mut exchanges) = (self.client.events(run, false).await?, Vec::new());
            while let Some(event) = events.try_next().await? {
                let is_exchange = event.question.is_some() || event.kind == "answered";
                exchanges.extend((is_exchange && event.stage_id.as_ref() == Some(&id)).then_some(event));
            }
            self.send(Update::Node(id, NodeUpdate::Exchanges(exchanges)));
            open.exchanges_at = question;
        }
        Ok(())
    }

    fn send(&self, update: Update) {
        let _ = self.updates.send(update);
    }
}

impl OpenNode {
    fn new(id: String) -> Self {
        Self { id, activity: None, version: None, reread_at: Instant::now(), exchanges_at: None }
    }

    fn is_due(&self) -> bool {
        Instant::now() >= self.reread_at
    }

    /// Passes the node's activity on, until this future is dropped.
    async fn relay(open: Option<&mut Self>, updates: &mpsc::UnboundedSender<Update>) {
        if let Some(Self { id, activity: Some(activity), reread_at, .. }) = open {
            while let Some(seen) = activity.next().await {
                if !matches!(seen.activity, Activity::Text { .. }) {
                    *reread_at = Instant::now();
                }
                let _ = updates.send(Update::Node(id.clone(), NodeUpdate::Activity(seen.activity)));
            }
            *activity = stream::pending().boxed();
        }
        std::future::pending().await
    }
}
