//! A goal's record, and the rules that decide it. Models read the record, so it numbers no turns: they
//! should not ease off as the last one nears.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::review::{self, Opinion, TroubleKind};
use crate::text::{bullets, folded};

const QUORUM: usize = 2;
/// On how many turns in a row one blocker ends the goal.
const MOST_BLOCKED_TURNS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Active,
    Complete,
    Blocked,
    NeedsHuman,
}

// What a goal's reviewer adds to a review.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    /// Whether the check that would show the objective met has been run, and passed.
    goal_oracle_satisfied: bool,
    /// How far the receipt's claims held when you tested them.
    receipt_assessment: String,
    /// What is still to be checked, or "none".
    verification_remaining: String,
}

#[derive(Serialize, JsonSchema)]
pub struct LedgerReceipt {
    pub turn: usize,
    pub stage: String,
    pub artifact_path: PathBuf,
    pub summary: String,
}

#[derive(Serialize)]
struct Vote {
    reviewer: String,
    decision: &'static str,
    explanation: String,
    gaps: Vec<String>,
    blocker: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Blocker {
    blocker: String,
    reviewers: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Ledger {
    goal_id: String,
    objective: String,
    acceptance_criteria: String,
    pub status: Status,
    created_at: String,
    /// The time that new events get.
    pub updated_at: String,
    #[serde(serialize_with = "without_turns")]
    pub receipts: Vec<LedgerReceipt>,
    reviews: Vec<Vote>,
    blockers: Vec<Blocker>,
    decisions: Vec<Value>,
    lifecycle: Vec<Value>,
    /// Where the last round starts in `reviews`.
    #[serde(skip)]
    round: usize,
    /// On how many turns in a row the last blocker was named.
    #[serde(skip)]
    streak: usize,
    #[serde(skip)]
    failure: Option<String>,
}

fn without_turns<S: Serializer>(receipts: &[LedgerReceipt], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(receipts.iter().map(|LedgerReceipt { stage, artifact_path, summary, .. }| {
        json!({"stage": stage, "artifact_path": artifact_path, "summary": summary})
    }))
}

impl Ledger {
    pub fn new(id: &str, objective: &str, criteria: &str, now: String) -> Self {
        let mut ledger = Self {
            goal_id: id.into(),
            objective: objective.into(),
            acceptance_criteria: criteria.into(),
            created_at: now.clone(),
            updated_at: now,
            ..Self::default()
        };
        ledger.note("created", "The goal was set.");
        ledger
    }

    /// Gives the new turn's number.
    pub fn start_turn(&mut self) -> usize {
        self.note("work_turn_started", "The orchestrator started work.");
        self.receipts.len() + 1
    }

    pub fn add_receipt(&mut self, receipt: LedgerReceipt) {
        self.receipts.push(receipt);
        self.note("receipt_recorded", "The orchestrator handed in its receipt.");
    }

    pub fn add_reviews(&mut self, opinions: &[Opinion<Audit>]) {
        self.round = self.reviews.len();
        self.reviews.extend(opinions.iter().map(vote));
        self.note("reviews_recorded", "The reviewers voted.");
    }

    /// Decides the turn by the reviews that were just added.
    pub fn decide(&mut self, opinions: &[Opinion<Audit>], max_turns: usize, create_pr: bool) {
        let blocker = most_named(&self.reviews[self.round..]);
        self.streak = match (&blocker, self.blockers.last()) {
            (Some(new), Some(old)) if folded(&new.blocker) == folded(&old.blocker) => self.streak + 1,
            (new, _) => new.iter().count(),
        };
        self.blockers.extend(blocker);
        self.status = status_after(self.approvals(), self.streak, self.receipts.len(), max_turns);
        let (reason, next) = match self.status {
            Status::Complete => ("Enough reviewers approved.", review::next_action(true, create_pr)),
            Status::Blocked => ("The same blocker stood on turn after turn.", "blocked"),
            Status::NeedsHuman => ("The turns ran out before enough reviewers approved.", "needs_human"),
            Status::Active => ("Too few reviewers approved.", "implementation"),
        };
        let outcome = review::convergence(opinions, self.status == Status::Complete, next);
        self.record(reason, self.approvals(), outcome);
    }

    /// Ends the goal because a stage failed.
    pub fn give_up(&mut self, failure: String) {
        let mut outcome = review::convergence::<Audit>(&[], false, "needs_human");
        (outcome["parsed"], outcome["diagnostics"]) = (false.into(), json!([failure]));
        (self.status, self.streak) = (Status::NeedsHuman, 0);
        self.record(&failure, 0, outcome);
        self.failure = Some(failure);
    }

    fn record(&mut self, reason: &str, approvals: usize, mut entry: Value) {
        entry["decision"] =
            if self.status == Status::Active { "continue".into() } else { json!(self.status) };
        (entry["reason"], entry["complete_votes"]) = (reason.into(), approvals.into());
        entry["review_quorum"] = QUORUM.into();
        if let Some(last) = self.blockers.last().filter(|_| self.streak > 0) {
            entry["blocker"] = last.blocker.as_str().into();
        }
        self.decisions.push(entry);
        self.note("status_decided", reason);
    }

    fn note(&mut self, event: &str, summary: &str) {
        self.lifecycle
            .push(json!({"event": event, "status": self.status, "at": self.updated_at, "summary": summary}));
    }

    fn approvals(&self) -> usize {
        self.reviews[self.round..].iter().filter(|vote| vote.decision == "complete").count()
    }

    pub fn remaining_work(&self) -> String {
        if self.status == Status::Complete {
            return "none".into();
        }
        let mut seen = HashSet::new();
        let gaps = self.failure.iter().chain(self.reviews[self.round..].iter().flat_map(|vote| &vote.gaps));
        let gaps: Vec<_> = gaps.filter(|gap| seen.insert(folded(gap))).map(String::as_str).collect();
        if gaps.is_empty() { "too few reviewers approved, and none said why".into() } else { gaps.join("; ") }
    }

    pub fn last_votes(&self) -> String {
        let line = |vote: &Vote| format!("{}: {}. {}", vote.reviewer, vote.decision, vote.explanation);
        bullets(self.reviews[self.round..].iter().map(line))
    }

    pub fn report(&self, path: &Path) -> String {
        let reason = self.decisions.last().and_then(|last| last["reason"].as_str()).unwrap_or_default();
        format!(
            "The goal is {}. {reason}\n\nObjective: {}\nTurns: {}\nRemaining work: {}\nLedger: {}\n\nLast votes:\n{}",
            if self.status == Status::Complete { "met" } else { "not met" },
            self.objective,
            self.receipts.len(),
            self.remaining_work(),
            path.display(),
            self.last_votes(),
        )
    }
}

fn vote(Opinion { reviewer, review, .. }: &Opinion<Audit>) -> Vote {
    let outside = review.reviewer_error.as_ref().filter(|trouble| {
        matches!(trouble.kind, TroubleKind::DependencyUnavailable | TroubleKind::ToolFailure)
    });
    let blocker = outside.map(|trouble| trouble.message.trim().to_owned()).filter(|text| !text.is_empty());
    let decision = match (review.approves(), outside) {
        (true, _) => "complete",
        (false, Some(_)) => "blocked",
        (false, None) => "continue",
    };
    let mut gaps = review.gaps();
    gaps.push(review.more.verification_remaining.clone());
    gaps.retain(|gap| !review.approves() && !["", "none"].contains(&folded(gap).trim_end_matches('.')));
    let explanation = review.overall_explanation.clone();
    Vote { reviewer: reviewer.clone(), decision, explanation, gaps, blocker }
}

/// The blocker that most votes name. Of several, the first.
fn most_named(votes: &[Vote]) -> Option<Blocker> {
    let tally = |blocker: &String| {
        let same = votes.iter().filter(|vote| vote.blocker.as_deref().map(folded) == Some(folded(blocker)));
        Blocker { blocker: blocker.clone(), reviewers: same.map(|vote| vote.reviewer.clone()).collect() }
    };
    let named = votes.iter().filter_map(|vote| vote.blocker.as_ref());
    named.map(tally).min_by_key(|blocker| std::cmp::Reverse(blocker.reviewers.len()))
}

/// `streak` is the number of turns in a row, up to this one, that had the same blocker.
fn status_after(approvals: usize, streak: usize, turn: usize, max_turns: usize) -> Status {
    if approvals >= QUORUM {
        Status::Complete
    } else if streak >= MOST_BLOCKED_TURNS.min(max_turns) {
        Status::Blocked
    } else if turn >= max_turns {
        Status::NeedsHuman
    } else {
        Status::Active
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quorum_beats_a_blocker_which_beats_the_last_turn() {
        for (approvals, streak, turn, max_turns, status) in [
            (2, 3, 3, 3, Status::Complete),
            (1, 3, 3, 9, Status::Blocked),
            (0, 1, 1, 1, Status::Blocked),
            (1, 2, 3, 3, Status::NeedsHuman),
            (1, 2, 3, 9, Status::Active),
        ] {
            assert_eq!(status_after(approvals, streak, turn, max_turns), status);
        }
    }

    #[test]
    fn the_most_named_blocker_wins_and_a_tie_goes_to_the_first() {
        let check = |blockers: [Option<&str>; 3]| {
            let votes = blockers.map(|blocker| Vote {
                reviewer: "r".into(),
                decision: "blocked",
                explanation: String::new(),
                gaps: Vec::new(),
                blocker: blocker.map(String::from),
            });
            most_named(&votes).map(|found| (found.blocker, found.reviewers.len()))
        };
        assert_eq!(check([Some("a"), Some("No  DB"), Some("no db")]), Some(("No  DB".into(), 2)));
        assert_eq!(check([None, Some("a"), Some("b")]), Some(("a".into(), 1)));
        assert_eq!(check([None; 3]), None);
    }
}
