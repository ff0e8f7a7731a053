//! Talking with a stage after it has completed. The chat is saved beside the run, and never changes it.

use callboard_actors::{RunScope, answer_chat};
use callboard_engine::conversation::{Entry, EntryPage, MessageSource};
use callboard_engine::message::Part;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, NodeId, NodeStatus, Raise, Result, limits};
use callboard_sdk::Activity;
use callboard_sdk::runtime::now;
use callboard_store::RunKey;

use crate::client::Client;
use crate::locate::conversation_of;

impl Client {
    /// Says `text` to a completed stage and gives its reply, even after the run has ended.
    ///
    /// The turn runs in this process, with the stage's own folder, sandbox and built-in tools. If its
    /// worktree is gone, it can only look at the checkout. Callers who chat at once share one conversation, and take turns.
    /// Dropping the future stops the turn; the message is kept, and goes in before the next one.
    pub async fn chat(
        &self,
        run: &str,
        stage: &str,
        text: &str,
        watch: impl Fn(Activity) + Send + Sync,
    ) -> Result<String> {
        let (row, tree, run) = self.load_around(run).await?;
        let id = conversation_of(&tree, run, stage)?;
        let status = tree[tree.speaker(id)].status;
        if status != NodeStatus::Completed {
            return Err(Error::new(Code::StageNotCompleted, format!("the stage {stage:?} is {status}"))
                .with_help(
                    "only a completed stage can chat; steer an unfinished one with `callboard send`",
                ));
        }
        let client = self.for_project_of(&tree.launch)?;
        let place = client.post_to_chat(row.key, id, text).await?;
        client.take_chat_turn(row.key, &tree, id, place, &watch).await
    }

    /// Saves a message, and gives its place in line.
    pub(super) async fn post_to_chat(&self, run: RunKey, stage: NodeId, text: &str) -> Result<i64> {
        limits::check_size("the message", text.len())?;
        if text.trim().is_empty() {
            return Err(Error::new(Code::MessageEmpty, "the message is empty").with_help("say something"));
        }
        let said = Entry::User { content: Part::only_text(text), source: MessageSource::Chat };
        let page = EntryPage { at: now(), entries: vec![self.agent().secrets().masked(said)] };
        self.store().await?.add_to_chat(run, stage, true, &page).await
    }

    /// Takes a turn with the messages up to `place`, after any turn that is under way.
    pub(super) async fn take_chat_turn(
        &self,
        run: RunKey,
        tree: &Tree,
        stage: NodeId,
        place: i64,
        watch: &(dyn Fn(Activity) + Send + Sync),
    ) -> Result<String> {
        let store = self.store().await?;
        let scope = RunScope::new(self.0.services.clone(), store.clone(), run, tree, true);
        let lock = store.lock(run, stage).await?;
        let reply = Box::pin(answer_chat(scope.into(), tree, stage, place, watch)).await;
        lock.release().await;
        reply
    }
}
