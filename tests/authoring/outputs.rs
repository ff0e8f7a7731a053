//! What a workflow returns, and what that makes of its run.

use serde_json::json;

use super::{assert_error, found};
use crate::support::World;

#[test]
fn a_status_output_sets_the_run_s_status() {
    let world = World::with_fixture();
    for (reported, exit, status, resumable) in [
        ("approved", 0, "completed", false),
        ("Active", 0, "completed", false),
        ("Failed", 0, "completed", false),
        ("Needs - Human", 0, "completed", false),
        ("blocked.", 0, "completed", false),
        ("failed", 1, "failed", false),
        ("blocked", 1, "blocked", false),
        ("needs_human", 3, "blocked", true),
        ("incomplete", 3, "blocked", true),
        ("auth_blocked", 3, "blocked", true),
        ("active", 3, "blocked", true),
    ] {
        let outputs = json!({"count": 1, "status": reported, "summary": "Two are left"});
        let run = world.json(exit, &["run", "echo-outputs", &format!("outputs={outputs}")]);
        assert!(
            run["status"] == status && run["resumable"] == resumable && run["outputs"] == outputs,
            "{run}"
        );
        assert_eq!(run["error"]["message"].as_str(), (exit != 0).then_some("Two are left"));
    }
}

#[test]
fn a_blocked_child_is_a_result_and_a_failed_one_an_error() {
    let world = World::with_fixture();
    let inputs =
        |status| format!("inputs={}", json!({"outputs": {"count": 1, "status": status, "summary": "Stuck"}}));
    let child = found(&world, &["run", "echo-in-child", &inputs("needs_human")]);
    assert!(
        child["status"] == "blocked" && child["exited"] == true && child["outputs"]["count"] == 1,
        "{child}"
    );
    assert_error(&world.json(1, &["run", "echo-in-child", &inputs("failed")]), "CHILD_FAILED", "Stuck");
}

#[test]
fn outputs_have_to_meet_their_schema() {
    let world = World::with_fixture();
    for (outputs, problem) in [
        (json!({}), r#"missing output "count""#),
        (json!({"count": 1, "extra": 2}), r#"returned undeclared output "extra""#),
        (json!({"count": "1"}), r#"output "count" expected integer, got string"#),
        (json!({"count": -1}), "minimum"),
    ] {
        let run = world.json(1, &["run", "echo-outputs", &format!("outputs={outputs}")]);
        assert_error(&run, "INVALID_OUTPUTS", problem);
        let inputs = format!("inputs={}", json!({"outputs": outputs}));
        assert_error(&world.json(1, &["run", "echo-in-child", &inputs]), "CHILD_FAILED", problem);
    }
}
