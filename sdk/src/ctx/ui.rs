//! Asking a person.

use std::sync::Arc;

use callboard_engine::event::{CallSpec, Outcome};
use callboard_engine::question::{Question, QuestionForm};
use callboard_engine::{Code, Error, Json, Raise, Result, identity, limits};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::Ctx;
use super::calls::UnsentCall;
use super::expectation::Expectation;
use crate::runtime::{BodyRequest, NodeRef, Work};

/// Questions to a person, from [`Ctx::ui`]. Each waits as long as it takes, and its answer is saved.
/// In a headless run a new one fails with `UI_UNAVAILABLE`, and that is saved too.
#[derive(Clone, Debug)]
pub struct Ui {
    ctx: Ctx,
    key: Option<String>,
    /// What it and its clones have asked.
    asked: Arc<Mutex<Vec<NodeRef>>>,
}

impl Ctx {
    /// Asks a person.
    pub fn ui(&self) -> Ui {
        Ui { ctx: self.clone(), key: None, asked: Arc::default() }
    }
}

impl Ui {
    /// Tells its questions from others of the same text, which a resume otherwise matches by their order.
    #[must_use]
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Takes back the open questions that it or a clone has asked. They fail as cancelled.
    pub fn withdraw(&self) {
        let asked = std::mem::take(&mut *self.asked.lock());
        asked.into_iter().for_each(|node| self.ctx.calls().request(BodyRequest::Abort(node)));
    }

    /// Asks for text.
    pub async fn input(self, message: impl Into<String>) -> Result<String> {
        self.ask(message.into(), QuestionForm::Input).await
    }

    /// Asks for yes or no.
    pub async fn confirm(self, message: impl Into<String>) -> Result<bool> {
        self.ask(message.into(), QuestionForm::Confirm).await
    }

    /// Asks for one of `choices`.
    pub async fn select(
        self,
        message: impl Into<String>,
        choices: impl IntoIterator<Item: Into<String>>,
    ) -> Result<String> {
        let choices: Vec<String> = choices.into_iter().map(Into::into).collect();
        if choices.is_empty() {
            return Err(Error::new(Code::InvalidOption, "ctx.ui.select needs at least one option"));
        }
        self.ask(message.into(), QuestionForm::Select(choices)).await
    }

    /// Asks for `initial`, edited.
    pub async fn editor(self, initial: impl Into<String>) -> Result<String> {
        self.ask("Edit the text".into(), QuestionForm::Editor(initial.into())).await
    }

    /// Asks for any JSON.
    pub async fn custom(self, message: impl Into<String>) -> Result<Json> {
        self.ask(message.into(), QuestionForm::Custom).await
    }

    async fn ask<T: DeserializeOwned>(self, message: String, form: QuestionForm) -> Result<T> {
        limits::check_size("a question", message.len())?;
        let (question, node) = (Question { message, form }, NodeRef::default());
        let shown = self.ctx.scope().secrets().masked(question.clone());
        let expects = if let QuestionForm::Select(choices) = &shown.form {
            Expectation::Choice(choices.clone())
        } else {
            Expectation::Nothing
        };
        let sought = self.ctx.sought(question.kind().into(), CallSpec::Prompt(Box::new(shown)), |folder| {
            let identity = identity::question(&question, folder);
            self.key.as_deref().map_or(identity, |key| identity::keyed(identity, key))
        });
        self.asked.lock().push(node.clone());
        let call = UnsentCall { node: Some(node), ..UnsentCall::new(sought, expects, Work::Question) };
        let pending = self.ctx.open_calls()?.submit(call);
        match pending.settlement().await?.outcome {
            Outcome::Value(answer) => answer.decode(),
            other => Err(other.into_error()),
        }
    }
}
