//! Other agents as stages.

use serde_json::json;

use super::{program, tokens, until_gone};
use crate::support::{Process, World};

const NUDGE: &str = "told: Carry on with your task";

fn acp_world() -> World {
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "acp/echo");
    world.write("callboard.toml", format!("[acp.echo]\n{}", program(&world, "acp-agent")));
    world
}

/// Starts a run whose agent is in the middle of its turn.
fn stalled(world: &World) -> Process {
    let process = world.start(&["run", "job", "text=stall", "--id", "r"]);
    world.until_effect("told: stall");
    process
}

/// Whether the effects begin with these texts, one each.
#[track_caller]
fn assert_effects(world: &World, starts: &[&str]) {
    let effects = world.effects();
    let fit = effects.iter().zip(starts).all(|(effect, start)| effect.starts_with(start));
    assert!(fit && effects.len() == starts.len(), "{effects:#?}");
}

#[test]
fn an_acp_agent_answers_a_stage_and_ends_with_it() {
    let world = acp_world();
    let run = world.json(0, &["run", "job", "text=Hello"]);
    assert!(run["outputs"]["result"] == "re: Hello" && tokens(&run) > 0, "{run}");
    until_gone(&world.read("agent.pid"));
    let run = world.json(0, &["run", "job", "text=Check", "structured=true"]);
    assert_eq!(run["outputs"]["result"], "{\n  \"ok\": true\n}");
    assert_eq!(
        world.json(3, &["run", "job", "text=Go", "--model", "acp/none"])["error"]["code"],
        "UNKNOWN_MODEL"
    );
}

#[test]
fn steering_interrupts_an_acp_agent_and_a_follow_up_waits_for_it() {
    let world = acp_world();
    let process = stalled(&world);
    world.json(0, &["send", "r", "job", "Later", "--delivery", "followUp"]);
    world.json(0, &["send", "r", "job", "Now"]);
    process.finish().exits(0);
    assert_effects(&world, &["new session", "told: stall", "cancelled", "told: Now", "told: Later", NUDGE]);
}

#[test]
fn a_pause_ends_an_acp_agent_and_a_resume_reopens_its_session() {
    let world = acp_world();
    let process = stalled(&world);
    world.json(0, &["pause", "r"]);
    until_gone(&world.read("agent.pid"));
    std::fs::remove_file(world.project.join("effects.log")).unwrap();
    world.json(0, &["resume", "r", "--message", "Finish up"]);
    process.finish().exits(0);
    assert_effects(&world, &["load s1", "told: Finish up", NUDGE]);
}

#[test]
fn an_adapter_that_holds_its_own_queue_is_held_first_and_stays_open() {
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "holder/any");
    let process = stalled(&world);
    world.json(0, &["pause", "r"]);
    world.until_effect("interrupted");
    assert_eq!(world.json(0, &["send", "r", "job", "Now", "--delivery", "steer"])["delivery"], "held");
    world.json(0, &["resume", "r"]);
    process.finish().exits(0);
    assert_effects(
        &world,
        &["opened", "told: stall", "held", "interrupted", "released", "told: Now", "closed"],
    );
}

#[test]
fn after_a_crash_an_acp_agent_is_gone_and_its_session_is_reopened() {
    let world = acp_world();
    stalled(&world).crash();
    until_gone(&world.read("agent.pid"));
    world.open_gate("agent");
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], json!("re: stall"));
    assert_effects(&world, &["new session", "told: stall", "load s1", "told: stall"]);
}

#[test]
fn an_acp_agent_that_falls_silent_on_one_prompt_is_ended_and_fails_that_stage() {
    let world = acp_world();
    let config = world.read("callboard.toml");
    world.write("callboard.toml", format!("{config}stall_timeout = '1s'"));
    let error = &world.json(1, &["run", "job", "text=stall", "--id", "r"])["error"];
    assert_eq!(error["message"], "acp/echo: nothing came for 1s, while other requests succeed");
    until_gone(&world.read("agent.pid"));
    world.write("callboard.toml", config);
    world.open_gate("agent");
    assert!(world.json(0, &["resume", "r"])["outputs"]["result"].as_str().unwrap().starts_with("re: "));
}
