//! Telling a run what to do. A command returns only with its journalled verdict.

use std::time::{Duration, Instant};

use callboard_actors::{RootMessage, RootRef};
use callboard_engine::command::{Command, Delivery, Envelope, Handling, Receipt};
use callboard_engine::machine::Input;
use callboard_engine::tree::Tree;
use callboard_engine::{NodeId, Result, RunStatus, codec};
use callboard_store::{Owner, RunRow};
use callboard_workspace::run_files::run_dir;
use callboard_workspace::worktree;
use tokio::sync::oneshot;

use super::unowned::{SaveOutcome, UnownedRun};
use crate::client::Client;
use crate::follow::{Cursor, PollInterval, Subscriber};
use crate::refusal::{owned_by, owner_too_old, silent, takes_a_root};
use crate::report::status_file::StatusFile;
use crate::view::delivery_of;
use crate::{Run, Sent};

/// How long a live owner has to answer. The inbox keeps a command twice as long.
pub(crate) const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// A run just after a command, and what the command did.
pub(crate) struct Commanded {
    pub row: RunRow,
    pub tree: Tree,
    /// The run that was named: the root, or a child.
    named: NodeId,
    pub receipts: Vec<Receipt>,
}

impl Commanded {
    fn run(&self) -> Run {
        Run::in_tree(&self.row, &self.tree, self.named)
    }

    fn sent(&self, Receipt { node, handling }: &Receipt) -> Sent {
        let (tree, run, workflow_status) = (&self.tree, &self.row.id, self.row.shown_status());
        let has_stopped = self.row.status == RunStatus::Paused || (self.row.open && !self.row.is_attended());
        let (status, message) = match handling {
            Handling::Noop(reason) => ("noop", Some(reason.clone())),
            Handling::Chat => ("ok", None),
            _ => {
                ("ok", has_stopped.then(|| format!("saved; the run goes on after `callboard resume {run}`")))
            }
        };
        Sent {
            run_id: tree.run_id(tree[*node].run),
            stage_id: tree.graph_id(*node),
            stage_name: tree[*node].name.to_string(),
            workflow_status,
            attended: self.row.is_attended(),
            status,
            delivery: delivery_of(handling),
            message,
            reply: None,
        }
    }
}

impl Client {
    /// Holds the run, or only the stages that `stage` names. Once this returns, nothing there starts.
    pub async fn pause(&self, run: &str, stage: Option<&str>) -> Result<Run> {
        self.stop(run, Command::Pause { stage: stage.map(str::to_owned) }).await
    }

    /// Holds the run and lets its owner go.
    pub async fn quit(&self, run: &str) -> Result<Run> {
        self.stop(run, Command::Quit).await
    }

    /// Ends the run for good.
    pub async fn cancel(&self, run: &str) -> Result<Run> {
        self.stop(run, Command::Cancel).await
    }

    async fn stop(&self, run: &str, command: Command) -> Result<Run> {
        match self.store().await?.find_batch(run).await? {
            Some(batch) => Box::pin(self.stop_batch(batch, command)).await,
            None => Ok(self.command(run, command).await?.run()),
        }
    }

    /// Deletes a run that no live process owns, with its logs, and gives its id. The files in its folder stay.
    pub async fn delete(&self, run: &str) -> Result<String> {
        let store = self.store().await?;
        let id = match store.find_batch(run).await? {
            Some(batch) => self.delete_batch(&batch).await?,
            None => self.delete_run(self.root(run).await?).await?,
        };
        self.remove_logs(&id).await;
        Ok(id)
    }

    async fn delete_run(&self, mut row: RunRow) -> Result<String> {
        let store = self.store().await?;
        loop {
            if let Some(owner) = row.owner.live_name() {
                return Err(owned_by("run", &row.id, owner));
            }
            if store.delete(&row).await? {
                return Ok(row.id);
            }
            row = store.refresh(&row).await?;
        }
    }

    /// Answers a question or steers a stage, or every open one that a glob matches.
    ///
    /// A message to a completed stage is a turn of [`Self::chat`], which this waits for.
    pub async fn send(&self, run: &str, stage: &str, text: &str, delivery: Delivery) -> Result<Vec<Sent>> {
        let command = Command::Send { stage: stage.to_owned(), text: text.to_owned(), delivery };
        let done = self.command(run, command).await?;
        let Commanded { row, tree, receipts, .. } = &done;
        let mut all = Vec::with_capacity(receipts.len());
        for receipt in receipts {
            let mut sent = done.sent(receipt);
            if receipt.handling == Handling::Chat {
                let client = self.for_project_of(&tree.launch)?;
                let place = client.post_to_chat(row.key, receipt.node, text).await?;
                match client.take_chat_turn(row.key, tree, receipt.node, place, &|_| {}).await {
                    Ok(reply) => sent.reply = Some(reply),
                    Err(error) => sent.message = Some(format!("saved, but not answered: {error}")),
                }
            }
            all.push(sent);
        }
        Ok(all)
    }

    /// Answers the question with this [`prompt_id`](crate::OpenQuestion::prompt_id), and no other.
    pub async fn answer(&self, run: &str, prompt_id: &str, text: &str) -> Result<Sent> {
        let command = Command::Answer { prompt: prompt_id.to_owned(), text: text.to_owned() };
        let done = self.command(run, command).await?;
        let receipt = done.receipts.first().ok_or_else(|| codec::damaged("an answer has no receipt"))?;
        Ok(done.sent(receipt))
    }

    pub(crate) fn envelope(&self, command: Command) -> Envelope {
        let named = ["USER", "LOGNAME"].iter().find_map(|name| self.settings().env.get(*name).cloned());
        let uid = nix::unistd::getuid();
        let account = || nix::unistd::User::from_uid(uid).ok().flatten().map(|user| user.name);
        let by = named.or_else(account).unwrap_or_else(|| format!("uid {uid}"));
        let command = self.agent().secrets().masked(command);
        Envelope { id: uuid::Uuid::new_v4().as_u128(), command, by, via: self.0.via.clone() }
    }

    /// Quits a run of this process, and returns once that is saved or the run has ended.
    pub(crate) async fn quit_own(&self, root: RootRef) {
        let (reply, verdict) = oneshot::channel();
        let _ = root.cast(RootMessage::Command(self.envelope(Command::Quit), Some(reply)));
        let _ = verdict.await;
    }

    /// Has the run's owner carry out `command`, or does so itself if there is no live owner.
    pub(crate) async fn command(&self, run: &str, command: Command) -> Result<Commanded> {
        let store = self.store().await?;
        let (mut row, named) = self.locate(run).await?;
        let envelope = self.envelope(match named {
            NodeId::ROOT => command,
            _ => command.within(&format!("{}.{named}", row.id)).ok_or_else(|| takes_a_root(&row, named))?,
        });
        let (mut posted, mut changes) =
            (None, Subscriber::new(Cursor::at_head(store, row.clone()), PollInterval::REPLY));
        row.check_format()?;
        let format = i16::from(codec::min_format(&envelope));
        if matches!(row.owner, Owner::Live { max_format, .. } if max_format >= format) {
            posted = Some(store.post(row.key, &envelope).await?);
        }
        let (mut tree, deadline) = (store.load_or_fail(&row).await?, Instant::now() + ANSWER_WITHIN);
        let verdict = loop {
            if let Some(verdict) = tree.verdict(envelope.id) {
                break verdict.clone();
            }
            match (&row.owner, posted) {
                (Owner::Live { name, max_format, .. }, _) if *max_format < format => {
                    break Err(owner_too_old(&row.id, name));
                }
                (Owner::Live { name, .. }, _) if Instant::now() > deadline => {
                    break Err(silent(&row.id, name));
                }
                (Owner::Live { .. }, Some(_)) => changes.rest().await,
                (Owner::Live { .. }, None) => posted = Some(store.post(row.key, &envelope).await?),
                (_, Some(place)) if store.withdraw(&row, place).await? => posted = None,
                (_, Some(_)) => {}
                (_, None) => {
                    let mut run = UnownedRun::new(tree.clone());
                    run.handle(Input::Command(envelope.clone()))?;
                    // Whether or not this wins, the journal says what happened.
                    if let SaveOutcome::Written(lease) = run.save(store, &row, None).await? {
                        changes.topic.follow_claim(lease);
                    }
                }
            }
            changes.read().await?;
            changes.topic.catch_up(&mut tree).await?;
            row = changes.topic.row.clone();
        };
        if let Some(place) = posted {
            // One that is left behind expires, and is never carried out twice.
            let _ = store.discard(place).await;
        }
        if !tree.is_open() {
            worktree::remove_settled(&tree, &run_dir(&tree.launch)).await;
        }
        if self.settings().status_file && !row.owner.is_live() {
            StatusFile::write(&Run::in_tree(&row, &tree, NodeId::ROOT)).await;
        }
        Ok(Commanded { row, tree, named, receipts: verdict? })
    }
}

/// What the journal says that its commands came through. See [`ClientBuilder::via`](crate::ClientBuilder::via).
pub fn via(client: &Client) -> &str {
    &client.0.via
}

/// The whole id of the run that `run` means.
pub async fn run_id(client: &Client, run: &str) -> Result<String> {
    match client.store().await?.find_batch(run).await? {
        Some(batch) => Ok(batch.terms.launch.id),
        None => Ok(client.root(run).await?.id),
    }
}

/// Releases what is paused, and leaves carrying it on to the run's owner. [`Client::resume`] also
/// takes up a run that has none.
pub async fn release(client: &Client, run: &str, stage: Option<&str>, message: Option<&str>) -> Result<Run> {
    let (stage, message) = (stage.map(str::to_owned), message.map(str::to_owned));
    Ok(client.command(run, Command::Resume { stage, message }).await?.run())
}

/// The ids of up to `limit` runs of this project that have not ended, newest first.
pub async fn unfinished(client: &Client, limit: usize) -> Result<Vec<String>> {
    client.store().await?.unfinished_runs(&client.folders_of_project(client.cwd()).await?, limit).await
}
