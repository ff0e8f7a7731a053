//! Implement an objective in turns, until two of three reviewers find it met.

mod ledger;

use std::path::PathBuf;

use callboard_sdk::{Ctx, Result, TaskResult, Workflow};
use ledger::{Audit, Ledger, LedgerReceipt, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::clock::now;
use crate::folder::Folder;
use crate::input::{self, number, origin_main, role};
use crate::prompt::{Prompt, start_or_continue};
use crate::review::{self, Opinion, Review};

const NAME: &str = "goal";
const REVIEWERS: [(&str, &str); 3] = [
    ("completion-reviewer", include_str!("../prompts/goal/focus_completion.md")),
    ("evidence-reviewer", include_str!("../prompts/goal/focus_evidence.md")),
    ("risk-reviewer", include_str!("../prompts/goal/focus_risk.md")),
];

/// Implements an objective in turns, until two of three reviewers find it met.
pub fn goal() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Implement an objective in turns, until two of three reviewers find it met")
        .worktree_from_inputs("git_worktree_dir", Some("base_branch"))
        .require_model()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// What to achieve.
    #[schemars(pattern(r"\S"))]
    objective: String,
    /// What the work is judged by. Default: the objective.
    acceptance_criteria: Option<String>,
    /// The most turns of work and review.
    #[serde(default = "number::<10>")]
    #[schemars(range(max = 1000))]
    max_turns: f64,
    /// What the work is compared with, and what a new worktree starts from.
    #[serde(default = "origin_main")]
    base_branch: String,
    /// A git worktree to work in, made if it is missing. Blank: this checkout.
    #[serde(default)]
    #[expect(dead_code, reason = "`worktree_from_inputs` reads it")]
    git_worktree_dir: String,
    /// Whether to open a pull request once the objective is met.
    #[serde(default)]
    create_pr: bool,
    /// The model that implements, then any fallbacks, between commas. Default: the run's.
    orchestrator_model: Option<String>,
    /// The same for the reviewers.
    reviewer_model: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// A short report of how it ended.
    result: String,
    /// `complete`, or why not.
    status: Status,
    /// Whether the reviewers found the objective met.
    approved: bool,
    /// The goal's id, which is the run's.
    goal_id: String,
    /// What was to be achieved.
    objective: String,
    /// What the work was judged by.
    acceptance_criteria: String,
    /// Every receipt, vote and decision.
    ledger_path: PathBuf,
    /// How many turns of work finished.
    turns_completed: usize,
    /// The same.
    iterations_completed: usize,
    /// One for each of those turns.
    receipts: Vec<LedgerReceipt>,
    /// What is left to do, or `none`.
    remaining_work: String,
    /// The last round of reviews, in short.
    #[serde(skip_serializing_if = "Option::is_none")]
    review_report: Option<String>,
    /// The same, in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    review_report_path: Option<PathBuf>,
    /// What came of opening the pull request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pr_report: Option<String>,
}

async fn run(ctx: Ctx, input: Input) -> Result<Output> {
    let (ctx, objective) = (ctx.with_steering_propagation(), input.objective.trim());
    let criteria = input::criteria(input.acceptance_criteria.as_deref(), objective);
    let (base, max_turns) = (input::base_branch(&input.base_branch), input::rounds(input.max_turns, 10.0));
    let (implementer, reviewer) =
        (role(input.orchestrator_model.as_deref()), role(input.reviewer_model.as_deref()));
    let folder = Folder::open(&ctx, NAME).await?;
    let contract = prompt!("shared/contract", task = objective, criteria = criteria, base = base);
    let rules = prompt!("shared/reviewer_rules", base = base, lock = folder.path("checks.lock").display());
    let (ledger_path, receipt) = (folder.path("goal-ledger.json"), folder.path("orchestrator-receipt.md"));
    let mut ledger = Ledger::new(ctx.run_id(), objective, criteria, now(&ctx).await?);
    let (mut last_turn, mut reviews) = (None::<TaskResult>, None::<PathBuf>);

    while ledger.status == Status::Active {
        let turn = ledger.start_turn();
        folder.write_json(&ledger_path, &ledger)?;
        let stage = format!("orchestrator-{turn}");
        let first =
            prompt!("goal/orchestrator", contract = contract, rules = prompt!("shared/implementer_rules"));
        let working =
            start_or_continue(&ctx, &stage, last_turn.as_ref(), first, prompt!("goal/orchestrator_again"));
        let working = working.options(implementer.clone()).reads([&ledger_path].into_iter().chain(&reviews));
        // No call follows a failure, not even to the clock, so that a resume tries the stage again.
        let worked = match working.output_only(&receipt).await {
            Ok(worked) => last_turn.insert(worked),
            Err(error) => {
                ledger.give_up(format!("{stage} failed: {error}"));
                break;
            }
        };
        ledger.updated_at = now(&ctx).await?;
        let (artifact_path, summary) = (receipt.clone(), worked.text.clone());
        ledger.add_receipt(LedgerReceipt { turn, stage, artifact_path, summary });
        folder.write_json(&ledger_path, &ledger)?;

        let reviewers = REVIEWERS.map(|(name, focus)| {
            let prompt =
                prompt!("goal/reviewer", contract = contract, rules = rules, focus = Prompt::wording(focus));
            prompt.task(format!("{name}-{turn}"))
        });
        let reviewing = ctx.parallel(reviewers).options(reviewer.clone()).reads([&ledger_path, &receipt]);
        let opinions = match reviewing.structured::<Review<Audit>>().await {
            Ok(answers) => {
                let read = |((name, _), answer)| Opinion::read(&ctx, name, Ok(answer));
                let opinions = REVIEWERS.into_iter().zip(answers).map(read).collect::<Result<Vec<_>>>()?;
                ledger.updated_at = now(&ctx).await?;
                ledger.add_reviews(&opinions);
                ledger.decide(&opinions, max_turns, input.create_pr);
                opinions
            }
            Err(error) => {
                let opinions = vec![Opinion::of_failed_round(&error)];
                ledger.add_reviews(&opinions);
                ledger.give_up(format!("the reviewers failed: {error}"));
                opinions
            }
        };
        reviews =
            Some(folder.write_json(review::LATEST, &review::file(&folder, &opinions, input.create_pr)?)?);
    }
    folder.write_json(&ledger_path, &ledger)?;

    let (approved, mut pr_report) = (ledger.status == Status::Complete, None);
    if approved && input.create_pr {
        let opening = review::pull_request(&ctx, &folder, contract, prompt!("shared/pull_request_approved"));
        let reads = [&ledger_path, &receipt].into_iter().chain(&reviews);
        pr_report = Some(opening.options(implementer).reads(reads).await?.text);
    }
    Ok(Output {
        result: ledger.report(&ledger_path),
        status: ledger.status,
        approved,
        goal_id: ctx.run_id().into(),
        objective: objective.into(),
        acceptance_criteria: criteria.into(),
        ledger_path,
        turns_completed: ledger.receipts.len(),
        iterations_completed: ledger.receipts.len(),
        remaining_work: ledger.remaining_work(),
        review_report: reviews.is_some().then(|| ledger.last_votes()),
        review_report_path: reviews,
        receipts: ledger.receipts,
        pr_report,
    })
}
