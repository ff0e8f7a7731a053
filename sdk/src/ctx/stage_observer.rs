//! What a stage's handle sees of its actor: the conversation, and what it is doing.

use std::sync::{Arc, Weak};

use callboard_engine::conversation::{Entry, MessageSource};
use callboard_engine::{NodeId, Result};
use parking_lot::Mutex;

use crate::scope::Runtime;
use crate::{Activity, TranscriptEntry, transcript};

type Listener = dyn Fn(&Activity) + Send + Sync;

#[derive(Default)]
pub struct StageObserver {
    listeners: Mutex<Vec<Arc<Listener>>>,
    conversation: Mutex<Conversation>,
}

#[derive(Default)]
struct Conversation {
    messages: Vec<TranscriptEntry>,
    /// The last turn, if it was replayed and its messages are still only in the journal.
    unread: Option<NodeId>,
}

/// A listener from [`Stage::subscribe`](crate::Stage::subscribe). Dropping this does not end it.
#[derive(Clone)]
pub struct Subscription(Weak<StageObserver>, Weak<Listener>);

impl Subscription {
    /// Stops calling the listener.
    pub fn unsubscribe(&self) {
        if let Some(observer) = self.0.upgrade() {
            observer.listeners.lock().retain(|listener| !Arc::downgrade(listener).ptr_eq(&self.1));
        }
    }
}

impl StageObserver {
    pub fn subscribe(self: &Arc<Self>, listener: Arc<Listener>) -> Subscription {
        let subscription = Subscription(Arc::downgrade(self), Arc::downgrade(&listener));
        self.listeners.lock().push(listener);
        subscription
    }

    pub fn show(&self, activity: &Activity) {
        // A listener may use the handle, so no lock is held while it runs.
        let listeners = self.listeners.lock().clone();
        listeners.iter().for_each(|listener| listener(activity));
    }

    /// An actor is about to go through the conversation from its start.
    pub fn clear(&self) {
        *self.conversation.lock() = Conversation::default();
    }

    pub fn push(&self, entry: &Entry, at: u64) {
        self.conversation.lock().messages.extend(TranscriptEntry::of(entry, at));
    }

    pub(super) fn skip_through(&self, turn: NodeId) {
        self.conversation.lock().unread = Some(turn);
    }

    pub(super) fn messages(&self, scope: &dyn Runtime, stage: NodeId) -> Result<Vec<TranscriptEntry>> {
        let mut conversation = self.conversation.lock();
        if let Some(turn) = conversation.unread {
            let pages = scope.conversation_now(stage)?;
            // The replay has not reached the later turns yet.
            let is_later = |entry: &Entry| matches!(entry, Entry::User { source: MessageSource::Prompt(node, _), .. } if *node > turn);
            let so_far = transcript::entries(&pages).take_while(|(entry, _)| !is_later(entry));
            *conversation = Conversation { messages: transcript::shown(so_far), unread: None };
        }
        Ok(conversation.messages.clone())
    }
}
