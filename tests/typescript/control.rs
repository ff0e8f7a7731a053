//! A file's run, answered, steered and cancelled from other processes.

use serde_json::json;

use super::*;
use crate::support::{Reply, until};

#[test]
fn open_questions_and_their_answers_outlast_their_owner() {
    let world = world();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("ask_user_question", json!({"question": "Why?"})),
        _ => Reply::text(request.last()),
    });
    world.main(
        r#"const pick = () => ctx.ui.select("Which?", ["a", "b"]);
        return [await Promise.all([pick(), pick()]), (await ctx.task("asks", { prompt: "x" })).text];"#,
    );
    world.json(0, DETACH);
    let asked = world.until_questions(2);
    world.json(0, &["quit", "r"]);
    let [first, second] = [0, 1].map(|at| text(&asked[at]["stageId"]));
    assert_eq!(world.json(2, &["send", "r", second, "c"])["error"]["code"], "INVALID_ANSWER");
    world.json(0, &["send", "r", second, "b"]);
    world.json(0, &["resume", "r", "--detach"]);
    assert_eq!(world.until_questions(1), asked[..1]);
    world.json(0, &["send", "r", first, "a"]);

    assert_eq!(world.until_questions(1)[0]["message"], "Why?");
    world.json(0, &["quit", "r"]);
    world.json(0, &["send", "r", "asks", "because"]);
    assert_eq!(seen(world.json(0, RESUME)), json!([["a", "b"], "The user answered: because"]));
    assert_eq!(world.each("r", "status"), ["select completed", "select completed", "asks completed"]);
}

#[test]
fn a_message_reaches_exactly_one_of_two_nested_namesakes() {
    let world = world();
    let held = world.model.hold(|request| Reply::text(request.texts("user").join("|")));
    world.main(
        r#"const child = flow("child", async (ctx) => (await ctx.task("talk", { prompt: ctx.runId })).text);
        const children = await Promise.all([ctx.workflow(child), ctx.workflow(child)]);
        return children.map((child) => child.outputs.seen.includes("Be brief"));"#,
    );
    let process = world.start(&[&["--json"], RUN].concat());
    world.model.until_requests(2);
    assert_eq!(world.json(2, &["send", "r", "talk", "Be brief"])["error"]["code"], "STAGE_AMBIGUOUS");
    let second = world.stages("r").into_iter().find(|node| node["runId"] == "r.n2").unwrap();
    world.json(0, &["send", "r", text(&second["id"]), "Be brief"]);
    held.open();
    assert_eq!(seen(process.finish().exits(0).json()), json!([false, true]));
    assert_eq!(world.json(4, &["resume", "r.n2"])["error"]["code"], "NOT_PAUSED");
}

#[test]
fn a_cancel_ends_a_childs_tools_and_waits_and_keeps_what_was_saved() {
    let world = world();
    world.main(
        r#"await ctx.tool("long", {}, () => "x".repeat(1000));
        await ctx.workflow(flow("child", (ctx) => Promise.all([
            ctx.tool("waits", {}, () => { effect("tried"); throw new Error("again") }, { retriesAllowed: true, intervalMs: 3e6 }),
            ctx.tool("works", {}, () => gate("works"), { failureMode: "return" }),
        ])), { stageName: "inner" });"#,
    );
    let process = world.start(RUN);
    world.until_effect("works");
    until("one tool waits to be tried again", || {
        world.count("tried") == 1
            && world.each("r", "status") == ["long completed", "waits pending", "works running"]
    });
    assert_eq!(world.json(4, &["send", "r", "works", "hello"])["status"], "noop");
    world.json(0, &["cancel", "r"]);
    process.finish().exits(1);
    let node = |name| world.json(0, &["stage", "r", name]);
    assert_eq!(["inner", "waits", "works"].map(|name| node(name)["status"].take()), ["cancelled"; 3]);
    assert!((200..=240).contains(&text(&world.stages("r")[0]["summary"]).chars().count()));
    assert_eq!(world.count("tried"), 1);
}

#[test]
fn releasing_one_child_of_a_paused_run_leaves_the_others_paused_at_any_depth() {
    let world = world();
    world.main(
        r#"const leaf = (name) => flow(name, async (ctx) => { await ctx.tool(name, {}, () => gate(name)); effect(`${name} went on`) });
        const pair = flow("pair", async (ctx) => void await Promise.all(["a", "b"].map((name) => ctx.workflow(leaf(name)))));
        await Promise.all([ctx.workflow(pair), ctx.workflow(leaf("c"))]);"#,
    );
    let (process, leaves) = (world.start(RUN), ["a", "b", "c"]);
    leaves.iter().for_each(|leaf| world.until_effect(leaf));
    world.json(0, &["pause", "r"]);
    leaves.iter().for_each(|leaf| world.open_gate(leaf));
    world.until_completed("r", 3);
    world.json(0, &["resume", "r", "workflow:a"]);
    let status = |name: &str| world.json(0, &["stage", "r", &format!("workflow:{name}")])["status"].take();
    until("it has ended", || status("a") == "completed");
    assert_eq!(world.status("r")["status"], "paused");
    assert_eq!(leaves.map(|leaf| world.count(&format!("{leaf} went on"))), [1, 0, 0]);
    world.json(0, &["resume", "r", "workflow:pair"]);
    until("the pair has ended", || status("pair") == "completed");
    assert_eq!(world.count("c went on"), 0);
    world.cli(RESUME);
    process.finish().exits(0);
}

#[test]
fn a_paused_child_does_not_go_on_when_its_run_replays() {
    let world = world();
    world.main(
        r#"const child = flow("child", async (ctx) => { effect("child"); await ctx.tool("slow", {}, () => gate("slow")) });
        const dies = async ({ attempt }) => (await gate("die"), attempt === 1 && process.exit(1));
        await Promise.all([ctx.workflow(child), ctx.tool("dies", {}, dies)]);"#,
    );
    let process = world.start(RUN);
    ["slow", "die"].iter().for_each(|gate| world.until_effect(gate));
    world.json(0, &["pause", "r", "workflow:child"]);
    world.open_gate("slow");
    world.until_completed("r", 1);
    world.open_gate("die");
    until("the rest has replayed", || world.each("r", "status").contains(&"dies completed".into()));
    assert_eq!(world.json(0, &["stage", "r", "workflow:child"])["status"], "pending");
    assert_eq!(world.count("child"), 1);
    world.cli(RESUME);
    process.finish().exits(0);
    assert_eq!(["child", "slow"].map(|effect| world.count(effect)), [2, 1]);
}

#[test]
fn a_custom_question_is_known_by_its_identity_and_withdrawn_by_its_signal() {
    let world = world();
    world.main(
        r#"const ask = (options) => ctx.ui.custom(() => {}, { label: "Same", ...options });
        const timer = new AbortController(), late = caught(() => ask({ signal: timer.signal }));
        const keys = isOpen("end") ? ["b", "a"] : ["a", "b"];
        const answers = await Promise.all(keys.map(async (key) => key + (await ask({ replayIdentity: key }))));
        if (!isOpen("end")) timer.abort();
        const codes = [(await late).code, (await caught(() => ask({ signal: AbortSignal.abort() }))).code];
        await ctx.tool("end", {}, () => gate("end"));
        return [answers, codes];"#,
    );
    world.json(0, DETACH);
    for (question, answer) in world.until_questions(3)[1..].iter().zip(["1", "2"]) {
        world.json(0, &["send", "r", text(&question["stageId"]), answer]);
    }
    world.until_effect("end");
    assert_eq!(world.json(0, &["quit", "r"])["awaitingInput"], json!([]));
    world.open_gate("end");
    assert_eq!(seen(world.json(0, RESUME)), json!([["b2", "a1"], ["CANCELLED", "CANCELLED"]]));
}
