//! Keeping up with a run in the background, so that keys never wait for the database.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use callboard_client::{Client, Node, NodeDetail, Run, RunEvent, StageActivity, Usage, Watch};
use callboard_engine::{Counts, Error, NodeKind, NodeStatus, Result};
use callboard_sdk::{Activity, TranscriptEntry};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ratatui::style::Style;
use tokio::sync::{mpsc, watch};

use super::theme::{BAD, WARN};
use crate::diagram::Diagram;
use crate::output::units;

const LOOK_EVERY: Duration = Duration::from_millis(150);
/// Chats, and activity that a pooler drops, change a conversation without a sign.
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
    pub fn of(watch: &Watch) -> Self {
        let (mut nodes, diagram) = (watch.nodes(), Diagram::of(&watch.outline()));
        watch.show_open_turns(&mut nodes);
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
    let asked = (node.status == NodeStatus::AwaitingInput).then(asked).flatten();
    let error = node.error.as_ref().map(|error| &error.message);
    let warning = node.warnings.first().map(|warning| &warning.message);
    asked
        .map(|question| &question.message)
        .or(error)
        .or(warning)
        .or(node.summary.as_ref())
        .map_or("", String::as_str)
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
    Node(String, News),
    /// Why the run cannot be read just now.
    Trouble(Error),
}

pub(super) enum News {
    Detail(Box<NodeDetail>),
    Transcript(Result<Vec<TranscriptEntry>>),
    /// The questions that it has asked, and their answers.
    Exchanges(Vec<RunEvent>),
    Activity(Activity),
}

pub(super) struct Feed {
    pub client: Client,
    pub watch: Watch,
    pub updates: mpsc::UnboundedSender<Update>,
    /// The node that is open. Setting it, even to the same, has everything read at once.
    pub focus: watch::Receiver<Option<String>>,
}

/// What is known of the open node.
struct Following {
    id: String,
    activity: Option<BoxStream<'static, StageActivity>>,
    /// What changes when its conversation does.
    signs: Option<(NodeStatus, usize, Option<Usage>)>,
    reread_at: Instant,
    /// The question that was open when its exchanges were read.
    exchanges_at: Option<Option<String>>,
}

impl Feed {
    pub async fn run(mut self) {
        let (mut following, mut graph_is_old) = (None::<Following>, false);
        loop {
            let focus = self.focus.borrow_and_update().clone();
            following =
                focus.map(|id| following.take().filter(|old| old.id == id).unwrap_or(Following::new(id)));
            let began = Instant::now();
            if let Err(error) = self.look(following.as_mut(), &mut graph_is_old).await {
                self.tell(Update::Trouble(error));
            }
            // Watching a huge run must not take the machine from it.
            let rest = tokio::time::sleep((began.elapsed() * 3).clamp(LOOK_EVERY, REREAD_EVERY));
            tokio::select! {
                () = rest => {}
                changed = self.focus.changed() => match (changed, &mut following) {
                    (Err(_), _) => return,
                    (Ok(()), Some(following)) => following.reread_at = began,
                    (Ok(()), None) => {}
                },
                () = Following::relay(following.as_mut(), &self.updates) => {}
            }
        }
    }

    async fn look(&mut self, following: Option<&mut Following>, graph_is_old: &mut bool) -> Result<()> {
        let changed = self.watch.refresh().await?;
        *graph_is_old |= changed;
        let run = self.watch.run();
        let id = run.run_id.clone();
        self.tell(Update::Run(run.into()));
        match following {
            Some(following) if changed || following.is_due() => self.look_into(&id, following).await?,
            None if std::mem::take(graph_is_old) => {
                self.tell(Update::Graph(Snapshot::of(&self.watch).into()))
            }
            _ => {}
        }
        Ok(())
    }

    async fn look_into(&mut self, run: &str, following: &mut Following) -> Result<()> {
        let id = following.id.clone();
        let mut detail = self.watch.node(&id)?;
        self.watch.show_open_turns([&mut detail.node]);
        let node = &detail.node;
        if following.activity.is_none() && node.kind == NodeKind::Stage {
            following.activity = Some(self.client.activity(run, Some(&id)).await?);
        }
        let signs = Some((node.status, node.held, node.usage));
        let mut has_asked = node.kind == NodeKind::Prompt;
        if following.is_due() || following.signs != signs {
            let began = Instant::now();
            if node.kind == NodeKind::Stage {
                let transcript = self.watch.transcript(&id).await;
                let answers = |entry: &TranscriptEntry| {
                    entry.tool_name.as_deref() == Some(callboard_engine::question::ASK_USER_QUESTION)
                };
                has_asked = transcript.iter().flatten().any(answers);
                self.tell(Update::Node(id.clone(), News::Transcript(transcript)));
            }
            (following.signs, following.reread_at) = (signs, began + REREAD_EVERY.max(began.elapsed() * 20));
        }
        let question = Some(detail.question.as_ref().map(|question| question.prompt_id.clone()));
        self.tell(Update::Node(id.clone(), News::Detail(detail.into())));
        if has_asked && following.exchanges_at != question {
            let (mut events, mut exchanges) = (self.client.events(run, false).await?, Vec::new());
            while let Some(event) = events.try_next().await? {
                let is_exchange = event.question.is_some() || event.kind == "answered";
                exchanges.extend((is_exchange && event.stage_id.as_ref() == Some(&id)).then_some(event));
            }
            self.tell(Update::Node(id, News::Exchanges(exchanges)));
            following.exchanges_at = question;
        }
        Ok(())
    }

    fn tell(&self, update: Update) {
        let _ = self.updates.send(update);
    }
}

impl Following {
    fn new(id: String) -> Self {
        Self { id, activity: None, signs: None, reread_at: Instant::now(), exchanges_at: None }
    }

    fn is_due(&self) -> bool {
        Instant::now() >= self.reread_at
    }

    /// Passes the node's activity on, until this future is dropped.
    async fn relay(following: Option<&mut Self>, updates: &mpsc::UnboundedSender<Update>) {
        if let Some(Self { id, activity: Some(activity), reread_at, .. }) = following {
            while let Some(seen) = activity.next().await {
                if !matches!(seen.activity, Activity::Text { .. }) {
                    *reread_at = Instant::now();
                }
                let _ = updates.send(Update::Node(id.clone(), News::Activity(seen.activity)));
            }
            *activity = stream::pending().boxed();
        }
        std::future::pending().await
    }
}
