//! Sending notices to a command or a webhook, at least once.
//!
//! A notice is an event of the journal, and the database keeps how far each run's have been sent. What
//! a process leaves unsent, by a crash or because the hook failed, goes out from the next one with the
//! same hook that runs anything or waits for that run.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use callboard_engine::{Code, Digest, Error, NodeId, Raise, Result, describe};
use callboard_sdk::{ProcessGroup, console};
use callboard_store::{Lease, RunKey, Store};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;

use crate::view::history::History;
use crate::{Notices, Settings};

const HOOK_WITHIN: Duration = Duration::from_secs(10);
/// The waits between the tries of one delivery. After those it is left to a sweep.
const RETRY_AFTER: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// How long a process that is done stays for its notices.
const FINISH_WITHIN: Duration = Duration::from_secs(15);

pub(crate) struct Notifier {
    notices: Notices,
    /// Stands for the command and the URL in the database.
    hook: String,
    store: Store,
    due: Mutex<BTreeSet<RunKey>>,
    became_due: Notify,
    /// Held while notices go out. It keeps the runs whose hook failed.
    failed: tokio::sync::Mutex<BTreeSet<RunKey>>,
    http: tokio::sync::OnceCell<reqwest::Client>,
}

impl Notifier {
    /// A notifier, if a hook is set.
    pub fn new(settings: &Settings, store: &Store) -> Option<Arc<Self>> {
        let Notices { command, webhook, .. } = &settings.notices;
        command.as_ref().or(webhook.as_ref())?;
        Some(Arc::new(Self {
            hook: Digest::of([command, webhook].map(|part| part.as_deref().unwrap_or_default())).to_string(),
            notices: settings.notices.clone(),
            store: store.clone(),
            due: Mutex::default(),
            became_due: Notify::new(),
            failed: tokio::sync::Mutex::default(),
            http: tokio::sync::OnceCell::new(),
        }))
    }

    /// Saves that the run's notices after the frame `head` are owed. If Postgres is away, it waits.
    pub async fn subscribe(&self, lease: Lease, head: i64) {
        if let Err(error) = callboard_store::retry(|| self.store.subscribe(lease, &self.hook, head)).await {
            tracing::warn!(code = %Code::NoticeFailed, "{error}; this run will send no notices");
        }
        // An earlier owner may have left some unsent.
        if head > 0 {
            self.mark_due(lease.key);
        }
    }

    pub fn mark_due(&self, run: RunKey) {
        self.due.lock().insert(run);
        self.became_due.notify_one();
    }

    pub async fn serve(&self) {
        let mut sweeps = tokio::time::interval(SWEEP_EVERY);
        sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let sweep = tokio::select! {
                biased;
                _ = sweeps.tick() => true,
                () = self.became_due.notified() => false,
            };
            self.send_due(sweep).await;
        }
    }

    /// Returns when all that is due has been tried.
    pub async fn finish(&self) {
        let _ = tokio::time::timeout(FINISH_WITHIN, self.send_due(false)).await;
    }

    async fn send_due(&self, sweep: bool) {
        let mut failed = self.failed.lock().await;
        if sweep {
            let unattended = self.store.unattended_subscriptions(&self.hook).await.unwrap_or_default();
            self.due.lock().extend(std::mem::take(&mut *failed).into_iter().chain(unattended));
        }
        // Newest first, so that a backlog does not hold up this process's own runs.
        while let Some(run) = { self.due.lock().pop_last() } {
            if !self.deliver(run).await {
                failed.insert(run);
            }
        }
    }

    /// Sends what the run owes this hook, and says whether all went out.
    pub async fn deliver(&self, run: RunKey) -> bool {
        let delivery = async {
            let lock = self.store.lock(run, NodeId::ROOT).await?;
            let sent = self.send_unsent(run).await;
            lock.release().await;
            sent
        };
        delivery
            .await
            .inspect_err(|error| {
                tracing::warn!(code = %Code::NoticeFailed, "{error}; the notice is kept, to be sent later")
            })
            .is_ok()
    }

    async fn send_unsent(&self, run: RunKey) -> Result<()> {
        let Some((id, sent)) = self.store.subscription(run, &self.hook).await? else { return Ok(()) };
        let (row, mut history) = (self.store.find_run(&id).await?, History::default());
        let frames = if row.head > sent { self.store.frames(&row, 0).await? } else { Vec::new() };
        for (number, frame) in (0..).zip(frames) {
            let mut notices = history.read(&frame)?;
            let wanted = |kind| self.notices.on.as_ref().is_none_or(|on| on.contains(&kind));
            notices.retain(|event| number > sent && event.notice && wanted(event.kind.clone()));
            for notice in &notices {
                self.send(&serde_json::to_string(notice)?).await?;
            }
            if !notices.is_empty() {
                self.store.mark_sent(run, number).await?;
            }
        }
        self.store.mark_sent(run, row.head).await?;
        self.store.unsubscribe(&row).await
    }

    async fn send(&self, notice: &str) -> Result<()> {
        // One hook's failure does not keep the notice from the other.
        let mut ran = Ok(());
        if let Some(command) = &self.notices.command {
            ran = with_retries(|| run_command(command, self.notices.project.as_deref(), notice)).await;
        }
        if let Some(url) = &self.notices.webhook {
            with_retries(|| self.post(url, notice)).await?;
        }
        ran
    }

    async fn post(&self, url: &str, notice: &str) -> Result<()> {
        // The URL often holds a secret, so it stays out of errors.
        let failed = |error: reqwest::Error| {
            hook_failed(format!("the webhook failed: {}", describe(&error.without_url())))
        };
        // A redirect would turn the post into a request without the notice.
        let client =
            || async { reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build() };
        let request = self.http.get_or_try_init(client).await.map_err(failed)?.post(url);
        let request = request.header("content-type", "application/json").body(notice.to_owned());
        match request.send().await.map_err(failed)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(hook_failed(format!("the webhook answered {status}"))),
        }
    }
}

async fn with_retries<Try: Future<Output = Result<()>>>(attempt: impl Fn() -> Try) -> Result<()> {
    let mut waits = RETRY_AFTER.iter();
    loop {
        let outcome = tokio::time::timeout(HOOK_WITHIN, attempt()).await;
        match (outcome.unwrap_or_else(|_| Err(hook_failed("the hook took too long".into()))), waits.next()) {
            (Err(_), Some(wait)) => tokio::time::sleep(*wait).await,
            (outcome, _) => return outcome,
        }
    }
}

async fn run_command(command: &str, folder: Option<&Path>, notice: &str) -> Result<()> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", command]).stdin(Stdio::piped()).stdout(console::stream()?).stderr(console::stream()?);
    let (_group, mut child) = ProcessGroup::spawn(shell.current_dir(folder.unwrap_or(Path::new("."))))?;
    if let Some(mut input) = child.stdin.take() {
        // A command need not read the notice.
        let _ = input.write_all(format!("{notice}\n").as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() {
        Ok(())
    } else {
        Err(hook_failed(format!("the notice command ended with {status}")))
    }
}

fn hook_failed(message: String) -> Error {
    Error::new(Code::NoticeFailed, message)
}
