//! Another agent in a stage's place. It runs whole turns, tools included.
//!
//! Its messages wait in the journal like any stage's. Steering interrupts its turn, as there is no
//! other point at which it could be told. A pause closes its session, which a resume reopens, unless it
//! can hold its own queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use callboard_agent::Request;
use callboard_engine::conversation::{Conversation, Entry};
use callboard_engine::mailbox::Queue;
use callboard_engine::message::Reply;
use callboard_sdk::runtime::Candidate;
use tokio::sync::{Mutex, Notify};

use super::StageContext;
use super::models::AskError;
use super::permit::Permit;
use crate::external_agent::ExternalAgent;
use crate::protocol::inspect;

/// The least output that is reserved for a turn, which cannot be capped.
const TURN_TOKENS: u32 = 32_000;

impl ExternalAgent {
    /// Opens or reopens the conversation if `model` is another agent. The entry must be saved before its
    /// first turn.
    pub(super) async fn open(
        context: &StageContext,
        model: &Candidate,
        conversation: &Conversation,
    ) -> Result<Option<(Arc<Self>, Entry)>, AskError> {
        let token = conversation.session().filter(|(by, _)| *by == model.id).and_then(|(_, token)| token);
        let Some(mut session) = context.scope.services.agent.session(model, &context.work.cwd, token).await?
        else {
            return Ok(None);
        };
        session.confine(context.policy.clone());
        context.check_all_inputs(Vec::new());
        if context.attempt.number == 1 {
            session.was_not_interrupted();
        }
        let opened = Entry::SessionOpened { model: model.id.clone(), token: session.token() };
        let external = Self {
            model: model.id.clone(),
            queue: session.queue_hold(),
            session: Mutex::new(session),
            steered: Notify::new(),
            is_held: AtomicBool::new(false),
        };
        Ok(Some((Arc::new(external), opened)))
    }

    /// One turn, or nothing if steering has cut it short.
    pub(super) async fn ask(
        &self,
        context: &StageContext,
        model: &Candidate,
        request: Request<'_>,
    ) -> Result<Option<Reply>, AskError> {
        let (mut session, permit) =
            (self.session.lock().await, Permit::obtain(context, model, &request, TURN_TOKENS).await?);
        if let Some(queue) = self.queue.as_ref().filter(|_| self.is_held.swap(false, SeqCst)) {
            queue.release();
        }
        let watch = |activity| permit.watch(activity);
        let reply = tokio::select! {
            biased;
            reply = session.ask(request, &watch) => reply,
            () = self.steering(context) => return Ok(None),
        };
        let agent = &context.scope.services.agent;
        let mut reply = match reply {
            Ok(reply) => reply,
            Err(error) => return Err(agent.diagnose(model, &context.work.cwd, error, &watch).await.into()),
        };
        reply.usage.nano_usd = reply.usage.nano_usd.or(agent.cost(model, &reply.usage));
        permit.spend(reply.usage);
        Ok(Some(reply))
    }

    /// Returns once steering waits for the stage. An alert may be for a message that it has had already.
    async fn steering(&self, context: &StageContext) {
        loop {
            self.steered.notified().await;
            let stage = context.attempt.node;
            let waits = inspect(&context.root, move |tree| {
                let mut messages = tree[stage].stage.iter().flat_map(|stage| stage.mailbox.messages());
                messages.any(|message| message.queue == Queue::Steer)
            });
            if waits.await == Ok(true) {
                return;
            }
        }
    }
}
