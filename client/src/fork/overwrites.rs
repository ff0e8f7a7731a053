//! Warning a fork of the calls that it redoes on files which later calls of the original have overwritten.

use std::path::{Path, PathBuf};

use callboard_engine::event::Warning;
use callboard_engine::fork::Plan;
use callboard_engine::tree::{Tree, WorkPeriod};
use callboard_sdk::runtime::{Reader, WriteHistory, overwrite_warning};
use callboard_workspace::run_files::run_dir_in;

/// The original is `tree`, and its files are in `cwd`.
pub(super) fn overwritten_inputs(tree: &Tree, plan: &Plan, cwd: &Path, is_row: bool) -> Vec<Warning> {
    let dir = run_dir_in(cwd, &tree.launch);
    let calls = tree.nodes().filter(|(_, node)| node.is_authored()).map(|(id, _)| id);
    let periods: Vec<_> =
        calls.filter(|&id| !tree.is_child_run(id)).filter_map(|id| tree.work_period(id)).collect();
    let mut history = WriteHistory::new(periods.iter().cloned(), &dir);
    let redone: Vec<_> = plan.redone().filter_map(|(id, _)| tree.work_period(id)).collect();
    // A redone tool may write any file again, for the calls after it.
    let first_tool = redone.iter().filter(|call| call.is_tool).map(|tool| (tool.to, tool.node)).min();
    let (mut warnings, mut reused) =
        (Vec::new(), Vec::from_iter(periods.iter().filter(|it| plan.reuses(it.node))));
    reused.sort_by_key(|period| period.to);
    for call in
        redone.iter().filter(|call| first_tool.is_none_or(|(to, id)| call.from < to || call.node == id))
    {
        let reads = tree.reads_of(call.node);
        let own_cwd = tree[call.node].setup().map_or(cwd.to_owned(), |setup| cwd.join(&setup.cwd));
        let folders = [Some(dir.clone()), (!is_row).then_some(own_cwd)].into_iter().flatten();
        let reader = Reader {
            name: call.name.clone(),
            named: reads.iter().map(|(path, _)| cwd.join(path)).collect(),
            folders: folders.filter(|_| reads.is_empty()).collect(),
            is_tool: call.is_tool,
            hashes: reads.iter().map(|(_, digest)| *digest).collect(),
            cause: reused[..reused.partition_point(|it| it.to <= call.from)].last().map(|&it| it.clone()),
        };
        let is_later = |other: &WorkPeriod| other.node != call.node && other.from >= call.to;
        let overwritten = history.overwritten(&reader, is_later);
        // An earlier stage writes its output again if it is redone, and a replay restores one in the run's folder.
        let is_restored = |path: &PathBuf| {
            let output = Some(history.output_hash(path));
            let mut writers = periods.iter().filter(|it| it.output == output && it.to <= call.from);
            writers.any(|stage| path.starts_with(&dir) || !plan.reuses(stage.node))
        };
        let lost = overwritten.iter().find(|path| !is_restored(path));
        warnings.extend(
            lost.map(|path| overwrite_warning(&call.name, path, cwd)).filter(|new| !warnings.contains(new)),
        );
    }
    warnings
}
