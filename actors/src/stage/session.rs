//! A stage's conversation while its actor runs: adding to it, and having the root save it.

use callboard_engine::conversation::{Conversation, Entry, EntryPage};
use callboard_engine::event::Warning;
use callboard_engine::machine::StageReport;
use callboard_engine::mask;
use callboard_sdk::runtime::{activity_of_entry, now};
use callboard_sdk::transcript;
use tokio::sync::oneshot;

use super::context::{Halt, StageContext};
use crate::protocol::RootMessage;

/// A conversation, with what the root has not been told of it yet.
pub(super) struct StageSession {
    pub context: StageContext,
    pub conversation: Conversation,
    pub unsaved: Vec<Entry>,
    /// The transcript file's text.
    pub export: String,
}

impl StageSession {
    pub fn new(context: StageContext) -> Self {
        Self { context, conversation: Conversation::default(), unsaved: Vec::new(), export: String::new() }
    }

    pub fn remember_saved(&mut self, pages: impl IntoIterator<Item = EntryPage>) {
        for page in pages {
            // The process that saved them may not have known all of this one's credentials.
            let entries = self.context.scope.secrets().masked(page.entries);
            entries.into_iter().for_each(|entry| self.remember(entry, page.at));
        }
    }

    /// All that a model is sent, and all that a transcript holds, comes through here or from the journal.
    pub fn add(&mut self, mut entry: Entry) {
        if self.context.scope.secrets().apply(&mut entry)
            && matches!(entry, Entry::User { .. } | Entry::Assistant(_))
        {
            let Warning { code, message, .. } = mask::warning("a stage's prompt or reply");
            self.context.flag(&code, &message);
        }
        self.remember(entry.clone(), now());
        activity_of_entry(&entry).into_iter().for_each(|activity| self.context.show(activity));
        self.unsaved.push(entry);
    }

    fn remember(&mut self, entry: Entry, at: u64) {
        transcript::export(&entry, at, &mut self.export);
        self.context.work.observer.iter().for_each(|observer| observer.push(&entry, at));
        self.conversation.push(entry);
    }

    /// Has the root save the new entries, and takes in the messages that it hands back.
    pub async fn report(&mut self, report: StageReport) -> Result<(), Halt> {
        let (reply, messages) = oneshot::channel();
        let entries = std::mem::take(&mut self.unsaved);
        let _ =
            self.context.root.cast(RootMessage::StageReported(self.context.attempt, entries, report, reply));
        messages.await.map_err(|_| Halt::Over)?.into_iter().for_each(|entry| self.remember(entry, now()));
        Ok(())
    }
}
