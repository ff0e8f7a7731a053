//! Turning values into the parameters of statements.

use std::path::Path;

use callboard_engine::NodeStatus;
use callboard_engine::machine::Summary;

/// Which runs and batches to list.
#[derive(Debug, Default)]
pub struct Selection {
    /// Only those launched in one of these.
    pub folders: Option<Vec<String>>,
    pub workflow: Option<String>,
}

/// `figure` as a parameter. Postgres has no unsigned numbers.
pub(crate) fn bigint(figure: impl TryInto<i64>) -> i64 {
    figure.try_into().unwrap_or(i64::MAX)
}

/// One field of every item, as an array parameter.
pub(crate) fn column<'a, T, V>(items: &'a [T], field: impl FnMut(&'a T) -> V) -> Vec<V> {
    items.iter().map(field).collect()
}

/// A launch's paths are UTF-8.
pub(crate) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The figures of a run's row, in the order that the statements expect.
pub(crate) fn totals(summary: &Summary) -> [Option<i64>; 7] {
    let (counts, usage) = (&summary.counts, &summary.usage);
    let nodes = [counts.total(), counts.of(NodeStatus::Completed), counts.of(NodeStatus::Failed)];
    let [all, completed, failed] = nodes.map(|count| Some(u64::from(count)));
    let [input, output, cached] =
        [usage.input_tokens, usage.output_tokens, usage.cached_input_tokens].map(Some);
    [all, completed, failed, input, output, usage.nano_usd, cached].map(|figure| figure.map(bigint))
}
