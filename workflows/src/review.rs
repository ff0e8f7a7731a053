//! Code reviews, as `goal` and `ralph` ask for them, judge them and file them.

use std::collections::HashMap;

use callboard_sdk::{Ctx, Error, Result, TaskCall, TaskResult};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::answer::usable;
use crate::folder::Folder;
use crate::prompt::Prompt;
use crate::text::folded;

/// The file that holds the last round of reviews.
pub const LATEST: &str = "review-round-latest.json";

// `More` holds the fields that one workflow adds. Doc comments here are for the model, in its schema.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, rename = "Review")]
pub struct Review<More> {
    pub findings: Vec<Finding>,
    overall_correctness: Correctness,
    pub overall_explanation: String,
    #[schemars(range(min = 0, max = 1))]
    overall_confidence_score: f64,
    /// One entry for each clause of the acceptance criteria.
    requirements_traceability: Vec<Trace>,
    /// True approves the work.
    stop_review_loop: bool,
    /// Only if you could not carry out the review.
    pub reviewer_error: Option<Trouble>,
    #[serde(flatten)]
    pub more: More,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    title: String,
    /// What goes wrong, when, and how you saw it.
    body: String,
    #[schemars(range(min = 0, max = 1))]
    confidence_score: f64,
    objective_alignment: Alignment,
    /// From 0, the gravest, to 3, a nicety.
    #[schemars(range(max = 3))]
    priority: Option<u8>,
    code_location: Location,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Alignment {
    #[serde(rename = "required_by_objective")]
    Required,
    #[serde(rename = "consistent_with_objective")]
    Consistent,
    #[serde(rename = "beyond_objective")]
    Beyond,
    #[serde(rename = "contradicts_objective")]
    Contradicts,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Location {
    absolute_file_path: String,
    line_range: Lines,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Lines {
    start: u32,
    end: u32,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
enum Correctness {
    #[serde(rename = "patch is correct")]
    Correct,
    #[default]
    #[serde(rename = "patch is incorrect")]
    Incorrect,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Trace {
    requirement: String,
    status: Proof,
    evidence: String,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Proof {
    Proven,
    Contradicted,
    Missing,
    Unverified,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub message: String,
    attempted_recovery: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TroubleKind {
    ValidationUnavailable,
    DependencyUnavailable,
    ToolFailure,
    ReviewerFailure,
}

/// What one reviewer came to.
pub struct Opinion<More> {
    pub reviewer: String,
    pub review: Review<More>,
    /// The answer, if it was a valid one.
    raw_text: Option<String>,
}

/// A finding, once, with all who made it.
#[derive(Serialize)]
struct Consolidated<'a> {
    finding: &'a Finding,
    reviewers: Vec<&'a str>,
    blocking: bool,
}

impl Finding {
    fn blocks(&self) -> bool {
        match self.objective_alignment {
            Alignment::Required => true,
            Alignment::Consistent => self.priority != Some(3),
            Alignment::Beyond | Alignment::Contradicts => false,
        }
    }

    /// The same for two reports of one defect.
    fn identity(&self) -> (&str, String) {
        let title = folded(&self.title);
        let bare = ["[p0]", "[p1]", "[p2]", "[p3]"].iter().find_map(|tag| title.strip_prefix(tag));
        (&self.code_location.absolute_file_path, bare.unwrap_or(&title).trim().to_owned())
    }
}

impl<More> Review<More> {
    /// The reviewer's own flag decides. Its findings never override that.
    pub fn approves(&self) -> bool {
        self.stop_review_loop && self.reviewer_error.is_none()
    }

    /// What the reviewer found blocking or unproven, or could not check.
    pub fn gaps(&self) -> Vec<String> {
        let blockers = self.findings.iter().filter(|finding| finding.blocks());
        let unproven = self.requirements_traceability.iter().filter(|trace| trace.status != Proof::Proven);
        (blockers.map(|finding| finding.title.clone()))
            .chain(unproven.map(|trace| format!("not proven: {}", trace.requirement)))
            .chain(self.reviewer_error.iter().map(|trouble| trouble.message.clone()))
            .collect()
    }
}

impl<More: Default + DeserializeOwned> Opinion<More> {
    /// A reviewer's answer. A malformed one is an opinion that does not approve.
    pub fn read(ctx: &Ctx, reviewer: &str, answer: Result<TaskResult>) -> Result<Self> {
        let raw_text = answer.as_ref().ok().map(|answer| answer.text.clone());
        Ok(match usable(ctx, answer, &format!("{reviewer} gave no review, so it does not approve"))? {
            Some(review) => Self { reviewer: reviewer.into(), review, raw_text },
            None => Self::failure(reviewer, format!("{reviewer} gave no valid review")),
        })
    }

    /// Stands for a whole round of reviewers that failed.
    pub fn of_failed_round(error: &Error) -> Self {
        Self::failure("reviewer-error", format!("the reviewers failed: {error}"))
    }

    fn failure(reviewer: &str, message: String) -> Self {
        let trouble =
            Trouble { kind: TroubleKind::ReviewerFailure, message, attempted_recovery: "none".into() };
        let review = Review { reviewer_error: Some(trouble), ..Review::default() };
        Self { reviewer: reviewer.into(), review, raw_text: None }
    }
}

/// The stage that opens a pull request. `state` says how the review ended.
pub fn pull_request(ctx: &Ctx, folder: &Folder, contract: Prompt, state: Prompt) -> TaskCall {
    let saved = folder.path("pull-request.md");
    let prompt = prompt!("shared/pull_request", contract = contract, state = state, saved = saved.display());
    prompt.run(ctx, "pull-request").sandbox(crate::access::git_host())
}

/// What follows if the work is `approved`, or if it is not.
pub fn next_action(approved: bool, create_pr: bool) -> &'static str {
    match (approved, create_pr) {
        (false, _) => "implementation",
        (true, true) => "pull-request",
        (true, false) => "finish",
    }
}

/// The record of what `opinions` led to.
pub fn convergence<More>(opinions: &[Opinion<More>], approved: bool, next_action: &str) -> Value {
    let troubles = opinions.iter().filter_map(|opinion| opinion.review.reviewer_error.as_ref());
    json!({
        "parsed": opinions.iter().all(|opinion| opinion.raw_text.is_some()),
        "approved": approved,
        "stopReviewLoop": approved,
        "nextAction": next_action,
        "finalActionRemaining": next_action == "pull-request",
        "diagnostics": troubles.map(|trouble| &trouble.message).collect::<Vec<_>>(),
    })
}

/// Writes each reviewer's file, and gives what goes in [`LATEST`].
pub fn file<More: Serialize>(folder: &Folder, opinions: &[Opinion<More>], create_pr: bool) -> Result<Value> {
    let mut reviews = Vec::new();
    for opinion in opinions {
        let (reviewer, approved) = (&opinion.reviewer, opinion.review.approves());
        let outcome = convergence(std::slice::from_ref(opinion), approved, next_action(approved, create_pr));
        let mut record =
            json!({"reviewer": reviewer, "decision": opinion.review, "convergence_decision": outcome});
        // Models read the round's file, and need not read each review twice.
        reviews.push(record.clone());
        record["raw_text"] = opinion.raw_text.as_deref().unwrap_or_default().into();
        folder.write_json(format!("review-{reviewer}.json"), &record)?;
    }
    Ok(json!({"reviews": reviews, "consolidated_findings": consolidate(opinions)}))
}

/// Every finding once, with those that block for anyone first.
fn consolidate<More>(opinions: &[Opinion<More>]) -> Vec<Consolidated<'_>> {
    let (mut merged, mut places) = (Vec::new(), HashMap::new());
    for Opinion { reviewer, review, .. } in opinions {
        for finding in &review.findings {
            let place = *places.entry(finding.identity()).or_insert_with(|| {
                merged.push(Consolidated { finding, reviewers: Vec::new(), blocking: false });
                merged.len() - 1
            });
            let entry = &mut merged[place];
            entry.blocking |= finding.blocks();
            if !entry.reviewers.contains(&reviewer.as_str()) {
                entry.reviewers.push(reviewer);
            }
        }
    }
    merged.sort_by_key(|entry| !entry.blocking);
    merged
}

#[cfg(test)]
mod tests {
    use super::Alignment::{Beyond, Consistent, Contradicts, Required};
    use super::*;

    fn finding(title: &str, file: &str, objective_alignment: Alignment, priority: Option<u8>) -> Finding {
        let code_location =
            Location { absolute_file_path: file.into(), line_range: Lines { start: 1, end: 1 } };
        let (title, body) = (title.into(), String::new());
        Finding { title, body, confidence_score: 1.0, objective_alignment, priority, code_location }
    }

    fn opinion(reviewer: &str, findings: Vec<Finding>) -> Opinion<()> {
        let review = Review { findings, stop_review_loop: true, ..Review::default() };
        Opinion { reviewer: reviewer.into(), review, raw_text: None }
    }

    #[test]
    fn a_finding_blocks_unless_it_is_out_of_scope_or_a_nicety() {
        for (alignment, priority, blocks) in [
            (Required, Some(3), true),
            (Consistent, None, true),
            (Consistent, Some(2), true),
            (Consistent, Some(3), false),
            (Beyond, Some(0), false),
            (Contradicts, Some(0), false),
        ] {
            assert_eq!(finding("", "", alignment, priority).blocks(), blocks);
        }
    }

    #[test]
    fn the_flag_approves_despite_findings_but_not_despite_trouble() {
        assert!(opinion("a", vec![finding("", "", Required, Some(0))]).review.approves());
        let troubled = Opinion::<()>::failure("a", String::new()).review;
        assert!(!Review { stop_review_loop: true, ..troubled }.approves());
    }

    #[test]
    fn findings_merge_by_file_and_title_with_blockers_first() {
        let opinions = [
            opinion(
                "a",
                vec![finding("Leak", "/y", Beyond, None), finding("[P3] A  leak", "/x", Beyond, None)],
            ),
            opinion(
                "b",
                vec![finding("a leak", "/x", Required, None), finding("A leak", "/y", Beyond, None)],
            ),
        ];
        let merged: Vec<_> = consolidate(&opinions)
            .into_iter()
            .map(|entry| (entry.finding.title.as_str(), entry.reviewers.concat(), entry.blocking))
            .collect();
        let expected = [("[P3] A  leak", "ab", true), ("Leak", "a", false), ("A leak", "b", false)];
        assert_eq!(merged, expected.map(|(title, by, blocks)| (title, by.to_owned(), blocks)));
    }
}
