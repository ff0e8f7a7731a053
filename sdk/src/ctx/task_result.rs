//! What a stage answered.

use std::path::PathBuf;

use callboard_engine::event::ModelAttempt;
use callboard_engine::prompt::Previous;
use callboard_engine::{Code, Error, Json, Raise, Result};
use serde::de::DeserializeOwned;

/// What a stage answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskResult {
    /// The stage's name.
    pub name: String,
    /// The answer, as the output options shape it. With a schema, it is the value as indented JSON.
    pub text: String,
    /// The value that met the stage's schema.
    pub structured: Option<Json>,
    /// The model that gave the answer.
    pub model: String,
    /// Every model that was tried, if the stage named any.
    pub model_attempts: Vec<ModelAttempt>,
    /// Descriptions of what the stage left behind, such as a worktree's diff.
    pub artifacts: Vec<Json>,
    /// What casts doubt on the answer, such as a tool that kept failing or a fallback model.
    pub warnings: Vec<String>,
    /// Names the conversation among those of all runs.
    pub session_id: String,
    /// The conversation, as JSON Lines.
    pub session_file: PathBuf,
}

impl TaskResult {
    /// The structured answer as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let missing = || Error::new(Code::InvalidOption, format!("the stage {:?} has no schema", self.name));
        self.structured.as_ref().ok_or_else(missing)?.decode()
    }
}

impl From<TaskResult> for Previous {
    fn from(result: TaskResult) -> Self {
        Self::named(result.name, result.text)
    }
}

impl From<&TaskResult> for Previous {
    fn from(result: &TaskResult) -> Self {
        Self::named(&result.name, &result.text)
    }
}
