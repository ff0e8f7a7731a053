//! Which policy a stage gets, and for how long.

use serde_json::json;

use super::script::{RUN, assert_says, main, main_after, obey, take_written, world};
use crate::support::{Reply, World, commit, until};

/// A prompt that writes `NAME.out` in the project and outside it.
const BOTH: &str = "const both = (name) => calls(write(`${name}.out`), write(`../outside/${name}.out`));";

fn written(world: &World) -> [String; 2] {
    [take_written(world, "."), take_written(world, "../outside")]
}

#[test]
fn a_launch_and_a_stage_beat_the_settings_and_the_stricter_of_the_two_holds() {
    let world = world();
    main_after(
        &world,
        BOTH,
        r#"const step = (name, sandbox) => ({ name, prompt: both(name), sandbox });
        await Promise.all([
            ctx.parallel([step("plain"), step("ro", "read-only"), step("ws", { mode: "workspace" }), step("off", "off"),
                step("granted", { mode: "read-only", write: ["../outside"] })]),
            ctx.parallel([step("grouped", { network: true })], { sandbox: "read-only" }),
            ctx.reduce("merged", { prompt: both("merged"), sources: ["a note"] }),
        ]);"#,
    );
    for (settings, flag, inside, outside) in [
        ("", None, "off plain ws", "granted off"),
        ("sandbox.mode = 'read-only'", None, "off ws", "granted off"),
        ("sandbox.mode = 'off'", None, "merged off plain ws", "granted merged off plain"),
        ("sandbox.mode = 'off'", Some("read-only"), "", "granted"),
        ("sandbox.mode = 'read-only'", Some("off"), "merged off plain ws", "granted merged off plain"),
        (
            "sandbox.write = ['../outside']",
            Some("workspace"),
            "merged off plain ws",
            "granted grouped merged off plain ro ws",
        ),
    ] {
        world.write("callboard.toml", settings);
        let flags = flag.into_iter().flat_map(|mode| ["--sandbox", mode]);
        world.json(0, &["run", "main"].into_iter().chain(flags).collect::<Vec<_>>());
        assert_eq!(written(&world), [inside, outside], "{settings} {flag:?}");
    }
}

#[test]
fn a_row_its_children_and_its_forks_are_read_only_unless_a_stage_is_meant_to_write() {
    let world = world();
    main_after(
        &world,
        r#"const child = workflow({ name: "child", description: "", outputs: {},
            run: async (ctx) => (await ctx.task("inner", { prompt: calls(write("child.out")) }), {}) });"#,
        r#"await ctx.task("plain", { prompt: calls(write("plain.out"), bash("echo > command.out")) });
        await ctx.task("named", { prompt: calls(write("named.out")), tools: ["write"] });
        await ctx.workflow(child);
        const isolated = await ctx.task("isolated", { prompt: calls(write("isolated.out")), worktree: true });
        return isolated.artifacts[0].filesChanged;"#,
    );
    world.write("rows.csv", "name\na\nb\n");
    commit(&world, "Start");
    let batch = world.cli(&["run", "main", "--each", "rows.csv", "--id", "b"]).exits(0);
    assert_eq!(take_written(&world, "."), "named");
    assert_says(
        &batch,
        &["2 with warnings", "changed  4 files", "ran      2 commands", "--sandbox workspace"],
    );
    assert!(world.model.requests()[0].texts("system")[0].contains("try that once"));
    let rows = world.cli(&["results", "b", "--format", "jsonl"]).json_lines();
    assert_eq!(
        [&rows[1]["outputs"]["seen"], &rows[1]["warnings"][0]["code"]],
        [&json!(1), &json!("SANDBOX_REFUSED")]
    );
    let listed = world.json(0, &["status"]);
    assert_eq!(listed[0]["actions"]["commandCount"], 2, "{listed}");

    world.json(0, &["fork", rows[0]["runId"].as_str().unwrap(), "--from", "plain"]);
    assert_eq!(take_written(&world, "."), "named");
    world.cli(&["fork", "b", "--from", "plain", "--sandbox", "workspace"]).exits(0);
    assert_eq!(take_written(&world, "."), "child command named plain");
}

#[test]
fn a_stage_keeps_its_policy_through_a_crash_until_a_person_names_another_mode() {
    let world = world();
    main_after(
        &world,
        BOTH,
        r#"for (const name of ["cut", "next"]) await ctx.task(name, { prompt: both(name) });"#,
    );
    for (id, before, after, flags, inside) in [
        ("looser", "read-only", "workspace", &[][..], "next"),
        ("stricter", "off", "read-only", &[], ""),
        ("flag", "read-only", "read-only", &["--sandbox", "workspace"], "cut next"),
    ] {
        world.write("callboard.toml", format!("sandbox.mode = '{before}'"));
        let gate = world.model.hold(obey);
        let first = world.start(&["run", "main", "--id", id]);
        until_begun(&world, id);
        first.crash();
        gate.open();
        world.write("callboard.toml", format!("sandbox.mode = '{after}'"));
        world.json(0, &[&["resume", id], flags].concat());
        assert_eq!(written(&world), [inside, ""], "{id}");
    }
}

/// Waits until the run has saved a stage's prompt, and so its policy.
fn until_begun(world: &World, run: &str) {
    until("a stage has begun", || world.cli(&["--json", "transcript", run, "cut"]).stdout.contains("user"));
}

#[test]
fn a_retry_takes_up_wider_settings_and_a_worker_keeps_to_the_mode_of_the_launch() {
    let world = world();
    main_after(&world, BOTH, r#"await ctx.task("cut", { prompt: both("cut") });"#);
    world.model.script(|_| Reply::refusal(400, "no"));
    world.json(1, RUN);
    world.write("callboard.toml", "sandbox.write = ['../outside']");
    world.model.script(|request| match request.turn() {
        0 => Reply::call("write", json!({"path": "../outside/cut.out", "content": ""})),
        _ => Reply::text("Done"),
    });
    world.json(0, &["resume", "r"]);
    assert_eq!(written(&world), ["", "cut"]);

    world.model.script(obey);
    world.write("callboard.toml", "sandbox.mode = 'off'");
    world.json(0, &["run", "main", "--id", "queued", "--queue", "q", "--sandbox", "read-only"]);
    world.json(0, &["run", "main", "--id", "detached", "--detach", "--sandbox", "read-only"]);
    let _worker = world.start(&["worker", "--queue", "q"]);
    for run in ["queued", "detached"] {
        assert_eq!(world.json(0, &["wait", run])["actions"]["refusalCount"], 2);
    }
    assert_eq!(written(&world), ["", ""]);
}

#[test]
fn what_any_workflow_imports_cannot_be_written_by_a_stage_or_in_a_chat() {
    let world = world();
    let code = [
        "lib/direct.ts",
        "lib/deep.ts",
        "node_modules/pad/index.js",
        "node_modules/inner/index.js",
        "lib/others.ts",
    ];
    world.write(".callboard/workflows/other.ts", "import '../../lib/others.js';");
    let texts = ["import './deep.js'; import 'pad';", "export {};", "require('inner');", "", "export {};"];
    code.iter().zip(texts).for_each(|(file, text)| drop(world.write(file, text)));
    world.write("node_modules/pad/package.json", r#"{"dependencies": {"inner": "1"}}"#);
    // These would be loaded in the place of an import, or as a prompt.
    let rivals =
        ["lib/deep.js", "lib/node_modules/pad/index.js", "node_modules/pad.js", ".agents/prompts/a.md"];
    let calls = json!(
        code.iter()
            .chain(&rivals)
            .chain(&["lib/other.out"])
            .map(|file| super::script::write(file))
            .collect::<Vec<_>>()
    );
    let command = "bash('echo >> lib/deep.ts; rm lib/direct.ts; mv lib moved')";
    main_after(
        &world,
        "import '../../lib/direct.js';",
        &format!(r#"await ctx.task("t", {{ prompt: calls(...{calls}, {command}) }});"#),
    );
    world.json(0, RUN);
    assert_eq!(take_written(&world, "lib"), "other");
    super::entries::chat(&world, "t", &calls);
    assert_eq!(take_written(&world, "lib"), "other");
    assert_eq!(code.map(|file| world.read(file)), texts);
    assert_eq!(rivals.map(|file| world.project.join(file).exists()), [false; 4]);
}

#[test]
fn a_bad_setting_is_refused_with_what_is_allowed() {
    let world = world();
    assert_says(&world.cli(&["run", "main", "--sandbox", "none"]).exits(2), &["read-only, workspace or off"]);
    main(
        &world,
        r#"await ctx.tool("work", {}, () => 0);
        const refused = (sandbox) => ctx.task("t", { prompt: "x", sandbox }).then(() => "ran", (error) => error.message);
        const bad = ["on", true, [], { mode: "readonly" }, { netwrok: true }, { write: "out" }, { env: ["A=b"] }, { read: [""] }];
        return Promise.all(bad.map(async (sandbox) => { try { return await refused(sandbox); } catch (error) { return error.message; } }));"#,
    );
    let seen = world.json(0, RUN)["outputs"]["seen"].take();
    let hints =
        ["read-only", "mode, read", "a mode or", "read-only", "network", "sequence", "no values", "blank"];
    for (message, hint) in seen.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).zip(hints) {
        assert!(message.contains("sandbox") && message.contains(hint), "{message}");
    }
    for (line, hint) in [
        ("mode = 'none'", "read-only"),
        ("netwrok = true", "did you mean `network`"),
        ("env = ['TOKEN=hunter2']", "no values"),
        ("write = ['out/*.md']", "no pattern"),
    ] {
        world.write("callboard.toml", format!("[sandbox]\n{line}"));
        let refused = world.cli(&["run", "main"]).exits(2);
        assert_says(&refused, &["callboard.toml:2: `sandbox.", hint]);
        assert!(!refused.stderr.contains("hunter2"));
    }
    assert!(world.model.requests().is_empty());
}
