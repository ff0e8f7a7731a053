//! What rows that have not run would use, going by those that have ended.

use callboard_engine::message::Usage;
use callboard_engine::run_status::{self, has_succeeded};
use callboard_engine::tree::Tree;
use callboard_store::Group;

/// What `rows` rows would use from their start. Rows that failed count where they raise the figure: one
/// that failed early says little about what a row takes.
pub(super) fn project(groups: &[Group], rows: u32) -> Option<Usage> {
    let has_failed = |group: &Group| run_status::has_failed(group.status, group.open);
    let completed = going_by(groups, rows, |group| has_succeeded(group.status))?;
    let ended = going_by(groups, rows, |group| has_succeeded(group.status) || has_failed(group))?;
    let size = |usage: &Usage| (usage.nano_usd, usage.input_tokens + usage.output_tokens);
    Some(std::cmp::max_by_key(completed, ended, size))
}

/// A row that has not run has no results to reuse, so those that a fork reused count as they did when
/// they were paid for.
fn going_by(groups: &[Group], rows: u32, counts: impl Fn(&Group) -> bool) -> Option<Usage> {
    let (mut usage, mut done) = (Usage::default(), 0);
    for group in groups.iter().filter(|group| group.first_place.is_some() && counts(group)) {
        usage += group.usage;
        usage += group.reused_usage;
        done += group.runs;
    }
    let scale = |figure: u64| (figure as f64 * f64::from(rows) / f64::from(done)).round() as u64;
    (done > 0).then(|| {
        Usage::new(scale(usage.input_tokens), scale(usage.output_tokens))
            .cached(scale(usage.cached_input_tokens))
            .costing(usage.nano_usd.map(scale))
    })
}

/// What a row that has not completed has yet to use.
pub(super) fn remaining(row: &Tree, groups: &[Group]) -> Option<crate::Usage> {
    let (whole, mut used) = (project(groups, 1).filter(|_| !has_succeeded(row.status()))?, row.usage);
    used += row.reused_usage;
    let left = |figure: fn(&Usage) -> u64| figure(&whole).saturating_sub(figure(&used));
    let rest = Usage::new(left(|usage| usage.input_tokens), left(|usage| usage.output_tokens))
        .cached(left(|usage| usage.cached_input_tokens))
        .costing(whole.nano_usd.map(|_| left(|usage| usage.nano_usd.unwrap_or(0))));
    Some(rest.into())
}
