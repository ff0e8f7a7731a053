//! Carrying out what the person asks for, in order, while the screen stays alive.

use std::collections::{HashMap, VecDeque};

use futures::future::{AbortHandle, LocalBoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedSender;

use super::chrome::Notice;
use super::feed::{News, Update};
use crate::{Client, Delivery, Result, Run, Sent, detach};

/// How an order ended.
#[derive(Default)]
pub(super) struct Done {
    pub notice: Option<Notice>,
    /// A stage, and the message that did not reach it.
    pub undelivered: Option<(String, String)>,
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
}

impl Orders {
    pub fn new(client: &Client, run: &str) -> Self {
        let (line, chats, stops) = Default::default();
        Self { client: client.clone(), run: run.to_owned(), line, chats, stops }
    }

    /// The next order to end. It is safe to drop before it is done.
    pub async fn next(&mut self) -> Done {
        let Self { line, chats, .. } = self;
        tokio::select! {
            Some(done) = Self::first_of(line) => done,
            Some(done) = chats.next() => done,
            else => std::future::pending().await,
        }
    }

    /// The next order to end that is no chat, unless there is none.
    pub async fn next_command(&mut self) -> Option<Done> {
        Self::first_of(&mut self.line).await
    }

    async fn first_of(line: &mut VecDeque<LocalBoxFuture<'static, Done>>) -> Option<Done> {
        let done = line.front_mut()?.await;
        line.pop_front();
        Some(done)
    }

    pub fn is_busy(&self) -> bool {
        !self.line.is_empty()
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
        self.add(async move |client, run| {
            let sent = client.send(&run, &stage, &text, delivery).await;
            let arrived = sent.as_ref().is_ok_and(|sent| sent.iter().all(|sent| sent.status == "ok"));
            let done = Done::of(sent.map(|sent| sent.first().and_then(remark)));
            Done { undelivered: (!arrived).then_some((stage, text)), ..done }
        });
    }

    pub fn answer(&mut self, prompt: String, text: String) {
        self.add(async move |client, run| {
            Done::of(client.answer(&run, &prompt, &text).await.map(|sent| remark(&sent)))
        });
    }

    /// Saves the message at once, and has it answered after those before it.
    pub fn chat(&mut self, stage: String, text: String, updates: UnboundedSender<Update>) {
        let (client, run, id) = (self.client.clone(), self.run.clone(), stage.clone());
        let (turn, stop) = abortable(async move {
            let relay = |activity| drop(updates.send(Update::Node(id.clone(), News::Activity(activity))));
            let Err(error) = client.chat(&run, &id, &text, relay).await else { return Done::default() };
            let said = client.transcript(&run, &id).await.unwrap_or_default();
            let is_saved = said.iter().rev().any(|entry| entry.text == text);
            Done { undelivered: (!is_saved).then_some((id, text)), ..Done::of(Err(error)) }
        });
        self.stops.entry(stage.clone()).or_default().push(stop);
        self.chats
            .push(turn.map(|done| Done { chatted: Some(stage), ..done.unwrap_or_default() }).boxed_local());
    }

    /// The messages that have had no reply stay saved, and go in before the next.
    pub fn stop_chat(&mut self, stage: &str) {
        self.stops.remove(stage).iter().flatten().for_each(AbortHandle::abort);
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
