//! How a run's warnings read.

use callboard_client::{ResultWarning, Run};
use callboard_engine::Code;
use callboard_engine::event::Warning;
use itertools::Itertools;

use super::program;
use crate::output::{self, Text, WARN};

const MOST_REFUSALS: usize = 3;

/// How many of a batch's completed rows have warnings, or how many bear on a run's result, if any.
pub(crate) fn count(run: &Run) -> Option<String> {
    match (&run.batch, run.result_warnings.len()) {
        (Some(batch), _) if batch.rows_with_warnings > 0 => {
            Some(format!("{} with warnings", batch.rows_with_warnings))
        }
        (Some(_), _) | (None, 0) => None,
        (None, 1) => Some("1 warning".into()),
        (None, ResultWarning::MOST) => Some(format!("{}+ warnings", ResultWarning::MOST)),
        (None, count) => Some(format!("{count} warnings")),
    }
}

/// Each of `codes` once, between commas.
pub(crate) fn codes<'a>(codes: impl IntoIterator<Item = &'a String>) -> String {
    output::one_line(&codes.into_iter().sorted().dedup().join(", "), 80)
}

/// A line for each of a run's warnings. Those that bear on its result come last, with their stages.
pub(super) fn all(run: &Run) -> Text {
    let is_listed = |warning: &&Warning| {
        run.result_warnings.iter().any(|own| own.code == warning.code && own.message == warning.message)
    };
    // The summary in `actions` covers the sandbox's refusals, so only the first few are listed here.
    let mut refusals = 0;
    let mut is_shown = |code: &str| {
        let is_refusal = code == Code::SandboxRefused.as_ref();
        refusals += usize::from(is_refusal);
        !is_refusal || refusals <= MOST_REFUSALS
    };
    let mut text = Text::default();
    for warning in run.warnings.iter().filter(|warning| !is_listed(warning) && is_shown(&warning.code)) {
        text.line(output::warning(&warning.code, &warning.message));
    }
    for warning in run.result_warnings.iter().filter(|warning| is_shown(&warning.code)) {
        text.line(output::warning(&warning.code, warning));
    }
    if refusals > MOST_REFUSALS {
        let list = if run.batch.is_some() { "results" } else { "stages" };
        let more = format!("and more; see them with: {} {list} {}", program(), run.run_id);
        text.line(output::warning(Code::SandboxRefused, more));
    }
    text
}

/// The line under a run's headline that says its result is in doubt, and where to read why.
pub(super) fn closing_line(run: &Run) -> Text {
    let line = match &run.batch {
        _ if count(run).is_none() => return Text::default(),
        Some(_) => "check the rows that have something in the `warnings` column of its results".to_owned(),
        None => {
            let codes = codes(run.result_warnings.iter().map(|warning| &warning.code));
            format!("its result has warnings ({codes}); read them with: {} status {}", program(), run.run_id)
        }
    };
    Text::styled(WARN, line).and("\n")
}
