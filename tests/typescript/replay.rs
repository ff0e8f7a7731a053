//! A resumed body takes the path that it took before.

use callboard::{Delivery, Launch};
use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::support::{Gate, RUNTIME, Reply};

#[test]
fn each_of_three_tools_gets_its_own_result_when_they_finish_in_reverse() {
    let world = world();
    world.main(
        r#"return Promise.all(["a", "b", "c"].map((name) => ctx.tool("same", {}, () => gate(name))));"#,
    );
    let first = world.start(RUN);
    world.open_gate("a");
    world.until_completed("r", 1);
    first.crash();
    world.open_gate("c");
    let second = world.start(&["--json", "resume", "r"]);
    world.until_completed("r", 2);
    world.open_gate("b");
    assert_eq!(seen(second.finish().exits(0).json()), json!(["a", "b", "c"]));
    assert_eq!(world.count("a"), 1);
}

#[test]
fn a_race_has_the_same_winner_even_when_it_was_asked_for_last() {
    let world = world();
    world.main(
        r#"const slow = ctx.tool("slow", {}, () => gate("slow"));
        const fast = (async () => {
            await ctx.tool("first", {}, () => 1);
            for (let i = 0; i < 50; i++) await null;
            return ctx.tool("fast", {}, () => "fast");
        })();
        const winner = await Promise.race([slow, fast]);
        effect(`won by ${winner}`);
        await slow;
        await ctx.tool("gate", {}, () => gate("end"));
        return winner;"#,
    );
    let first = world.start(RUN);
    world.until_effect("won by fast");
    world.open_gate("slow");
    world.until_effect("end");
    first.crash();
    world.open_gate("end");
    assert_eq!(seen(world.json(0, RESUME)), "fast");
    assert_eq!((world.count("won by fast"), world.count("slow")), (2, 1));
}

#[test]
fn workers_that_share_a_queue_take_the_same_items_again() {
    let world = world();
    world.main(
        r#"const order = [];
        let next = 0;
        await Promise.all([0, 1, 2, 3, 4, 5, 6].map(async (worker) => {
            while (next < 200) {
                const item = next++;
                await ctx.tool("item", { worker, item }, async () => {
                    effect("item");
                    await new Promise((done) => setTimeout(done, (item * 7) % 5));
                });
                order.push(`${worker}:${item}`);
            }
        }));
        effect(order.join());
        await ctx.tool("gate", {}, () => gate("end"));"#,
    );
    crash_at_end(&world);
    world.json(0, RESUME);
    let orders: Vec<_> = world.effects().into_iter().filter(|line| line.contains(':')).collect();
    assert_eq!((world.count("item"), &orders[0]), (200, &orders[1]));
}

#[test]
fn a_chain_that_is_quit_in_mid_reply_hands_on_a_whole_one() {
    let (world, held) = (world(), Gate::default());
    let gate = held.clone();
    world.model.script(move |request| match request.prompt().as_str() {
        "start" => Reply::text("one whole reply").held_by(&gate),
        other => Reply::text(format!("got {other}")),
    });
    world.main(r#"return (await ctx.chain([{ name: "a" }, { name: "b" }], { task: "start" }))[1].text;"#);
    let first = world.start(RUN);
    world.model.until_requests(1);
    first.signal(Signal::SIGINT);
    first.finish().exits(3);
    held.open();
    assert_eq!(seen(world.json(0, RESUME)), "got one whole reply");
}

#[test]
fn stages_find_earlier_files_in_a_folder_that_is_named_by_the_clock() {
    let world = world();
    world.main(
        r#"const dir = `out/${new Date().getTime()}`;
        await ctx.task("a", { prompt: "A", output: `${dir}/a.md` });
        await ctx.task("b", { prompt: "B", output: `${dir}/b.md` });
        await ctx.tool("gate", {}, () => gate("end"));
        return ["a", "b"].map((name) => fs.readFileSync(`${dir}/${name}.md`, "utf8"));"#,
    );
    crash_at_end(&world);
    assert_eq!(seen(world.json(0, RESUME)), json!(["re: A", "re: B"]));
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_resume_runs_edited_code_and_says_what_it_redid_and_dropped() {
    let world = world();
    let write = |word: &str, second: &str| {
        world.write(".callboard/workflows/lib/word.ts", format!("export const word: string = {word:?};"));
        world.flow(
            "main",
            &format!(
                r#"import {{ word }} from "./lib/word.js";
                export default flow("main", async (ctx) => {{
                    const kept = await ctx.task("kept", {{ prompt: word }});
                    await ctx.task({second:?}, {{ prompt: "second" }});
                    await ctx.tool("gate", {{}}, () => gate("end"));
                    return [kept.text, word];
                }});"#
            ),
        );
    };
    write("old", "dropped");
    let first = world.start(RUN);
    world.until_effect("end");
    first.signal(Signal::SIGTERM);
    first.finish().exits(3);
    write("new", "added");
    world.open_gate("end");
    let run = world.json(0, RESUME);
    assert_has(&run["warnings"], "running afresh: kept (its prompt changed since n1)");
    assert_has(&run["warnings"], "no longer needed the saved results of dropped");
    assert_eq!(seen(run), json!(["re: new", "new"]));
}

#[test]
fn a_failure_that_was_seen_replays_and_one_that_was_rethrown_is_retried() {
    let world = world();
    world.model.script(|_| Reply::refusal(400, "no"));
    world.main(
        r#"const seen = await caught(() => ctx.task("seen", { prompt: "seen" }));
        const returned = await ctx.tool("returned", {}, () => { effect("returned"); throw "plain" }, { failureMode: "return" });
        try {
            await ctx.task("rethrown", { prompt: "rethrown" });
        } catch (error) {
            throw new Error("wrapped", { cause: error });
        }
        return [seen instanceof Error, returned];"#,
    );
    let failed = world.json(1, RUN);
    assert_eq!(
        (&failed["error"]["message"], &failed["error"]["stageName"]),
        (&json!("wrapped"), &json!("rethrown"))
    );
    let asked = world.model.asked("seen").len();
    world.model.script(|_| Reply::text("yes"));
    let error = json!({"name": "Error", "message": "plain", "code": "TOOL_FAILED"});
    assert_eq!(
        seen(world.json(0, RESUME)),
        json!([true, {"ok": false, "error": error, "attempts": 1, "cached": false}])
    );
    assert_eq!((world.model.asked("seen").len(), world.count("returned")), (asked, 1));
}

#[test]
fn turns_and_answers_are_replayed_in_a_headless_resume() {
    let world = world();
    world.main(
        r#"const stage = ctx.stage("talk", { model: "dry-run" });
        const turns = [await stage.prompt("one"), await stage.complete("two")];
        effect(JSON.stringify(turns));
        const answers = await Promise.all([
            ctx.ui.input("name?"), ctx.ui.confirm("sure?"), ctx.ui.select("which?", ["x", "y"]), ctx.ui.editor("draft"),
            ctx.ui.custom(() => {}, { label: "json?" }),
        ]);
        await ctx.tool("gate", {}, () => gate("end"));
        return [answers, stage.messages.length];"#,
    );
    let client = world.client();
    let launch = async { client.launch(Launch::new(&client.workflow("main").await?, ()).id("r")).await };
    RUNTIME.block_on(launch).unwrap();
    let questions = world.until_questions(5);
    for (question, answer) in questions.iter().zip(["Ann", "yes", "y", "final", "[1]"]) {
        RUNTIME.block_on(client.send("r", text(&question["stageId"]), answer, Delivery::Auto)).unwrap();
    }
    world.until_effect("end");
    RUNTIME.block_on(client.close());
    world.open_gate("end");
    let answers = json!(["Ann", true, "y", "final", [1]]);
    assert_eq!(seen(world.json(0, RESUME)), json!([answers, 4]));
    assert_eq!(world.count(&world.effects()[0]), 2);
}

#[test]
fn elapsed_time_stands_still_while_paused_and_adds_up_across_resumes() {
    let world = world();
    world.main(r#"return ctx.tool("slow", {}, () => gate("slow"));"#);
    let process = world.start(RUN);
    world.until_effect("slow");
    let paused = world.json(0, &["pause", "r"])["elapsedMs"].as_u64().unwrap();
    assert_eq!(world.json(0, &["quit", "r"])["elapsedMs"], paused);
    process.finish().exits(3);
    world.open_gate("slow");
    assert!(paused > 0 && world.json(0, RESUME)["elapsedMs"].as_u64().unwrap() > paused);
}

#[test]
fn a_call_is_known_by_its_key_wherever_its_code_moves() {
    let world = world();
    world.model.script(|_| Reply::text("ok"));
    world.flow(
        "main",
        r#"const edited = isOpen("end");
        const child = flow("child", (ctx) => ctx.tool("same", {}, () => (effect(`child ${ctx.inputs.n}`), ctx.inputs.n)), { inputs: { n: Type.Number() } });
        export default flow("main", async (ctx) => {
            const tool = (name, args, options) => ctx.tool(name, args, () => effect(name), options);
            await tool("reordered", edited ? { b: 2, a: 1 } : { a: 1, b: 2 });
            await tool("other args", { edited });
            await tool("other mode", {}, { failureMode: edited ? "return" : "throw" });
            const stage = ctx.stage("brief");
            await stage.steer("once");
            assert.equal(await stage.prompt("say little"), "ok");
            const children = await Promise.all((edited ? [3, 2, 1] : [1, 2]).map((n) => ctx.workflow(child, { inputs: { n } })));
            await ctx.tool("gate", {}, () => gate("end"));
            return children.map((child) => child.outputs.seen);
        });"#,
    );
    crash_at_end(&world);
    let asked = world.model.requests().len();
    assert_eq!(seen(world.json(0, RESUME)), json!([3, 2, 1]));
    let effects = ["reordered", "other args", "other mode", "child 1", "child 2", "child 3"];
    assert_eq!(effects.map(|effect| world.count(effect)), [1, 2, 2, 1, 1, 1]);
    assert_eq!(world.model.requests().len(), asked);
}

#[test]
fn a_loop_makes_new_nodes_and_a_replay_keeps_their_edges() {
    let world = world();
    world.main(
        r#"const lead = ctx.stage("lead");
        await lead.prompt("begin");
        for (const pass of [1, 2]) {
            await Promise.all([1, 2].map(() => ctx.task("work", { prompt: "same" })));
            await lead.prompt(`pass ${pass}`);
        }
        await ctx.tool("gate", {}, () => gate("end"));"#,
    );
    world.write("callboard.toml", "[limits]\ndefault_concurrency = 1");
    crash_at_end(&world);
    let saved = world.stages("r");
    world.json(0, RESUME);
    assert_eq!(
        world.edges(),
        ["lead<", "work<lead", "work<lead", "work<work,work", "work<work,work", "gate<work,work"]
    );
    for (before, after) in saved.iter().zip(world.stages("r")).take(5) {
        for field in ["id", "runId", "parents", "status", "model", "startedAt", "endedAt"] {
            assert!(!after[field].is_null() && before[field] == after[field], "{field}: {before} {after}");
        }
    }
    let picture = world.cli(&["graph", "r", "--format", "dot"]).exits(0).stdout;
    assert!(picture.contains("lead") && picture.matches("->").count() >= 7, "{picture}");
}

#[test]
fn a_cut_off_stage_goes_on_from_its_last_saved_message() {
    let (world, never) = (world(), Gate::default());
    world.model.script(move |request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "echo ran >>effects.log"})),
        _ => Reply::text("half").held_by(&never),
    });
    world.main(r#"return (await ctx.task("work", { prompt: "Work" })).text;"#);
    let first = world.start(RUN);
    world.model.until_requests(2);
    first.crash();
    world.model.script(|_| Reply::text("whole"));
    assert_eq!((seen(world.json(0, RESUME)), world.count("ran")), (json!("whole"), 1));
    let requests = world.model.requests();
    assert_eq!(requests[1].messages(), requests[2].messages());
}
