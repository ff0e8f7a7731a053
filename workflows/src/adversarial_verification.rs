//! Solve a task, have independent verifiers attack the result, and repair it until it stands.

use std::path::PathBuf;

use callboard_sdk::{Ctx, Result, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::answer::usable;
use crate::folder::Folder;
use crate::input::count;
use crate::text::bullets;

const NAME: &str = "adversarial-verification";
const VERIFIERS_AT_ONCE: u32 = 4;
const NO_REPORT: &str = "A verifier gave no valid report, so the candidate is unproven.";

/// Solves a task, has independent verifiers attack the result, and repairs it until it stands.
pub fn adversarial_verification() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Solve a task, have verifiers attack the result, and repair it until it stands")
        .require_model()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The task.
    #[schemars(pattern(r"\S"))]
    task: String,
    /// How many verifiers check each candidate. All of them have to pass it.
    #[serde(default = "count::<3>")]
    #[schemars(range(min = 1, max = 1000))]
    verifier_count: usize,
    /// How often the candidate may be repaired.
    #[serde(default = "count::<2>")]
    #[schemars(range(max = 1000))]
    max_repairs: usize,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// The reason for the last decision.
    result: String,
    /// Whether the candidate was accepted.
    approved: bool,
    /// How often it was repaired.
    repairs_completed: usize,
    /// The last candidate.
    candidate_path: PathBuf,
    /// The last decision.
    review_report_path: PathBuf,
    /// The last round's reports.
    verifier_artifact_paths: Vec<PathBuf>,
    /// What stands in the way of approval.
    remaining_work: Vec<String>,
    /// The run's folder.
    artifact_dir: PathBuf,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Report {
    verdict: Verdict,
    /// Each check that you made, with what it showed.
    evidence: Vec<String>,
    /// Each defect that has to be fixed, with where it is and how to see it.
    blocking_findings: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Pass,
    Fail,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Review {
    decision: Decision,
    rationale: String,
    /// Every blocker that still stands.
    remaining_work: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Accept,
    Reject,
    Repair,
}

async fn run(ctx: Ctx, Input { task, verifier_count, max_repairs }: Input) -> Result<Output> {
    let ctx = ctx.with_steering_propagation();
    let folder = Folder::open(&ctx, NAME).await?;
    let rubric = folder.write("rubric.md", prompt!("adversarial_verification/rubric").text)?;
    let candidate = folder.path("candidate.md");
    let work = prompt!("adversarial_verification/worker", task = task);
    work.run(&ctx, "worker").reads([&rubric]).output_only(&candidate).await?;

    let rationale = "The reducer gave no valid decision.".into();
    let mut review = Review { decision: Decision::Reject, rationale, remaining_work: Vec::new() };
    let mut repairs = 0;
    loop {
        let paths: Vec<_> =
            (1..=verifier_count).map(|i| folder.path(format!("verification-{repairs}-{i}.json"))).collect();
        let verifiers = paths.iter().zip(1..).map(|(path, i)| {
            let prompt =
                prompt!("adversarial_verification/verifier", task = task, i = i, of = verifier_count);
            prompt.task(format!("verifier-{repairs}-{i}")).output(path)
        });
        let verifying = ctx.parallel(verifiers).reads([&rubric, &candidate]).structured::<Report>();
        let mut reports = Vec::new();
        for (answer, path) in
            verifying.concurrency(VERIFIERS_AT_ONCE).settled().await?.into_iter().zip(&paths)
        {
            let report = usable::<Report>(&ctx, answer, "a verifier gave no report, which counts as a fail")?;
            if report.is_none() {
                let blocking_findings = vec![NO_REPORT.into()];
                let failed = Report { verdict: Verdict::Fail, evidence: vec![], blocking_findings };
                folder.write_json(path, &failed)?;
            }
            reports.push(report);
        }
        let valid: Vec<_> = reports.iter().flatten().collect();
        let summary = folder.write_json(format!("verification-summary-{repairs}.json"), &valid)?;

        let left = max_repairs - repairs;
        let prompt = prompt!(
            "adversarial_verification/reducer",
            task = task,
            valid = valid.len(),
            verifiers = verifier_count,
            left = left,
        );
        let reducing = prompt.run(&ctx, format!("reducer-{repairs}")).reads([&rubric, &candidate, &summary]);
        let answer = reducing.structured::<Review>().await;
        let proposed = usable(&ctx, answer, "a reducer gave no decision, so the one before stands")?;
        review = overrule(proposed.unwrap_or(review), &reports, left);
        let review_path = folder.write_json(format!("review-{repairs}.json"), &review)?;
        if review.decision != Decision::Repair {
            return Ok(Output {
                result: review.rationale,
                approved: review.decision == Decision::Accept,
                repairs_completed: repairs,
                candidate_path: candidate,
                review_report_path: review_path,
                verifier_artifact_paths: paths,
                remaining_work: review.remaining_work,
                artifact_dir: folder.dir,
            });
        }
        repairs += 1;
        let prompt =
            prompt!("adversarial_verification/repair", task = task, work = bullets(&review.remaining_work));
        let repairing = prompt.run(&ctx, format!("repair-{repairs}"));
        repairing.reads([&rubric, &candidate, &review_path, &summary]).output_only(&candidate).await?;
    }
}

/// The decision that stands: no acceptance unless every verifier passed, and no repair past the budget.
fn overrule(mut review: Review, reports: &[Option<Report>], repairs_left: usize) -> Review {
    let objections = objections(reports);
    if review.decision == Decision::Accept && !objections.is_empty() {
        review.decision = Decision::Repair;
        review.rationale += " Overruled: not every verifier passed the candidate.";
        review.remaining_work.clear();
    }
    if review.decision == Decision::Repair && repairs_left == 0 {
        review.decision = Decision::Reject;
        review.rationale += " Rejected: no repairs are left.";
    }
    if review.decision == Decision::Accept || review.remaining_work.is_empty() {
        review.remaining_work = objections;
    }
    review
}

/// At least one line for each verifier that did not pass the candidate, without repeats.
fn objections(reports: &[Option<Report>]) -> Vec<String> {
    let of = |report: &Option<Report>| match report {
        None => vec![NO_REPORT.to_owned()],
        Some(Report { verdict: Verdict::Pass, .. }) => Vec::new(),
        Some(Report { blocking_findings, .. }) if !blocking_findings.is_empty() => blocking_findings.clone(),
        Some(_) => vec!["A verifier failed the candidate without naming a finding.".to_owned()],
    };
    let mut seen = std::collections::HashSet::new();
    reports.iter().flat_map(of).filter(|line| seen.insert(line.clone())).collect()
}

#[test]
fn acceptance_needs_every_pass_and_repair_needs_a_budget() {
    use Decision::{Accept, Reject, Repair};
    let report = |verdict, findings: &[&str]| {
        let blocking_findings = findings.iter().map(|&finding| finding.into()).collect();
        Some(Report { verdict, evidence: Vec::new(), blocking_findings })
    };
    let (pass, fail) = (|| report(Verdict::Pass, &[]), || report(Verdict::Fail, &["bug"]));
    for (decision, reports, left, stands, work) in [
        (Accept, [pass(), pass()], 0, Accept, &[][..]),
        (Accept, [fail(), fail()], 1, Repair, &["bug"]),
        (Accept, [pass(), None], 1, Repair, &[NO_REPORT]),
        (Accept, [pass(), fail()], 0, Reject, &["bug"]),
        (Repair, [pass(), pass()], 0, Reject, &["own"]),
        (Reject, [pass(), pass()], 1, Reject, &["own"]),
    ] {
        let review = Review { decision, rationale: String::new(), remaining_work: vec!["own".into()] };
        let review = overrule(review, &reports, left);
        assert_eq!(review.decision, stands);
        assert_eq!(review.remaining_work, work);
    }
}
