//! Research, implement and review in rounds, until two reviewers both approve.

use std::path::PathBuf;

use callboard_sdk::{Code, Ctx, Result, TaskResult, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::clock::now;
use crate::folder::Folder;
use crate::input::{self, number, origin_main, role};
use crate::prompt::start_or_continue;
use crate::review::{self, Opinion, Review};
use crate::text::{bullets, slug};

const NAME: &str = "ralph";
const REVIEWERS: [&str; 2] = ["reviewer-a", "reviewer-b"];

/// Researches, implements and reviews in rounds, until two reviewers both approve.
pub fn ralph() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Research, implement and review in rounds, until two reviewers both approve")
        .worktree_from_inputs("git_worktree_dir", Some("base_branch"))
        .require_model()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The task.
    #[schemars(pattern(r"\S"))]
    prompt: String,
    /// What the work is judged by. Default: the task.
    acceptance_criteria: Option<String>,
    /// The most rounds.
    #[serde(default = "number::<10>")]
    #[schemars(range(max = 1000))]
    max_loops: f64,
    /// What the work is compared with, and what a new worktree starts from.
    #[serde(default = "origin_main")]
    base_branch: String,
    /// A git worktree to work in, made if it is missing. Blank: this checkout.
    #[serde(default)]
    #[expect(dead_code, reason = "`worktree_from_inputs` reads it")]
    git_worktree_dir: String,
    /// Whether to open a pull request at the end: a draft, unless the work is approved.
    #[serde(default)]
    create_pr: bool,
    /// The model that researches, then any fallbacks, between commas. Default: the run's.
    research_model: Option<String>,
    /// The same for implementing.
    orchestrator_model: Option<String>,
    /// The same for the first reviewer.
    reviewer_a_model: Option<String>,
    /// The same for the second, which is best from another family.
    reviewer_b_model: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// A line that names the orchestrator's last report.
    result: String,
    /// The last research question.
    plan: String,
    /// A line that names the research report.
    research: String,
    /// The research report.
    research_path: PathBuf,
    /// The same.
    plan_path: PathBuf,
    /// The orchestrator's decisions and trade-offs.
    implementation_notes_path: PathBuf,
    /// A recording of the work in use, if one was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    qa_video_path: Option<PathBuf>,
    /// Whether both reviewers approved.
    approved: bool,
    /// How many rounds ran.
    iterations_completed: usize,
    /// The last round of reviews, in short.
    review_report: String,
    /// The same, in full.
    review_report_path: PathBuf,
    /// What came of opening the pull request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pr_report: Option<String>,
}

// A review with no further fields.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Plain {}

/// The conversations that each round carries on from the one before.
struct Round {
    question: TaskResult,
    research: TaskResult,
    work: TaskResult,
}

async fn run(ctx: Ctx, input: Input) -> Result<Output> {
    let (ctx, task) = (ctx.with_steering_propagation(), input.prompt.trim());
    let criteria = input::criteria(input.acceptance_criteria.as_deref(), task);
    let (base, max_loops) = (input::base_branch(&input.base_branch), input::rounds(input.max_loops, 10.0));
    let (researcher, implementer) =
        (role(input.research_model.as_deref()), role(input.orchestrator_model.as_deref()));
    let folder = Folder::open(&ctx, NAME).await?;
    let today = now(&ctx).await?[.."YYYY-MM-DD".len()].to_owned();
    let findings = ctx.cwd().join(format!("research/{today}-{}.md", slug(task, 80, "research")));
    let [notes, report, video, reviews] =
        ["implementation-notes.md", "orchestrator-report.md", "qa-e2e-evidence.webm", review::LATEST]
            .map(|name| folder.path(name));
    // The orchestrator edits the notes, so a replay must not put the blank ones back.
    if !folder.has_file(&notes) {
        folder.write(&notes, prompt!("ralph/notes", task = task).text)?;
    }
    let contract = prompt!("shared/contract", task = task, criteria = criteria, base = base);
    let rules = prompt!("shared/reviewer_rules", base = base, lock = folder.path("checks.lock").display());

    let (mut n, mut last) = (0, None::<Round>);
    let (round, opinions, approved) = loop {
        n += 1;
        let step = |name: &str, earlier: Option<&TaskResult>, first, again| {
            start_or_continue(&ctx, &format!("{name}-{n}"), earlier, first, again)
        };
        let (last_round, open) = (last.as_ref(), last.is_some().then_some(&reviews));
        let asking = step(
            "research-prompt-refinement",
            last_round.map(|round| &round.question),
            prompt!("ralph/question", contract = contract),
            prompt!("ralph/question_again"),
        );
        let question = asking.options(researcher.clone()).reads(open).await?;
        let researching = step(
            "research",
            last_round.map(|round| &round.research),
            prompt!("ralph/research", contract = contract, question = question.text),
            prompt!("ralph/research_again", question = question.text),
        );
        let research = researching.options(researcher.clone()).reads(open).output_only(&findings).await?;
        let working = step(
            "orchestrator",
            last_round.map(|round| &round.work),
            prompt!(
                "ralph/orchestrator",
                contract = contract,
                rules = prompt!("shared/implementer_rules"),
                notes = notes.display(),
                video = video.display(),
                browser = crate::access::offline_browser_rules(),
            ),
            prompt!("ralph/orchestrator_again"),
        );
        let working = working.options(implementer.clone()).reads([&findings, &notes].into_iter().chain(open));
        let work = working.sandbox(crate::access::browser(&ctx)).output_only(&report).await?;
        let round = Round { question, research, work };

        let prompt = prompt!("ralph/reviewer", contract = contract, rules = rules, video = video.display());
        let reviewers = REVIEWERS.iter().zip([&input.reviewer_a_model, &input.reviewer_b_model]);
        let reviewers = reviewers.map(|(name, model)| prompt.task(name).options(role(model.as_deref())));
        let reviewing =
            ctx.parallel(reviewers).reads([&findings, &notes, &report]).structured::<Review<Plain>>();
        let answers = REVIEWERS.into_iter().zip(reviewing.settled().await?);
        let opinions: Result<Vec<_>> =
            answers.map(|(name, answer)| Opinion::read(&ctx, name, answer)).collect();
        let opinions: Vec<Opinion<Plain>> = opinions.unwrap_or_else(|error| {
            ctx.warn(Code::ReviewFailed, format!("round {n} is not approved, as a reviewer failed: {error}"));
            vec![Opinion::of_failed_round(&error)]
        });
        let approved = opinions.iter().all(|opinion| opinion.review.approves());
        let mut record = review::file(&folder, &opinions, input.create_pr)?;
        let next = review::next_action(approved, input.create_pr);
        record["convergence_decision"] = review::convergence(&opinions, approved, next);
        folder.write_json(&reviews, &record)?;
        if approved || n == max_loops {
            break (round, opinions, approved);
        }
        last = Some(round);
    };

    let mut pr_report = None;
    if input.create_pr {
        let gaps = bullets(opinions.iter().flat_map(|opinion| opinion.review.gaps()));
        let state = match approved {
            true => prompt!("shared/pull_request_approved"),
            false => prompt!("ralph/pull_request_draft", gaps = gaps),
        }
        .and(prompt!("ralph/pull_request_video", video = video.display()));
        let opening = review::pull_request(&ctx, &folder, contract, state);
        pr_report = Some(opening.options(implementer).reads([&notes, &report, &reviews]).await?.text);
    }
    Ok(Output {
        result: round.work.text,
        plan: round.question.text,
        research: round.research.text,
        plan_path: findings.clone(),
        research_path: findings,
        implementation_notes_path: notes,
        qa_video_path: folder.has_file(&video).then_some(video),
        approved,
        iterations_completed: n,
        review_report: bullets(opinions.iter().map(summary)),
        review_report_path: reviews,
        pr_report,
    })
}

fn summary(Opinion { reviewer, review, .. }: &Opinion<Plain>) -> String {
    let verdict = match review.gaps().join("; ") {
        _ if review.approves() => "approves".into(),
        gaps if gaps.is_empty() => "objects".into(),
        gaps => format!("objects ({gaps})"),
    };
    format!("{reviewer} {verdict}. {}", review.overall_explanation)
}
