//! Work in rounds until an independent evaluator finds proof that the task is done.

use std::path::PathBuf;

use callboard_sdk::{Ctx, Result, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::folder::Folder;
use crate::input::count;

const NAME: &str = "loop-until-done";

/// Works in rounds until an independent evaluator finds proof that the task is done.
pub fn loop_until_done() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Work in rounds until an evaluator finds proof that the task is done")
        .require_model()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The task, with how to tell that it is done.
    #[schemars(pattern(r"\S"))]
    prompt: String,
    /// The most rounds. The run fails if they are not enough.
    #[serde(default = "count::<5>")]
    #[schemars(range(min = 1, max = 1000))]
    max_iterations: usize,
}

#[derive(Default, Serialize, JsonSchema)]
struct Output {
    /// A line that names the closing report, or the limit that was reached.
    result: String,
    /// `complete` or `failed`.
    status: &'static str,
    /// How many rounds were evaluated.
    iterations_completed: usize,
    /// Every evaluation, in one file.
    ledger_path: PathBuf,
    /// Each round's report.
    iteration_artifact_paths: Vec<PathBuf>,
    /// Each round's evaluation.
    evaluation_artifact_paths: Vec<PathBuf>,
    /// The closing report, or else the ledger.
    result_path: PathBuf,
    /// What is left to do.
    remaining_work: String,
    /// The run's folder.
    artifact_dir: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Evaluation {
    /// True only if every part of the task is proven.
    done: bool,
    summary: String,
    /// What this round learned that the ledger lacks.
    new_findings: Vec<String>,
    /// What was tried and did not work.
    failures: Vec<String>,
    /// Each check that you made, with what it showed.
    validation_evidence: Vec<String>,
    /// What the next round should do. Empty when done.
    remaining_work: String,
}

async fn run(ctx: Ctx, Input { prompt: task, max_iterations: limit }: Input) -> Result<Output> {
    let ctx = ctx.with_steering_propagation();
    let folder = Folder::open(&ctx, NAME).await?;
    let save = |status: &str, entries: &[_]| {
        let ledger = json!({
            "task": task, "max_iterations": limit, "status": status,
            "iterations_completed": entries.len(), "entries": entries,
        });
        folder.write_json("progress-ledger.json", &ledger)
    };
    let mut entries = Vec::new();
    let ledger = save("active", &entries)?;
    let mut output = Output { status: "active", artifact_dir: folder.dir.clone(), ..Output::default() };

    while output.status == "active" {
        let n = entries.len() + 1;
        let report = folder.path(format!("iterations/iteration-{n}.md"));
        let prompt = prompt!("loop_until_done/iteration", task = task, n = n, limit = limit);
        let reads = [&ledger].into_iter().chain(output.iteration_artifact_paths.last());
        prompt.run(&ctx, format!("iteration-{n}")).reads(reads).output_only(&report).await?;

        let verdict = folder.path(format!("evaluations/evaluation-{n}.json"));
        let evaluating = prompt!("loop_until_done/evaluate", task = task).run(&ctx, format!("evaluate-{n}"));
        let evaluating = evaluating.reads([&ledger, &report]).structured::<Evaluation>().output(&verdict);
        let found: Evaluation = evaluating.await?.parse()?;
        entries.push(json!({
            "iteration": n, "artifact_path": report, "evaluation_artifact_path": verdict,
            "done": found.done, "summary": found.summary, "findings": found.new_findings,
            "failures": found.failures, "validation_evidence": found.validation_evidence,
            "remaining_work": found.remaining_work,
        }));
        output.status = status_after(found.done, n, limit);
        output.remaining_work = if found.done { String::new() } else { found.remaining_work };
        output.iteration_artifact_paths.push(report);
        output.evaluation_artifact_paths.push(verdict);
        save(output.status, &entries)?;
    }

    let (result, result_path) = if output.status == "complete" {
        let (path, reads) =
            (folder.path("result.md"), [&ledger, &output.iteration_artifact_paths[entries.len() - 1]]);
        let closing = prompt!("loop_until_done/summary", task = task).run(&ctx, "completion-summary");
        (closing.reads(reads).output_only(&path).await?.text, path)
    } else {
        (format!("Not done within the limit of {limit} iterations. See {}", ledger.display()), ledger.clone())
    };
    Ok(Output { result, result_path, iterations_completed: entries.len(), ledger_path: ledger, ..output })
}

fn status_after(done: bool, round: usize, limit: usize) -> &'static str {
    match (done, round < limit) {
        (true, _) => "complete",
        (false, true) => "active",
        (false, false) => "failed",
    }
}

#[test]
fn the_last_round_can_still_complete() {
    let statuses = [(false, 1), (true, 2), (false, 2)].map(|(done, round)| status_after(done, round, 2));
    assert_eq!(statuses, ["active", "complete", "failed"]);
}
