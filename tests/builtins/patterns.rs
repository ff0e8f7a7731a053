//! classify-and-act, adversarial-verification, generate-and-filter, tournament and loop-until-done.

use callboard::testing::Rehearsal;
use serde_json::{Value, json};

use super::cast::{self, Cast, asked, malformed, play, refusal};
use super::{file_names, warnings};
use crate::support::{RUNTIME, Reply, World};

fn answer(value: Value) -> Option<Reply> {
    Some(Reply::structured(value))
}

#[test]
fn a_request_is_routed_by_a_sure_proposal_or_else_by_the_headless_fallback() {
    let proposal = |category, confidence| Reply::structured(cast::proposal(category, confidence));
    for (reply, category, mode, can_edit) in [
        (proposal("Bug fix", 0.75), "Bug fix", "none", true),
        (proposal("Bug fix", 0.7), "Bug fix", "deterministic", true),
        (proposal("bug fix", 0.99), "问题", "deterministic", false),
        (malformed(), "问题", "deterministic", false),
    ] {
        let world = World::new();
        play(&world, move |role, _| (role == "classifier").then(|| reply.clone()));
        let run =
            world.builtin(0, &["classify-and-act", "prompt=It leaks", r#"categories=["问题","Bug fix"]"#]);
        let (outputs, action) =
            (&run["outputs"], if can_edit { "action-bug-fix" } else { "action-fallback" });
        assert_eq!((&outputs["category"], &outputs["action"]), (&json!(category), &json!(action)));
        assert_eq!(world.json_at(&outputs["classification_path"])["fallback_mode"], mode);
        assert_eq!(world.text_at(&outputs["action_path"]), "the work of action, turn 0");
        assert_eq!(asked(&world, "classifier")[0].tools(), ["structured_output"]);
        assert_eq!(asked(&world, "action")[0].tools().contains(&"bash"), can_edit);
    }
}

#[test]
fn a_person_settles_a_doubt_and_their_choice_outlasts_a_crash() {
    let mut test = Rehearsal::of(callboard::builtin::classify_and_act())
        .reply("classifier", cast::proposal("research", 0.4))
        .answer("Which category", "implementation")
        .reply("action-implementation", "Mended.")
        .restart_after_every_call();
    let run = json!(RUNTIME.block_on(test.run(json!({"prompt": "It leaks"}))).unwrap());
    assert_eq!(run["outputs"]["category"], "implementation", "{run}");
    let record = std::fs::read_to_string(run["outputs"]["classification_path"].as_str().unwrap()).unwrap();
    assert!(record.contains("interactive_select"), "{record}");
}

const VERIFY: [&str; 4] = ["adversarial-verification", "task=Prove it", "verifier_count=2", "max_repairs=1"];

#[test]
fn one_failing_verifier_overrules_an_acceptance_until_the_repair_passes() {
    let world = World::new();
    play(&world, |role, request| {
        let is_first = || std::fs::read_to_string(&request.reads()[1]).unwrap().contains("solver");
        answer(cast::verification(false))
            .filter(|_| role == "verifier" && request.says("verifier 2 of") && is_first())
    });
    let outputs = &world.builtin(0, &VERIFY)["outputs"];
    let stages = "worker verifier-0-1 verifier-0-2 reducer-0 repair-1 verifier-1-1 verifier-1-2 reducer-1";
    assert_eq!(world.stage_names(), stages);
    assert_eq!(
        json!([outputs["approved"], outputs["repairs_completed"], outputs["remaining_work"]]),
        json!([true, 1, []])
    );
    assert_eq!(
        file_names(&outputs["verifier_artifact_paths"]),
        ["verification-1-1.json", "verification-1-2.json"]
    );
    let repair = &asked(&world, "repair")[0];
    assert!(repair.says("- it leaks"));
    assert_eq!(world.json_at(&json!(repair.reads()[2]))["decision"], "repair");
}

#[test]
fn a_candidate_is_rejected_by_the_reducer_the_budget_or_a_malformed_answer() {
    for (who, reply, repairs, work) in [
        ("reducer", Reply::structured(cast::decision("reject")), 0, "start over"),
        ("verifier", Reply::structured(cast::verification(false)), 1, "it leaks"),
        ("verifier", malformed(), 1, "no valid report"),
        ("reducer", malformed(), 0, ""),
    ] {
        let world = World::new();
        play(&world, move |role, _| (role == who).then(|| reply.clone()));
        let outputs = &world.builtin(0, &VERIFY)["outputs"];
        assert_eq!(json!([outputs["approved"], outputs["repairs_completed"]]), json!([false, repairs]));
        assert!(outputs["remaining_work"].to_string().contains(work), "{outputs}");
        assert_eq!(world.json_at(&outputs["review_report_path"])["decision"], "reject");
        assert!(world.json_at(&outputs["verifier_artifact_paths"][1])["verdict"].is_string());
    }
}

#[test]
fn a_verifier_that_fails_fails_the_run_after_its_sibling_is_saved() {
    let world = World::new();
    play(&world, |_, request| request.says("verifier 1 of").then(refusal));
    world.builtin(1, &VERIFY);
    play(&world, |_, _| None);
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["approved"], true);
    assert_eq!(asked(&world, "verifier").len(), 3);
}

#[test]
fn a_shortlist_is_the_last_usable_ranking_of_real_candidates() {
    let [one, two, three] = ["candidate-1.md", "candidate-2.md", "candidate-3.md"];
    for (filter, judge, expected) in [
        (Some(vec![two]), Some(vec!["invented.md", three, three, one, two]), vec![three, one]),
        (Some(vec![three]), Some(vec![]), vec![three]),
        (Some(vec![three]), None, vec![three]),
        (None, None, vec![one, two]),
    ] {
        let (world, is_malformed) = (World::new(), judge.is_none());
        play(&world, move |role, request| {
            let ranking = if request.says("second opinion") { &judge } else { &filter };
            let reply = ranking.as_ref().and_then(|ranking| answer(cast::ranking(request, ranking)));
            (role == "ranker").then(|| reply.unwrap_or_else(malformed))
        });
        let run = world
            .builtin(0, &["generate-and-filter", "prompt=Names", "num_candidates=3", "shortlist_size=2"]);
        assert_eq!(file_names(&run["outputs"]["shortlist"]), expected);
        assert_eq!(world.json_at(&run["outputs"]["judge_path"])["shortlist"], run["outputs"]["shortlist"]);
        assert!(asked(&world, "presenter")[0].reads()[0].ends_with(expected[0]));
        assert_eq!(warnings(&run).contains(&"MALFORMED_ANSWER"), is_malformed);
    }
}

#[test]
fn a_ranker_that_says_nothing_never_ends_or_loops_is_done_without() {
    let faults: [fn() -> Reply; 3] = [
        || Reply::text(""),
        || Reply::text("and so on").cut(),
        || Reply::call("read", json!({"path": "missing"})),
    ];
    for fault in faults {
        let world = World::new();
        play(&world, move |role, _| (role == "ranker").then(fault));
        let run = world
            .builtin(0, &["generate-and-filter", "prompt=Names", "num_candidates=3", "shortlist_size=2"]);
        assert!(warnings(&run).contains(&"MALFORMED_ANSWER"), "{run}");
    }
}

#[test]
fn without_a_judge_the_filter_decides() {
    let world = World::new();
    play(&world, |_, _| None);
    let run =
        world.builtin(0, &["generate-and-filter", "prompt=Names", "num_candidates=2", "use_judge=false"]);
    assert_eq!(world.stage_names(), "generate-1 generate-2 dedupe-and-filter final-shortlist");
    assert_eq!(file_names(&run["outputs"]["shortlist"]), ["candidate-2.md", "candidate-1.md"]);
    assert_eq!(run["outputs"].get("judge_path"), Some(&Value::Null));
}

#[test]
fn the_best_attempt_wins_from_either_side_and_after_byes() {
    let world = World::new();
    play(&world, |role, request| {
        let reads = request.reads();
        let winner = if reads.first() > reads.last() { "first" } else { "second" };
        answer(json!({"winner": winner, "rationale": "later", "evidence": ["its number"]}))
            .filter(|_| role == "judge")
    });
    let outputs = &world.builtin(0, &["tournament", "prompt=Sort it", "num_attempts=5"])["outputs"];
    assert_eq!(outputs["winner"], "attempt-5");
    let judges =
        ["round-1-match-1.json", "round-1-match-2.json", "round-2-match-1.json", "round-3-match-1.json"];
    assert_eq!(file_names(&outputs["judge_artifact_paths"]), judges);
    let bracket = world.json_at(&outputs["bracket_path"]);
    let sides = |game: &Value| {
        json!([game["first"], game["second"], game["winner"]]).to_string().replace("attempt-", "")
    };
    let games: Vec<_> = bracket["matches"].as_array().unwrap().iter().map(sides).collect();
    assert_eq!(games, [r#"["1","2","2"]"#, r#"["4","3","4"]"#, r#"["4","2","4"]"#, r#"["4","5","5"]"#]);
    assert_eq!(
        bracket["byes"],
        json!([{"round": 1, "entrant": "attempt-5"}, {"round": 2, "entrant": "attempt-5"}])
    );
    assert_eq!(json!(asked(&world, "closer")[0].reads()[0]), outputs["winner_artifact_path"]);
}

#[test]
fn a_malformed_verdict_or_evaluation_fails_the_run_until_a_resume_gets_a_good_one() {
    for (name, who) in [("tournament", "judge"), ("loop-until-done", "evaluator")] {
        let world = World::new();
        play(&world, move |role, _| (role == who).then(malformed));
        assert_eq!(world.builtin(1, &[name, "prompt=Sort it"])["error"]["code"], "STRUCTURED_OUTPUT_INVALID");
        play(&world, |_, _| None);
        assert_eq!(world.json(0, &["resume", "r"])["status"], "completed");
    }
}

#[test]
fn a_loop_goes_on_until_it_is_found_done() {
    let world = World::new();
    play(&world, |_, request| cast::object(request).filter(|_| request.says("iteration-1.md")));
    let outputs = &world.builtin(0, &["loop-until-done", "prompt=Fix it", "max_iterations=2"])["outputs"];
    assert_eq!(world.stage_names(), "iteration-1 evaluate-1 iteration-2 evaluate-2 completion-summary");
    assert_eq!(
        json!([outputs["status"], outputs["iterations_completed"], outputs["remaining_work"]]),
        json!(["complete", 2, ""])
    );
    let ledger = world.json_at(&outputs["ledger_path"]);
    assert_eq!(json!([ledger["status"], ledger["entries"][0]["findings"]]), json!(["complete", ["a clue"]]));
    assert!(asked(&world, "iteration")[1].reads()[1].ends_with("iteration-1.md"));
}

#[test]
fn a_loop_that_runs_out_fails_with_what_is_left() {
    let world = World::new();
    play(&world, |_, request| cast::object(request));
    let run = world.builtin(1, &["loop-until-done", "prompt=Fix it", "max_iterations=2"]);
    let outputs = &run["outputs"];
    assert_eq!(world.stage_names(), "iteration-1 evaluate-1 iteration-2 evaluate-2");
    assert_eq!(json!([run["status"], outputs["remaining_work"]]), json!(["failed", "the tests"]));
    assert_eq!(world.json_at(&outputs["result_path"])["status"], "failed");
}
