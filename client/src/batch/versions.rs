//! Telling that a batch's results come from different versions of its workflow, or from different models.

use std::collections::BTreeSet;
use std::path::Path;

use callboard_engine::event::Warning;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Result, run_status};
use callboard_sdk::runtime::{Edit, OwnWork, edited_files};
use callboard_store::{BatchRow, BatchTerms, Group, MemberFilter};

use crate::Client;

/// How many rows' journals are in memory at once.
const ROWS_AT_ONCE: u32 = 2000;

/// A warning for each way in which finished rows differ from those that would run now.
pub(super) fn outdated_rows(terms: &BatchTerms, groups: &[Group]) -> Vec<Warning> {
    let done: Vec<_> = groups.iter().filter(|group| run_status::has_succeeded(group.status)).collect();
    let all = count(&done, |_| true);
    let found = [older_code(terms, &done), older_tools(terms, &done), other_model(terms, &done)];
    let warn =
        |(rows, what)| Warning::new(Code::RowsOutdated, format!("{rows} of {all} finished rows {what}"));
    let counted = found.into_iter().flatten().filter(|(rows, _)| *rows > 0).map(warn);
    counted.chain(older_file(terms)).collect()
}

fn older_file(terms: &BatchTerms) -> Option<Warning> {
    let (file, id) = (terms.edited_file.as_ref()?, &terms.launch.id);
    let message = format!(
        "finished rows read an older {file}; `callboard fork {id} --changed` redoes the stages that have changed"
    );
    Some(Warning::new(Code::RowsOutdated, message))
}

impl Client {
    /// A file in `cwd` that a completed row has read, and that has been edited since.
    pub(super) async fn edited_file(&self, batch: &BatchRow, cwd: &Path) -> Result<Option<String>> {
        Ok(self.edits(batch, cwd).await?.1.first().map(|edit| edit.input.display().to_string()))
    }

    /// The edits of the files that completed rows have read: those that other rows may have made, and the rest.
    pub(super) async fn edits(
        &self,
        batch: &BatchRow,
        cwd: &Path,
    ) -> Result<(BTreeSet<Edit>, BTreeSet<Edit>)> {
        let (mut own, mut rest) = (BTreeSet::new(), BTreeSet::new());
        let find = |tree: &Tree| rest.extend(edited_files(tree, cwd).into_iter().map(|(_, edit)| edit));
        self.visit_rows(batch, MemberFilter::OnePerFileSet, find).await?;
        if !rest.is_empty() {
            let explain = |tree: &Tree| {
                let work = OwnWork::of(tree, cwd);
                rest.retain(|edit| !(work.explains_to_other_rows(edit) && own.insert(edit.clone())));
            };
            self.visit_rows(batch, MemberFilter::All, explain).await?;
        }
        Ok((own, rest))
    }

    async fn visit_rows(
        &self,
        batch: &BatchRow,
        filter: MemberFilter,
        mut visit: impl FnMut(&Tree),
    ) -> Result<()> {
        let (store, mut after) = (self.store().await?, 0);
        loop {
            let rows = store.members(batch.key, filter, after, ROWS_AT_ONCE).await?;
            let trees = store.load_all(&rows.iter().map(|row| &row.run).collect::<Vec<_>>()).await?;
            trees.iter().flatten().for_each(&mut visit);
            let Some(last) = rows.get(ROWS_AT_ONCE as usize - 1) else { return Ok(()) };
            after = last.place;
        }
    }
}

/// The rows that were completed by other code than the latest: that of the last command that ran the
/// batch, or of a row that has completed since. A row with no saved version counts as unchanged.
fn older_code(terms: &BatchTerms, done: &[&Group]) -> Option<(u32, String)> {
    let seen = done.iter().filter_map(|group| Some((group.updated_at, group.code?)));
    let (_, latest) = seen.chain(terms.code.map(|code| (terms.launch.at, code))).max_by_key(|(at, _)| *at)?;
    let (id, workflow) = (&terms.launch.id, &terms.launch.workflow);
    let what = format!(
        "came from older code of {workflow}; `callboard fork {id} --changed` redoes the stages that have \
         changed, and `--from TOOL` a tool whose function has"
    );
    Some((count(done, |group| group.code.is_some_and(|code| code != latest)), what))
}

/// The rows of a fork that reuse what a tool returned under older code.
fn older_tools(terms: &BatchTerms, done: &[&Group]) -> Option<(u32, String)> {
    let tool = done.iter().filter_map(|group| group.sources.outdated_tool.as_ref()).min()?;
    let (id, workflow) = (&terms.launch.id, &terms.launch.workflow);
    let what = format!(
        "reuse tool results from older code of {workflow}, such as that of {tool:?}; a tool's function is \
         not compared, so if one has changed, `callboard fork {id} --from TOOL` redoes it"
    );
    Some((count(done, |group| group.sources.outdated_tool.is_some()), what))
}

/// The rows that ran with another model than the batch names, or else than the row that finished last.
fn other_model(terms: &BatchTerms, done: &[&Group]) -> Option<(u32, String)> {
    let seen = done.iter().filter_map(|group| Some((group.updated_at, model_of(group)?)));
    let latest = terms.launch.options.model.as_deref().or(seen.max().map(|(_, model)| model))?;
    let id = &terms.launch.id;
    let what = format!("came from another model than {latest}; `callboard fork {id} --changed` redoes them");
    Some((count(done, |group| model_of(group).is_some_and(|model| model != latest)), what))
}

/// It does not matter to rows that asked no model.
fn model_of(group: &Group) -> Option<&str> {
    let has_asked = [group.usage, group.reused_usage].iter().any(|usage| usage.input_tokens > 0);
    group.sources.model.as_deref().filter(|_| has_asked)
}

fn count(groups: &[&Group], wanted: impl Fn(&Group) -> bool) -> u32 {
    groups.iter().filter(|group| wanted(group)).map(|group| group.runs).sum()
}
