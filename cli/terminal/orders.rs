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
pub(super) struct Message {
    pub stage: String,
    pub text: String,
}

/// How an order ended.
#[derive(Default)]
pub(super) struct Done {
    pub notice: Option<Notice>,
    /// The message that it carried, and whether that failed to reach its stage.
    pub message: Option<Message>,
    pub is_undelivered: bool,
    /// The stage whose chat has had a turn.
    pub chatted: Option<String>,
}

pub(super) struct Orders {
    client: Client,
    run: String,
    /// Only the first is under way, so that messages arrive as they were typed.
    line: VecDeque<LocalBoxFuture<'static, Done>>,
    chats: FuturesUnordered<LocalBoxFuture<'static, Done>>,
    stops: HashMap<String, Vec<AbortHandle>>,
    unconfirmed: Vec<Message>,
}

impl Orders {
    pub fn new(client: &Client, run: &str) -> Self {
        let (line, chats, stops, unconfirmed) = Default::default();
        Self { client: client.clone(), run: run.to_owned(), line, chats, stops, unconfirmed }
    }

    /// The next order to end. It is safe to drop before it is done.
    pub async fn next(&mut self) -> Done {
        let Self { line, chats, .. } = self;
        let done = tokio::select! {
            Some(done) = Self::first_of(line) => done,
            Some(done) = chats.next() => done,
            else => std::future::pending().await,
        };
        let is_done = |message| Some(message) == done.message.as_ref();
        if let Some(place) = self.unconfirmed.iter().position(is_done) {
            self.unconfirmed.remove(place);
        }
        done
    }

    async fn first_of(line: &mut VecDeque<LocalBoxFuture<'static, Done>>) -> Option<Done> {
        let done = line.front_mut()?.await;
        line.pop_front();
        Some(done)
    }

    pub fn is_busy(&self) -> bool {
        !self.line.is_empty() || !self.chats.is_empty()
    }

    /// The messages of the orders that have not ended, oldest first.
    pub fn unconfirmed(&self) -> &[Message] {
        &self.unconfirmed
    }

    pub fn pause(&mut self, stage: Option<String>) {
        self.add(async move |client, run| {
            let paused = client.pause(&run, stage.as_deref()).await;
            Done::of(paused.map(|_| stage.is_none().then(|| Notice::good("Paused. Press r to resume."))))
        });
    }

    /// A run that no process has goes to a background one, so that it outlives the viewer.
    pub fn resume(&mut self, run: &Run) {
        let words = if run.owner.is_some() { "Resumed." } else { "Resumed in the background." };
        self.add(async move |client, run| {
            let resumed = detach::resume(&client, &run, None, None).await;
            Done::of(resumed.map(|_| Some(Notice::good(words))))
        });
    }

    pub fn send(&mut self, stage: String, text: String, delivery: Delivery) {
        let message = Message { stage, text };
        self.unconfirmed.push(message.clone());
        self.add(async move |client, run| {
            let sent = sending::deliver(&client, &run, &message.stage, &message.text, delivery).await;
            let arrived = sent.as_ref().is_ok_and(|sent| sent.iter().all(|sent| sent.status == "ok"));
            let done = Done::of(sent.map(|sent| sent.first().and_then(remark)));
            Done { message: Some(message), is_undelivered: !arrived, ..done }
        });
    }

    pub fn answer(&mut self, prompt: String, text: String) {
        self.add(async move |client, run| {
            Done::of(client.answer(&run, &prompt, &text).await.map(|sent| remark(&sent)))
        });
    }

    /// Saves the message at once, and has it answered after those before it.
    pub fn chat(&mut self, stage: String, text: String, updates: UnboundedSender<Update>) {
        let (client, run, began) = (self.client.clone(), self.run.clone(), now());
        let (stop, stopped) = AbortHandle::new_pair();
        self.stops.entry(stage.clone()).or_default().push(stop);
        self.unconfirmed.push(Message { stage: stage.clone(), text: text.clone() });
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
            Done {
                notice,
                chatted: Some(stage.clone()),
                message: Some(Message { stage, text }),
                is_undelivered: !is_saved,
            }
        };
        self.chats.push(turn.boxed_local());
    }

    /// The messages that have had no reply stay saved, and go in before the next.
    pub fn stop_chat(&mut self, stage: &str) {
        self.stops.remove(stage).iter().flatten().for_each(AbortHandle::abort);
    }

    pub fn stop_chats(&mut self) {
        self.stops.values().flatten().for_each(AbortHandle::abort);
    }

    fn add(&mut self, order: impl AsyncFnOnce(Client, String) -> Done + 'static) {
        let (client, run) = (self.client.clone(), self.run.clone());
        self.line.push_back(async move { order(client, run).await }.boxed_local());
    }
}

impl Done {
    fn of(result: Result<Option<Notice>>) -> Self {
        Self { notice: result.unwrap_or_else(|error| Some(Notice::of_error(&error))), ..Self::default() }
    }
}

/// Why nothing was done, or what is left to do.
fn remark(sent: &Sent) -> Option<Notice> {
    let start = if sent.status == "ok" { "" } else { "Not sent: " };
    sent.message.as_ref().map(|message| Notice::warning(format!("{start}{message}")))
}
