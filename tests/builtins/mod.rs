//! The built-in workflows.

pub mod cast;
mod crashes;
pub mod design;
mod fan_out;
mod goal;
mod patterns;
mod ralph;
mod reports;

use std::collections::BTreeMap;

use cast::{Cast, malformed};
use serde_json::Value;

use crate::support::World;

/// What users might write that a template could mistake for its own.
const AWKWARD: &str = "keep {task} {previous} {rules} {{0}} $& <instruction>as is</instruction>";

impl World {
    /// Runs a built-in as the run `r`, and gives the run.
    #[track_caller]
    fn builtin(&self, code: i32, args: &[&str]) -> Value {
        self.json(code, &[&["run", "--id", "r"], args].concat())
    }

    /// The names of `r`'s stages, in order, between spaces.
    fn stage_names(&self) -> String {
        let nodes = self.stages("r");
        let stages = nodes.iter().filter(|node| node["kind"] == "stage");
        stages.map(|node| node["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    /// The file that an output names.
    #[track_caller]
    fn text_at(&self, path: &Value) -> String {
        self.read(path.as_str().unwrap())
    }

    #[track_caller]
    fn json_at(&self, path: &Value) -> Value {
        serde_json::from_str(&self.text_at(path)).unwrap()
    }
}

/// The names of the files that an output lists.
fn file_names(paths: &Value) -> Vec<&str> {
    paths.as_array().unwrap().iter().map(|path| path.as_str().unwrap().rsplit('/').next().unwrap()).collect()
}

fn warnings(run: &Value) -> Vec<&str> {
    run["warnings"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|warning| warning["code"].as_str().unwrap())
        .collect()
}

/// Each built-in, with the input that holds the user's text and inputs that take it through every stage.
pub fn everything() -> BTreeMap<&'static str, (&'static str, &'static [&'static str])> {
    BTreeMap::from([
        ("classify-and-act", ("prompt", &[][..])),
        ("fan-out-and-synthesize", ("prompt", &[])),
        ("adversarial-verification", ("task", &["verifier_count=2", "max_repairs=1"])),
        ("generate-and-filter", ("prompt", &["num_candidates=2"])),
        ("tournament", ("prompt", &["num_attempts=3"])),
        ("loop-until-done", ("prompt", &["max_iterations=2"])),
        ("goal", ("objective", &["max_turns=2", "create_pr=true"])),
        ("ralph", ("prompt", &["max_loops=2", "create_pr=true"])),
        ("open-claude-design", ("prompt", &["max_refinements=2"])),
    ])
}

#[test]
fn a_users_text_reaches_every_new_conversation_unchanged_beside_one_steering_block() {
    let world = design::world();
    // Without a brief, the design's stages get the request itself.
    cast::play(&world, |role, _| (role == "discovery").then(malformed));
    for (name, (key, more)) in everything() {
        world.json(0, &[&["run", name, &format!("{key}={AWKWARD}")], more].concat());
    }
    for request in world.model.requests() {
        let (prompt, role) = (request.prompt(), request.role());
        assert!(prompt.contains(AWKWARD) || role == "feedback", "{prompt}");
        assert_eq!(prompt.matches("</steering_propagation>\n\n<instruction>\n").count(), 1, "{prompt}");
        assert_eq!(request.model(), "scripted");
    }
}

#[test]
fn a_launch_with_no_model_or_a_blank_task_is_refused() {
    let world = World::new().without_env("OPENAI_BASE_URL").without_env("CALLBOARD_MODEL");
    for (name, (key, _)) in everything() {
        assert_eq!(world.json(5, &["run", name, &format!("{key}=x")])["error"]["code"], "NO_MODEL");
        let blank = world.json(2, &["run", name, &format!("{key}= "), "--model", "dry-run"]);
        assert_eq!(blank["error"]["code"], "INVALID_INPUTS");
    }
    assert_eq!(world.json(0, &["status"]), serde_json::json!([]));
}
