//! Split a task, study the slices side by side, and merge the reports.

use std::collections::HashSet;
use std::path::PathBuf;

use callboard_sdk::builtin::MatchedBy;
use callboard_sdk::{Code, Ctx, Error, MaxOutput, Raise, Result, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::answer::usable;
use crate::folder::Folder;
use crate::input::count;
use crate::text::{bullets, slug};

const NAME: &str = "fan-out-and-synthesize";
/// How many failed branches the synthesis is told of by name. The report lists them all.
const GAPS_IN_PROMPT: usize = 20;

/// Splits a task, studies the slices side by side, and merges the reports.
pub fn fan_out_and_synthesize() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Split a task, study the slices side by side, and merge the reports")
        .require_model()
        .read_only()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The question or task.
    #[schemars(pattern(r"\S"))]
    prompt: String,
    /// One branch for each of these texts or rows, in place of a planning stage.
    #[schemars(length(min = 1, max = 10_000))]
    items: Option<Vec<Value>>,
    /// The most slices that the planning stage may make.
    #[serde(default = "count::<4>")]
    #[schemars(range(min = 1, max = 10_000))]
    max_branches: usize,
    /// How many stages run at once.
    #[serde(default = "count::<4>")]
    #[schemars(range(min = 1, max = 1000))]
    max_concurrency: usize,
    /// How many branches may fail. The report names them.
    #[serde(default)]
    #[schemars(range(max = 10_000))]
    max_failures: usize,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// A line that names the report's file.
    result: String,
    /// The label of each slice.
    partitions: Vec<String>,
    /// The report of each branch that finished.
    branch_artifact_paths: Vec<PathBuf>,
    /// The label of each branch that failed.
    failed_partitions: Vec<String>,
    /// The merged report.
    synthesis_path: PathBuf,
    /// Each branch's objective, with its file or error.
    manifest_path: PathBuf,
    /// The run's folder.
    artifact_dir: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Plan {
    #[schemars(length(min = 1))]
    partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Partition {
    /// A name of a few words.
    label: String,
    /// What to find out or do, and where the slice ends.
    objective: String,
}

async fn run(ctx: Ctx, input: Input) -> Result<Output> {
    let (ctx, task) = (ctx.with_steering_propagation(), &input.prompt);
    let folder = Folder::open(&ctx, NAME).await?;
    let partitions = match &input.items {
        Some(items) => listed(items)?,
        None => plan(&ctx, task, input.max_branches).await?,
    };
    let plan_path =
        folder.write_json("partition-plan.json", &json!({"task": task, "partitions": partitions}))?;

    let names = branch_names(&partitions);
    let file = |name: &str| folder.path(format!("{name}.md"));
    let branches = partitions.iter().zip(&names).map(|(Partition { label, objective }, name)| {
        let prompt = match input.items {
            Some(_) => prompt!("fan_out_and_synthesize/item", task = task, item = objective),
            None => {
                prompt!("fan_out_and_synthesize/branch", task = task, label = label, objective = objective)
            }
        };
        prompt.task(name).output(file(name))
    });
    let branches = ctx.parallel(branches).concurrency(input.max_concurrency as u32);
    let results = branches.max_output(MaxOutput::ALL).settled().await?;

    let (mut reports, mut gaps, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for (Partition { label, objective }, result) in partitions.iter().zip(results) {
        match result {
            Ok(report) => {
                entries.push(
                    json!({"label": label, "objective": objective, "artifact_path": file(&report.name)}),
                );
                reports.push(report);
            }
            Err(error) => {
                entries.push(json!({"label": label, "objective": objective, "error": error.message}));
                gaps.push((label.clone(), error));
            }
        }
    }
    let manifest = json!({"task": task, "partition_plan": plan_path, "branches": Value::Array(entries)});
    let manifest_path = folder.write_json("manifest.json", &manifest)?;
    drop(manifest);
    if gaps.len() > input.max_failures || reports.is_empty() {
        return Err(too_many_failures(gaps, partitions.len()));
    }

    let branch_artifact_paths = reports.iter().map(|report| file(&report.name)).collect();
    let prompt = prompt!(
        "fan_out_and_synthesize/synthesize",
        task = task,
        folder = folder.dir.display(),
        failed = gaps.len(),
        gaps = bullets(gaps.iter().take(GAPS_IN_PROMPT).map(|(label, _)| label)),
    );
    let (synthesis, synthesis_path) =
        (ctx.reduce("synthesize", &prompt.text, reports).matched_by(prompt.data()), file("synthesis"));
    let result = if gaps.is_empty() {
        synthesis.output_only(&synthesis_path).await?.text
    } else {
        // The model is not trusted to name every gap.
        let tally = format!("{} of {} branches failed", gaps.len(), partitions.len());
        ctx.warn(Code::BranchesFailed, format!("{tally}; the report names them"));
        let report = synthesis.max_output(MaxOutput::ALL).await?.text;
        let list = bullets(gaps.iter().map(|(label, error)| format!("{label}: {error}")));
        folder.write("synthesis.md", format!("{report}\n\n## Not covered\n\n{tally}:\n\n{list}\n"))?;
        format!("Output saved to: {} ({tally}). Read this file if needed.", synthesis_path.display())
    };
    Ok(Output {
        result,
        partitions: partitions.into_iter().map(|partition| partition.label).collect(),
        branch_artifact_paths,
        failed_partitions: gaps.into_iter().map(|(label, _)| label).collect(),
        synthesis_path,
        manifest_path,
        artifact_dir: folder.dir,
    })
}

async fn plan(ctx: &Ctx, task: &str, most: usize) -> Result<Vec<Partition>> {
    let prompt = prompt!("fan_out_and_synthesize/partition", task = task, most = most);
    let answer = prompt.run(ctx, "partition").structured::<Plan>().await;
    let plan = usable::<Plan>(ctx, answer, "partition gave no plan")?;
    let partitions = tidy(plan.map_or_else(Vec::new, |plan| plan.partitions), most);
    if partitions.is_empty() {
        ctx.warn(Code::WholeTask, "the task was not split, so it runs as the one branch whole-task");
        return Ok(vec![Partition { label: "whole-task".into(), objective: task.into() }]);
    }
    Ok(partitions)
}

/// The first `most` of a model's slices, trimmed, that are neither blank nor repeats.
fn tidy(proposed: Vec<Partition>, most: usize) -> Vec<Partition> {
    let mut seen = HashSet::new();
    let trim = |slice: Partition| Partition {
        label: slice.label.trim().into(),
        objective: slice.objective.trim().into(),
    };
    let whole = |slice: &Partition| !slice.label.is_empty() && !slice.objective.is_empty();
    proposed
        .into_iter()
        .map(trim)
        .filter(whole)
        .filter(|slice| seen.insert(slice.clone()))
        .take(most)
        .collect()
}

/// A slice for each item that is not blank. A row is labelled by its first cell that has a value.
fn listed(items: &[Value]) -> Result<Vec<Partition>> {
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    };
    let slice = |item: &Value| {
        let (title, objective) = match item.as_object() {
            Some(row) => (
                row.values().map(text).find(|cell| !cell.is_empty())?,
                bullets(row.iter().map(|(column, cell)| format!("{column}: {}", text(cell)))),
            ),
            None => (text(item), text(item)),
        };
        Some(Partition { label: title.lines().next()?.chars().take(120).collect(), objective })
    };
    let partitions: Vec<_> = items.iter().filter_map(slice).collect();
    if partitions.is_empty() {
        return Err(Error::new(Code::InvalidInputs, "every one of `items` is blank")
            .with_help("list at least one item, or leave `items` out to have the task split for you"));
    }
    Ok(partitions)
}

/// Stage names that sort in order, and that differ even where labels do not.
fn branch_names(partitions: &[Partition]) -> Vec<String> {
    let digits = partitions.len().to_string().len().max(2);
    let name = |(slice, place): (&Partition, usize)| {
        format!("branch-{place:0digits$}-{}", slug(&slice.label, 60, "branch"))
    };
    partitions.iter().zip(1..).map(name).collect()
}

fn too_many_failures(gaps: Vec<(String, Error)>, branches: usize) -> Error {
    let (failed, (label, first)) = (gaps.len(), &gaps[0]);
    let message = format!("{failed} of {branches} branches failed; the first, {label:?}: {first}");
    let mut error = Error::new(Code::ParallelFailed, message).with_help(
        "resume the run to try only those again; `max_failures` lets a new run finish without a few",
    );
    error.errors = gaps.into_iter().map(|(_, error)| error).collect();
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slices<const N: usize>(pairs: [(&str, &str); N]) -> Vec<Partition> {
        pairs.map(|(label, objective)| Partition { label: label.into(), objective: objective.into() }).into()
    }

    #[test]
    fn a_plan_loses_its_blanks_and_repeats_before_it_is_cut() {
        let proposed = slices([(" ", "x"), (" a ", "x\n"), ("a", "x"), ("b", ""), ("a", "y"), ("c", "z")]);
        assert_eq!(tidy(proposed, 2), slices([("a", "x"), ("a", "y")]));
    }

    #[test]
    fn items_are_texts_or_rows() {
        let items = [json!(" Acme\nLtd "), json!(""), json!({"id": "", "name": "Bolt"}), json!({}), json!(7)];
        let expected = slices([("Acme", "Acme\nLtd"), ("Bolt", "- id: \n- name: Bolt"), ("7", "7")]);
        assert_eq!(listed(&items).unwrap(), expected);
        assert_eq!(listed(&[json!(" ")]).unwrap_err().code, "INVALID_INPUTS");
    }

    #[test]
    fn branches_with_one_label_get_different_names() {
        let names = branch_names(&slices([("A b", "x"), ("A b", "y"), ("?", "z")]));
        assert_eq!(names, ["branch-01-a-b", "branch-02-a-b", "branch-03-branch"]);
    }
}
