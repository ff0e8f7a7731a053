//! A model that knows the built-ins' roles, and obliges in each unless a test has it do otherwise.

use serde_json::{Value, json};

use crate::support::{Reply, Request, World};

/// Each role, and words from the instruction that gives it.
const ROLES: &[(&str, &str)] = &[
    ("classifier", "Classify this request"),
    ("action", "Carry out this request"),
    ("partition", "Split this task"),
    ("branch", "Write the report"),
    ("merge", "Condense the material"),
    ("synthesize", "the finished report"),
    ("solver", "Solve this task"),
    ("verifier", "Try to show"),
    ("reducer", "Decide what becomes"),
    ("repair", "Repair the candidate"),
    ("generator", "Propose one idea"),
    ("ranker", "Shortlist at most"),
    ("presenter", "the shortlist, written up"),
    ("judge", "Choose the better"),
    ("closer", "the closing report"),
    ("iteration", "Advance this task"),
    ("evaluator", "Decide whether this task"),
    ("orchestrator", "Achieve the objective"),
    ("orchestrator", "The reviewers did not"),
    ("auditor", "Judge whether the objective"),
    ("reviewer", "Judge whether the change"),
    ("pull-request", "Open a pull request"),
    ("question", "one research question"),
    ("research", "Answer the question"),
    ("research", "answer this question"),
    ("discovery", "into a brief"),
    ("study", "Find where the design"),
    ("study", "Audit the constraints"),
    ("study", "List the patterns"),
    ("references", "Find examples"),
    ("designer", "Design what the brief"),
    ("designer", "The user has seen"),
    ("feedback", "Show the user"),
    ("exporter", "Write the spec"),
];

pub trait Cast {
    /// The prompt of the stage that asks, which in a fork is not the first.
    fn brief(&self) -> String;

    fn role(&self) -> &'static str {
        let brief = self.brief();
        let instruction = brief.rsplit("\n<instruction>\n").next().unwrap();
        ROLES.iter().find(|(_, words)| instruction.contains(words)).map_or("unknown", |(role, _)| role)
    }

    /// The files that the stage is told to read.
    fn reads(&self) -> Vec<String> {
        let brief = self.brief();
        let list = brief.strip_prefix("[Read from: ").and_then(|rest| rest.split_once("]\n"));
        list.into_iter().flat_map(|(list, _)| list.split(", ")).map(String::from).collect()
    }

    fn says(&self, words: &str) -> bool {
        self.brief().contains(words)
    }
}

impl Cast for Request {
    fn brief(&self) -> String {
        self.texts("user").into_iter().rfind(|text| text.contains("<instruction>")).unwrap_or_default()
    }
}

/// Answers with what `script` gives for a role, or else obligingly.
pub fn play(world: &World, script: impl Fn(&str, &Request) -> Option<Reply> + Send + Sync + 'static) {
    world.model.script(move |request| script(request.role(), request).unwrap_or_else(|| oblige(request)));
}

/// The requests that were made in a role.
pub fn asked(world: &World, role: &str) -> Vec<Request> {
    world.model.requests().into_iter().filter(|request| request.role() == role).collect()
}

pub fn oblige(request: &Request) -> Reply {
    Reply::structured(match request.role() {
        "classifier" => proposal("research", 0.9),
        "partition" => plan(&["Storage", "Wire format"]),
        "verifier" => verification(true),
        "reducer" => decision("accept"),
        "ranker" => ranking(request, &["candidate-2.md", "candidate-1.md"]),
        "judge" => json!({"winner": "first", "rationale": "sounder", "evidence": ["line 1"]}),
        "evaluator" => evaluation(true),
        "auditor" | "reviewer" => review(request, true),
        "discovery" => json!({"brief": "A calm page", "output_type": "page", "references": ["logo.png"]}),
        "feedback" => return Reply::text("user_notes: none\nlive_changes: n/a\nannotated_snapshot: none"),
        "unknown" => return Reply::refusal(400, "the tests do not know this role"),
        role => return Reply::text(format!("the work of {role}, turn {}", request.turn())),
    })
}

/// The answers of a model that is never satisfied.
pub fn object(request: &Request) -> Option<Reply> {
    Some(Reply::structured(match request.role() {
        "verifier" => verification(false),
        "evaluator" => evaluation(false),
        "auditor" | "reviewer" => review(request, false),
        "feedback" => return Some(Reply::text("user_notes: Make the {title} red\nlive_changes: none")),
        _ => return None,
    }))
}

/// An answer that meets no schema, however often it is corrected.
pub fn malformed() -> Reply {
    Reply::structured(json!({"junk": true}))
}

/// A failure that is not worth a retry.
pub fn refusal() -> Reply {
    Reply::refusal(400, "no thanks")
}

pub fn proposal(category: &str, confidence: f64) -> Value {
    json!({"category": category, "confidence": confidence, "rationale": "it reads so"})
}

pub fn plan(labels: &[&str]) -> Value {
    let slice = |(label, n)| json!({"label": label, "objective": format!("objective {n}")});
    json!({"partitions": labels.iter().zip(1..).map(slice).collect::<Vec<_>>()})
}

pub fn verification(passes: bool) -> Value {
    let (verdict, findings) = if passes { ("pass", json!([])) } else { ("fail", json!(["it leaks"])) };
    json!({"verdict": verdict, "evidence": ["ran it"], "blocking_findings": findings})
}

pub fn decision(decision: &str) -> Value {
    json!({"decision": decision, "rationale": format!("I {decision}."), "remaining_work": ["start over"]})
}

pub fn ranking(request: &Request, shortlist: &[&str]) -> Value {
    match request.says("second opinion") {
        true => json!({"shortlist": shortlist, "rationale": "closer"}),
        false => json!({"shortlist": shortlist, "discarded": []}),
    }
}

pub fn evaluation(done: bool) -> Value {
    json!({
        "done": done, "summary": "looked", "new_findings": ["a clue"], "failures": [],
        "validation_evidence": ["ran it"], "remaining_work": "the tests",
    })
}

pub fn review(request: &Request, approves: bool) -> Value {
    let finding = json!({
        "title": "[P1] It leaks", "body": "Seen once.", "confidence_score": 0.9, "priority": 1,
        "objective_alignment": "required_by_objective",
        "code_location": {"absolute_file_path": "/a.rs", "line_range": {"start": 1, "end": 2}},
    });
    let mut review = json!({
        "findings": if approves { json!([]) } else { json!([finding]) },
        "overall_correctness": if approves { "patch is correct" } else { "patch is incorrect" },
        "overall_explanation": "Checked.", "overall_confidence_score": 0.9,
        "requirements_traceability": [{"requirement": "works", "status": "proven", "evidence": "ran it"}],
        "stop_review_loop": approves, "reviewer_error": null,
    });
    if request.role() == "auditor" {
        review["goal_oracle_satisfied"] = approves.into();
        (review["receipt_assessment"], review["verification_remaining"]) = ("sound".into(), "none".into());
    }
    review
}
