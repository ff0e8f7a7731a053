//! What a person can do about an error, where saying so takes a command, a flag or a setting.
//!
//! The engine knows none of those. It attaches a [`NextStep`], and its caller turns that into the error's `help`
//! with [`add_help`]. The run's machine does so for each error that it is handed or makes.

use super::Error;

/// What to do about an error. `run` is a run's id, and `limit` is `cost`, `tokens` or `time`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum NextStep {
    // After a refused command.
    ResumeOrRelaunch { run: String },
    WaitThenResume { run: String },
    WaitOrSend { run: String },
    SeeStatuses { run: String },
    SeeQuestions { run: String },
    ListStages { run: String, nearest: Option<String> },
    // After a run has stopped.
    AnswerThenResume { run: String, stage: String },
    ResumeWithPerson,
    RetryUnknown { run: String },
    RaiseLimit { run: String, limit: &'static str, to: String },
    RaiseChildBudget { run: String, workflow: String, limit: &'static str },
    RaiseWorkflowBudget { run: String, workflow: String },
    SplitIntoBatch,
    RedoInFork,
    // After a model has given no answer.
    SimplifySchema,
    AllowMoreTurns,
    SeeTranscript,
    AskAgain,
    AskForLess,
    RaiseMaxTokens,
}

/// Puts a next step into words.
pub type Wording = fn(&NextStep) -> String;

/// `error` with its next step, if it has one, as its `help`.
pub fn add_help(mut error: Error, wording: Wording) -> Error {
    match error.next_step.take() {
        Some(step) => error.with_help(wording(&step)),
        None => error,
    }
}

impl Error {
    pub(crate) fn with_next_step(mut self, step: NextStep) -> Self {
        self.next_step = Some(step);
        self
    }
}
