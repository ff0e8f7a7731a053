//! A workflow's own control of its stage, in Rust and in TypeScript.

use serde_json::json;

use super::{column, heard};
use crate::support::{Gate, Reply, World, until};

/// The fixture's `directs`, in TypeScript.
const DIRECTS: &str = r#"
import { workflow } from "callboard";
import fs from "node:fs";

export default workflow({
  description: "Directs its stages",
  outputs: {},
  async run(ctx) {
    const streaming = (stage) => new Promise((done) => stage.subscribe(({ type }) => type === "text" && done()));
    const talk = ctx.stage("talk"), talking = streaming(talk), answer = talk.prompt("Work");
    await talking;
    await talk.followUp("x");
    await talk.steer("a");
    await talk.sendUserMessage("y");
    await talk.sendUserMessage("a", { deliverAs: "steer" });
    await answer;
    await talk.steer("early");
    await talk.sendUserMessage("idle");
    const hung = ctx.stage("hung"), hanging = streaming(hung), turn = hung.prompt("Hang").catch((error) => error.code);
    await hanging;
    await hung.abort();
    fs.appendFileSync("effects.log", `${await turn}\n`);
  },
});
"#;

#[track_caller]
fn check_directs(world: World, workflow: &str) {
    let (gate, never) = (Gate::default(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| {
        Reply::text("a reply").held_by(if request.prompt() == "Hang" { &never } else { &held })
    });
    let owner = world.start(&["run", workflow, "--id", "r"]);
    world.model.until_requests(1);
    until("all four are queued", || world.stages("r")[0]["held"] == 4);
    gate.open();
    owner.finish().exits(0);
    let requests: Vec<_> = world.model.asked("Work").iter().map(|request| heard(request).join(" ")).collect();
    assert_eq!(
        requests,
        ["Work", "Work a a", "Work a a x y", "Work a a x y nudge", "Work a a x y nudge idle early"]
    );
    assert_eq!(column(&world.stages("r"), "status"), ["completed", "cancelled"]);
    assert_eq!(world.effects(), ["CANCELLED"]);
}

#[test]
fn a_rust_body_steers_follows_up_starts_a_turn_and_aborts() {
    check_directs(World::with_fixture(), "directs");
}

#[test]
fn a_typescript_body_steers_follows_up_starts_a_turn_and_aborts() {
    let world = World::new().with_node();
    world.write("directs.ts", DIRECTS);
    check_directs(world, "directs.ts");
}

#[test]
fn a_handle_shows_the_same_conversation_live_and_replayed() {
    let world = World::with_fixture();
    let owner = world.start(&["run", "handle", "--id", "r"]);
    world.until_effect("end");
    owner.crash();
    world.open_gate("end");
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "4 Some(\"high\")");
    let facts = r#"said ["one", "re: one"] in Some("r:n1") by Some("openai/scripted")"#;
    let (live, replayed) = (format!("seen <re: one> {facts}"), format!("seen <> {facts}"));
    assert_eq!(world.effects(), ["before None 0", &live, "end", "before None 0", &replayed, "end"]);
    let requests = world.model.requests();
    assert_eq!(
        (requests.len(), requests[1].model(), &requests[1].0["reasoning_effort"]),
        (2, "other", &json!("high"))
    );
}
