//! Telling that a batch's results come from different versions of its workflow.

use callboard_engine::event::Warning;
use callboard_store::{BatchTerms, Group};

use super::projection::is_done;

/// A warning, if any row was completed by other code than the latest: that of the last command that ran
/// the batch, or of a row that has completed since. A row with no saved version counts as unchanged.
pub(super) fn older_code(terms: &BatchTerms, groups: &[Group]) -> Option<Warning> {
    let done = || groups.iter().filter(|group| is_done(group.status));
    let seen = done().filter_map(|group| Some((group.updated_at, group.code?)));
    let (_, latest) = seen.chain(terms.code.map(|code| (terms.launch.at, code))).max_by_key(|(at, _)| *at)?;
    let older = done().filter(|group| group.code.is_some_and(|code| code != latest));
    let (older, all) =
        (older.map(|group| group.runs).sum::<u32>(), done().map(|group| group.runs).sum::<u32>());
    let (id, workflow) = (&terms.launch.id, &terms.launch.workflow);
    let message = format!(
        "{older} of {all} finished rows came from older code of {workflow}; \
         `callboard fork {id} --changed` redoes what has changed"
    );
    (older > 0).then(|| Warning::new("ROWS_OUTDATED", message))
}
