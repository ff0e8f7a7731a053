//! A summary of what a run's agents did: a few lines, however many stages it has.

use callboard_client::{Actions, Refusal};
use itertools::Itertools;

use super::facts;
use crate::output::{self, Text};

const MOST_NAMED: usize = 3;
const LONGEST_ITEM: usize = 50;

pub(super) fn lines(actions: &Actions) -> Text {
    let Actions { file_count, command_count, fetch_count, refusal_count, .. } = *actions;
    let is_whole = |list: &[String], count: u64| list.len() as u64 >= count;
    let files = actions.files.iter().map(|path| short_path(path)).collect_vec();
    let changed = sample(&files, "", is_whole(&files, file_count));
    let ran = sample(&actions.commands, "`", is_whole(&actions.commands, command_count));
    let refusals = actions.refusals.iter().take(MOST_NAMED).map(refusal);
    let more = (actions.refusals.len() > MOST_NAMED).then(|| "\n…".to_owned());
    facts([
        ("changed", counted(file_count, "file", format!(": {changed}"))),
        ("ran", counted(command_count, "command", format!(": {ran}"))),
        ("fetched", counted(fetch_count, "page", format!(" from {}", sample(&actions.hosts, "", true)))),
        ("refused", counted(refusal_count, "action", refusals.chain(more).collect())),
    ])
}

/// Files in one deep folder differ only at the end.
fn short_path(path: &str) -> String {
    match path.rsplit_once('/') {
        Some((_, name)) if path.chars().count() > LONGEST_ITEM => format!("…/{name}"),
        _ => path.to_owned(),
    }
}

fn counted(count: u64, noun: &str, rest: String) -> String {
    match count {
        0 => String::new(),
        1 => format!("1 {noun}{rest}"),
        _ => format!("{count} {noun}s{rest}"),
    }
}

/// The first few of `items`, each on one line between `quote`s.
fn sample(items: &[String], quote: &str, is_whole: bool) -> String {
    let quoted = |item: &String| format!("{quote}{}{quote}", output::one_line(item, LONGEST_ITEM));
    let more = (items.len() > MOST_NAMED || !is_whole).then(|| "…".to_owned());
    items.iter().take(MOST_NAMED).map(quoted).chain(more).join(", ")
}

fn refusal(Refusal { action, setting, count, .. }: &Refusal) -> String {
    let others = if *count > 1 { " and the like" } else { "" };
    format!("\n{}{others}; allow it with: {}", output::one_line(action, 120), output::one_line(setting, 300))
}
