//! The outputs of a built-in as a person wants them: its report first, and its lists in a line each.

use std::path::{Path, PathBuf};

use callboard_client::Run;
use callboard_engine::Json;
use callboard_workspace::text_file;

use super::values::value;
use crate::output::{self, BOLD, Text};

const MOST_ITEMS: usize = 5;

/// Where a built-in has its report.
#[derive(Clone, Copy)]
enum Report {
    /// The text of this output.
    Text(&'static str),
    /// The file that this output names.
    File(&'static str),
    /// The file that `result` names in a line meant for a model.
    Saved,
}

fn report_of(run: &Run) -> Option<Report> {
    let report = match &*run.name {
        "fan-out-and-synthesize"
        | "classify-and-act"
        | "generate-and-filter"
        | "tournament"
        | "loop-until-done"
        | "ralph" => Report::Saved,
        "adversarial-verification" => Report::File("candidate_path"),
        "goal" => Report::Text("result"),
        "open-claude-design" => Report::Text("handoff"),
        _ => return None,
    };
    // A user's workflow may have taken the name.
    let outputs = run.outputs.as_ref()?;
    let builtin_keys = ["artifact_dir", "ledger_path", "research_path"];
    builtin_keys.iter().any(|key| outputs.member(key).is_some()).then_some(report)
}

/// A built-in's report, and then its other outputs. Nothing, for any other run.
pub(super) fn closing_lines(run: &Run) -> Option<Text> {
    let (report, outputs) = (report_of(run)?, run.outputs.as_ref()?);
    let text = |key: &str| outputs.member(key).map(|member| value(&member));
    let (lead, instead_of) = match report {
        Report::Text(key) => (text(key), key),
        Report::File(key) => (text(key).and_then(|path| read(run, &path)), ""),
        Report::Saved => (text("result").and_then(|line| read(run, saved_to(&line)?)), "result"),
    };
    Some(match lead {
        Some(lead) => Text::from(format!("{}\n\n", lead.trim_end())).and(brief(outputs, "", instead_of)),
        None => brief(outputs, "", ""),
    })
}

/// A built-in's outputs with their lists cut short. Nothing, for any other run.
pub(super) fn outputs(run: &Run, indent: &str) -> Option<Text> {
    report_of(run).and(run.outputs.as_ref()).map(|outputs| brief(outputs, indent, ""))
}

fn saved_to(line: &str) -> Option<&str> {
    Some(line.strip_prefix("Output saved to: ")?.rsplit_once(" (")?.0)
}

/// A file of the run, if this machine has it. A link is not followed, since a stage may have made it.
fn read(run: &Run, path: &str) -> Option<String> {
    let path = Path::new(path);
    let is_own = path.starts_with(&run.dir) && path.symlink_metadata().is_ok_and(|about| about.is_file());
    is_own.then(|| text_file::read(path).ok()).flatten()
}

fn brief(outputs: &Json, indent: &str, left_out: &str) -> Text {
    let mut text = Text::default();
    for (key, member) in outputs.members().unwrap_or_default().into_iter().filter(|(key, _)| key != left_out)
    {
        let said = member.decode::<Vec<Json>>().map_or_else(|_| value(&member), |items| list(&items));
        if !said.is_empty() && member.as_str() != "null" {
            let said = said.trim_end().replace('\n', &format!("\n{indent}  "));
            text.line(Text::from(indent).with(BOLD, format!("{key}:")).and(format!(" {said}")));
        }
    }
    text
}

/// Files by their folder, and anything else by its first few items.
fn list(items: &[Json]) -> String {
    let paths: Vec<PathBuf> = items.iter().map_while(|item| item.decode().ok()).collect();
    let folder = paths.first().and_then(|first| first.parent()).filter(|folder| {
        folder.is_absolute()
            && paths.iter().filter(|path| path.parent() == Some(folder)).count() == items.len()
    });
    let name = |item: &Json| match folder {
        Some(_) => value(item).rsplit('/').next().unwrap_or_default().to_owned(),
        None => output::one_line(&value(item), 100),
    };
    let mut line = items.iter().take(MOST_ITEMS).map(name).collect::<Vec<_>>().join(", ");
    if items.len() > MOST_ITEMS {
        line += &format!(" and {} more", items.len() - MOST_ITEMS);
    }
    folder.map_or(line.clone(), |folder| format!("{line}, in {}", folder.display()))
}
