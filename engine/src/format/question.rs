//! Questions to a person, and which answers they accept.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::{Code, Error, Json, Raise, Result};

/// The tool through which a model asks a person.
pub const ASK_USER_QUESTION: &str = "ask_user_question";

/// A question that a workflow or a model asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub message: String,
    pub form: QuestionForm,
}

/// What kind of answer a question takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum QuestionForm {
    /// A line of text.
    Input,
    /// Yes or no.
    Confirm,
    /// One of these.
    Select(Vec<String>),
    /// This text, edited.
    Editor(String),
    /// Any JSON.
    Custom,
}

/// A model's question, from when it is asked until the model has the answer.
#[derive(Clone, Debug)]
pub struct ModelQuestion {
    pub question: Question,
    pub answer: Option<Json>,
}

impl Question {
    /// The name of the method that asks it, which is also its node's. It is part of a stored hash.
    pub fn kind(&self) -> &'static str {
        (&self.form).into()
    }

    /// The value that `text` stands for, if it answers this question.
    pub fn accept(&self, text: &str) -> Result<Json> {
        let refuse = |help: String| {
            let [typed, asked] = [text, &self.message].map(|text| crate::text::summarize_unmasked(text, 200));
            Err(Error::new(Code::InvalidAnswer, format!("{typed:?} does not answer {asked:?}"))
                .with_help(help))
        };
        match &self.form {
            QuestionForm::Input | QuestionForm::Editor(_) => Json::of(text),
            QuestionForm::Confirm => match text.trim().to_lowercase().as_str() {
                "yes" | "y" | "true" => Json::of(&true),
                "no" | "n" | "false" => Json::of(&false),
                _ => refuse("answer yes or no".into()),
            },
            QuestionForm::Select(choices) => {
                // An answer from a file ends in a line end.
                let chosen =
                    [text, text.trim()].into_iter().find(|text| choices.iter().any(|choice| choice == text));
                chosen.map_or_else(|| refuse(format!("answer one of {choices:?}")), Json::of)
            }
            QuestionForm::Custom => {
                Json::parse(text).or_else(|error| refuse(format!("answer in JSON ({error})")))
            }
        }
    }
}
