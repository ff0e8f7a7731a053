//! Asking a person.

use callboard_engine::event::{Call, Outcome};
use callboard_engine::question::{Form, Question};
use callboard_engine::{Error, Json, Result, identity, limits};
use serde::de::DeserializeOwned;

use super::Ctx;
use super::calls::Admission;
use crate::runtime::Work;

/// Questions to a person, from [`Ctx::ui`]. Each waits as long as it takes, and its answer is saved.
/// In a headless run a new one fails with `UI_UNAVAILABLE`, and that is saved too.
#[derive(Clone, Debug)]
pub struct Ui(Ctx);

impl Ctx {
    /// Asks a person.
    pub fn ui(&self) -> Ui {
        Ui(self.clone())
    }
}

impl Ui {
    /// Asks for text.
    pub async fn input(self, message: impl Into<String>) -> Result<String> {
        self.ask(message.into(), Form::Input).await
    }

    /// Asks for yes or no.
    pub async fn confirm(self, message: impl Into<String>) -> Result<bool> {
        self.ask(message.into(), Form::Confirm).await
    }

    /// Asks for one of `choices`.
    pub async fn select(
        self,
        message: impl Into<String>,
        choices: impl IntoIterator<Item: Into<String>>,
    ) -> Result<String> {
        let choices: Vec<String> = choices.into_iter().map(Into::into).collect();
        if choices.is_empty() {
            return Err(Error::usage("INVALID_OPTION", "ctx.ui.select needs at least one option"));
        }
        self.ask(message.into(), Form::Select(choices)).await
    }

    /// Asks for `initial`, edited.
    pub async fn editor(self, initial: impl Into<String>) -> Result<String> {
        self.ask("Edit the text".into(), Form::Editor(initial.into())).await
    }

    /// Asks for any JSON.
    pub async fn custom(self, message: impl Into<String>) -> Result<Json> {
        self.ask(message.into(), Form::Custom).await
    }

    async fn ask<T: DeserializeOwned>(self, message: String, form: Form) -> Result<T> {
        limits::check_size("a question", message.len())?;
        let question = Question { message, form };
        let (kind, identity) = (question.kind(), identity::question(&question, &self.0.scope().anonymous));
        let pending = {
            let mut calls = self.0.calls();
            calls.check_open()?;
            let found = calls.replay.match_next(identity);
            calls.admit(Admission::new(found, kind.into(), Call::Prompt(Box::new(question)), Work::Question))
        };
        match pending.settlement().await?.outcome {
            Outcome::Value(answer) => answer.decode(),
            other => Err(other.into_error()),
        }
    }
}
