//! The words for the engine's next steps, which name commands, flags and settings.

use callboard_engine::error::{self, NextStep};
use callboard_engine::{Code, Error, Raise};

/// An error from the engine, with its next step as its `help`.
pub fn add_help(error: Error) -> Error {
    error::add_help(error, wording)
}

/// What a person is told to do.
pub fn wording(step: &NextStep) -> String {
    use NextStep::*;
    match step {
        ResumeOrRelaunch { run } => format!("carry it on with `callboard resume {run}`, or start a new run"),
        WaitThenResume { run } => format!("`callboard wait {run}`, and then resume it"),
        WaitOrSend { run } => {
            format!("follow it with `callboard wait {run}`, or steer it with `callboard send`")
        }
        SeeStatuses { run } => format!("`callboard stages {run}` shows their statuses"),
        SeeQuestions { run } => format!("`callboard status {run}` shows those that are open"),
        ListStages { run, nearest } => {
            let guess = nearest.as_ref().map(|name| format!("did you mean {name:?}? ")).unwrap_or_default();
            format!("{guess}`callboard stages {run}` lists them")
        }
        AnswerThenResume { run, stage } => {
            format!("answer with `callboard send {run} {stage} ANSWER`, then resume the run")
        }
        ResumeWithPerson => {
            "resume the run at a terminal, or with --detach and answer with `callboard send`".into()
        }
        RetryUnknown { run } => {
            format!("check, then run it again with `callboard resume {run} --retry-unknown`")
        }
        RaiseLimit { run, limit, to } => format!("raise it with `callboard resume {run} --max-{limit} {to}`"),
        RaiseChildBudget { run, workflow, limit } => format!(
            "raise `budget` in {workflow} and resume, or limit the whole run instead with \
             `callboard resume {run} --max-{limit} LIMIT`"
        ),
        RaiseWorkflowBudget { run, workflow } => {
            format!("raise `budget` in {workflow}, then `callboard resume {run}`")
        }
        SplitIntoBatch => "split the job into a batch of runs with `run --each`".into(),
        RedoInFork => "`fork --from` redoes it".into(),
        SimplifySchema => "simplify the schema, or resume with a stronger --model".into(),
        AllowMoreTurns => {
            "resume the run to allow as many again, or raise `max_turns` in callboard.toml".into()
        }
        SeeTranscript => {
            "see in its transcript what it is stuck on, then put that right or use a stronger --model".into()
        }
        AskAgain => "resume the run to try again, perhaps with another --model".into(),
        AskForLess => "ask for less at once, lower the thinking level, or resume with another --model".into(),
        RaiseMaxTokens => "raise the stage's `maxTokens` or ask for less, then resume".into(),
    }
}

/// The error for a model whose replies a limit on cost could not count.
pub fn unpriced(model: &str) -> Error {
    Error::new(Code::ModelUnpriced, format!("{model} has no price, so a limit on cost cannot be kept"))
        .with_help(format!(
            "set `input_price` and `output_price` under [models.{model:?}] in callboard.toml, \
             or use `--max-cost off` with `--max-tokens`"
        ))
}
