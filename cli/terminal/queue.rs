//! Carrying out what the person asks for, in order, while the screen stays alive.

use std::collections::{HashMap, VecDeque};

use callboard_client::{Client, Run, Sent};
use callboard_engine::Result;
use callboard_engine::command::Delivery;
use callboard_sdk::runtime::now;
use callboard_sdk::{Role, TranscriptEntry};
use futures::future::{AbortHandle, Abortable, LocalBoxFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedSender;

use super::chrome::Notice;
use super::feed::{NodeUpdate, Update};
use crate::control::{detach, sending};

#[derive(Clone, PartialEq)]
pub(super) struct OutgoingMessage {
    pub stage: String,
    pub text: String,
}

/// How a command ended.
#[derive(Default)]
pub(super) struct CommandResult {
    pub notice: Option<Notice>,
    /// The message that it carried, and whether that failed to reach its stage.
    pub message: Option<OutgoingMessage>,
    pub is_undelivered: bool,
    /// The stage whose chat has had a turn.
    pub chatted: Option<String>,
}

pub(super) struct CommandQueue {
    client: Client,
    run: String,
    /// Only the first is under way, so that messages arrive as they were typed.
    pending: VecDeque<LocalBoxFuture<'static, CommandResult>>,
    chats: FuturesUnordered<LocalBoxFuture<'static, CommandResult>>,
    abort_handles: HashMap<String, Vec<AbortHandle>>,
    unconfirmed: Vec<OutgoingMessage>,
}

impl CommandQueue {
    pub fn new(client: &Client, run: &str) -> Self {
        let (pending, chats, abort_handles, unconfirmed) = Default::default();
        Self { client: client.clone(), run: run.to_owned(), pending, chats, abort_handles, unconfirmed }
    }

    /// The next command to end. It is safe to drop before it is done.
    pub async fn next(&mut self) -> CommandResult {
        let Self { pending, chats, .. } = self;
        let done = tokio::select! {
            Some(done) = Self::first_of(pending) => done,
            Some(done) = chats.next() => done,
            else => std::future::pending().await,
        };
        let is_done = |message| Some(message) == done.message.as_ref();
        if let Some(place) = self.unconfirmed.iter().position(is_done) {
            self.unconfirmed.remove(place);
        }
        done
    }

    async fn first_of(
        pending: &mut VecDeque<LocalBoxFuture<'static, CommandResult>>,
    ) -> Option<CommandResult> {
        let done = pending.front_mut()?.await;
        pending.pop_front();
        Some(done)
    }

    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty() || !self.chats.is_empty()
    }

    /// The messages of the commands that have not ended, oldest first.
    pub fn unconfirmed(&self) -> &[OutgoingMessage] {
        &self.unconfirmed
    }

    pub fn pause(&mut self, stage: Option<String>) {
        self.add(async move |client, run| {
            let paused = client.pause(&run, stage.as_deref()).await;
            CommandResult::of(
                paused.map(|_| stage.is_none().then(|| Notice::good("Paused. Press r to resume."))),
            )
        });
    }

    /// A run that no process has goes to a background one, so that it outlives the viewer.
    pub fn resume(&mut self, run: &Run) {
        let words = if run.owner.is_some() { "Resumed." } else { "Resumed in the background." };
        self.add(async move |client, run| {
            let resumed = detach::resume(&client, &run, None, None).await;
            CommandResult::of(resumed.map(|_| Some(Notice::good(words))))
        });
    }

    pub fn send(&mut self, stage: String, text: String, delivery: Delivery) {
        let message = OutgoingMessage { stage, text };
        self.unconfirmed.push(message.clone());
        self.add(async move |client, run| {
            let sent = sending::deliver(&client, &run, &message.stage, &message.text, delivery).await;
            let arrived = sent.as_ref().is_ok_and(|sent| sent.iter().all(|sent| sent.status == "ok"));
            let done = CommandResult::of(sent.map(|sent| sent.first().and_then(notice_for)));
            CommandResult { message: Some(message), is_undelivered: !arrived, ..done }
        });
    }

    pub fn answer(&mut self, prompt: String, text: String) {
        self.add(async move |client, run| {
            CommandResult::of(client.answer(&run, &prompt, &text).await.map(|sent| notice_for(&sent)))
        });
    }

    /// Saves the message at once, and has it answered after those before it.
    pub fn chat(&mut self, stage: String, text: String, updates: UnboundedSender<Update>) {
        let (client, run, began) = (self.client.clone(), self.run.clone(), now());
        let (stop, stopped) = AbortHandle::new_pair();
        self.abort_handles.entry(stage.clone()).or_default().push(stop);
        self.unconfirmed.push(OutgoingMessage { stage: stage.clone(), text: text.clone() });
        let turn = async move {
            let relay =
                |activity| drop(updates.send(Update::Node(stage.clone(), NodeUpdate::Activity(activity))));
            let reply = Abortable::new(client.chat(&run, &stage, &text, relay), stopped).await;
            // A turn can fail, or be stopped, before its message is saved.
            let is_it = |entry: &TranscriptEntry| {
                entry.role == Role::User && entry.timestamp >= began && entry.text == text
            };
            let is_saved = matches!(reply, Ok(Ok(_)))
                || client.transcript(&run, &stage).await.is_ok_and(|said| said.iter().any(is_it));
            let notice = reply.ok().and_then(Result::err).as_ref().map(Notice::of_error);
            CommandResult {
                notice,
                chatted: Some(stage.clone()),
                message: Some(OutgoingMessage { stage, text }),
                is_undelivered: !is_saved,
            }
        };
        self.chats.push(turn.boxed_local());
    }

    /// The messages that have had no reply stay saved, and go in before the next.
    pub fn stop_chat(&mut self, stage: &str) {
        self.abort_handles.remove(stage).iter().flatten().for_each(AbortHandle::abort);
    }

    pub fn stop_chats(&mut self) {
        self.abort_handles.values().flatten().for_each(AbortHandle::abort);
    }

    fn add(&mut self, command: impl AsyncFnOnce(Client, String) -> CommandResult + 'static) {
        let (client, run) = (self.client.clone(), self.run.clone());
        self.pending.push_back(async move { command(client, run).await }.boxed_local());
    }
}

impl CommandResult {
    fn of(result: Result<Option<Notice>>) -> Self {
        Self { notice: result.unwrap_or_else(|error| Some(Notice::of_error(&error))), ..Self::default() }
    }
}

/// Why nothing was done, or what is left to do.
fn notice_for(sent: &Sent) -> Option<Notice> {
    let start = if sent.status == "ok" { "" } else { "Not sent: " };
    sent.message.as_ref().map(|message| Notice::warning(format!("{start}{message}")))
}
