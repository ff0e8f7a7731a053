//! The Node process: its installation, what it prints, and its death.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;
use crate::support::{Reply, is_running, until};

#[test]
fn first_commands_race_to_one_installation_after_a_failed_one() {
    let world = World::new();
    let path = world.env["PATH"].clone();
    let npm = format!(
        "#!/bin/sh\ncd '{}' && echo npm >>effects.log && cd - && [ -e \"$OLDPWD/gates/npm\" ] || {{ echo offline >&2; exit 1; }}\nPATH='{path}' exec npm \"$@\"",
        world.project.display()
    );
    std::fs::set_permissions(world.write("bin/npm", npm), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{path}", world.project.display());
    let world = world
        .with_env("PATH", path)
        .with_env("npm_config_cache", concat!(env!("CARGO_TARGET_TMPDIR"), "/npm"));
    world.main("ctx.exit();");
    let error = &world.json(5, RUN)["error"];
    assert_eq!(error["code"], "NODE_INSTALL_FAILED");
    assert_has(&error["message"], "offline");

    world.open_gate("npm");
    for racer in [(); 3].map(|()| world.start(&["run", "main"])) {
        racer.finish().exits(0);
    }
    assert_eq!(world.count("npm"), 2);
}

#[test]
fn what_a_workflow_prints_goes_to_stderr_and_bun_works() {
    let world = world();
    world.main(
        r#"console.log("logged"); process.stdout.write("written\n"); fs.writeSync(1, "raw\n");
        Promise.reject(new Error("stray"));
        Bun.spawnSync(["echo", "inherited"], { stdout: "inherit" });
        const { exitCode, success, stdout } = Bun.spawnSync({ cmd: ["sh", "-c", "cat; exit 3"], stdin: Buffer.from("in") });
        assert.deepEqual([exitCode, success, stdout.toString(), fs.readFileSync(0, "utf8")], [3, false, "in", ""]);
        assert.equal(await Bun.write("new/a.json", "[1]"), 3);
        await Bun.write(Bun.file("b.json"), Bun.file("new/a.json"));
        return ctx.tool("read", {}, async () => [await Bun.file("b.json").json(), await Bun.file("absent").exists()]);"#,
    );
    let finished = world.cli(&["--json", "run", "main"]).exits(0);
    assert_eq!(seen(finished.json()), json!([[1], false]));
    assert!(
        ["logged", "written", "raw", "inherited", "stray"].iter().all(|line| finished.stderr.contains(line)),
        "{finished:?}"
    );
}

#[test]
fn errors_point_at_the_authors_line() {
    let world = world();
    world.write(
        ".callboard/workflows/lib/helper.ts",
        "type A = {\n  a: 1;\n};\nexport function fail(): A {\n  throw new Error('deep');\n}",
    );
    for (body, place) in [
        ("(await import('./lib/helper.js')).fail();", "lib/helper.ts:5"),
        ("\n\nawait ctx.task('no prompt', {});", "main.ts:3"),
        ("\nawait ctx.tool('t', {}, () => 1, { timeoutMs: -1 });", "main.ts:2"),
    ] {
        world.main(body);
        assert_has(&world.json(1, &["run", "main"])["error"]["help"], place);
    }
}

#[test]
fn a_tool_that_blocks_node_loses_neither_the_lease_nor_the_result_before_it() {
    let world = world().with_env("CALLBOARD_LEASE", "1s");
    world.main(
        r#"const { spawnSync } = await import("node:child_process");
        const block = () => spawnSync("sh", ["-c", "sleep 3; echo slept >>effects.log; until [ -e gates/go ]; do sleep 0.02; done"]).status;
        let started = 0;
        return Promise.all([1, 2].map(() => ctx.tool("t", {}, () => (++started === 1 ? 0 : block()))));"#,
    );
    let run = world.start(RUN);
    world.until_effect("slept");
    world.until_completed("r", 1);
    assert_eq!(world.json(4, RESUME)["error"]["code"], "RUN_OWNED");
    world.open_gate("go");
    run.finish().exits(0);
    assert_eq!(world.count("slept"), 1);
}

#[test]
fn the_host_and_its_children_die_with_the_executor() {
    let world = world();
    world.main(
        r#"const { spawnSync } = await import("node:child_process");
        await ctx.tool("hang", {}, () => spawnSync("sh", ["-c", `sleep 999 & echo ${process.pid} $$ $! >>effects.log; wait`]));"#,
    );
    let run = world.start(RUN);
    until("the tool has started", || !world.effects().is_empty());
    let pids = world.effects().remove(0);
    assert!(pids.split(' ').all(is_running));
    run.crash();
    until("they are all gone", || !pids.split(' ').any(is_running));
}

#[test]
fn runs_share_a_host_and_only_the_one_that_kills_it_twice_fails() {
    use callboard::{Launch, RunStatus};

    let world = world();
    world.main(
        r#"await ctx.tool("saved", {}, () => effect(`saved ${ctx.runId}`));
        effect(`${ctx.runId} in ${process.pid}`);
        await ctx.tool("gate", {}, () => gate(ctx.runId));
        if (ctx.runId === "killer") await new Promise(() => setTimeout(() => { throw new Error("in a callback") }));"#,
    );
    let (client, runtime) = (world.client(), &crate::support::RUNTIME);
    let [bystander, killer] = ["bystander", "killer"].map(|id| {
        let launch = async { client.launch(Launch::new(&client.workflow("main").await?, ()).id(id)).await };
        let run = runtime.block_on(launch).unwrap();
        world.until_effect(id);
        run
    });
    world.open_gate("killer");
    let error = runtime.block_on(killer.wait()).unwrap().error.unwrap();
    assert!(
        error.code == "HOST_DIED"
            && error.message.contains("in a callback")
            && error.message.contains("main.ts:4"),
        "{error:?}"
    );
    until("it has replayed", || world.count("bystander") == 2);
    assert_eq!(runtime.block_on(bystander.status()).unwrap().status, RunStatus::Running);
    world.open_gate("bystander");
    assert_eq!(runtime.block_on(bystander.wait()).unwrap().status, RunStatus::Completed);
    runtime.block_on(client.close());

    let hosts = |run: &str| -> Vec<String> {
        world
            .effects()
            .iter()
            .filter_map(|line| Some(line.strip_prefix(&format!("{run} in "))?.to_owned()))
            .collect()
    };
    let (its, killers) = (hosts("bystander"), hosts("killer"));
    assert!(
        its.len() == 2 && killers.len() == 2 && its[0] == killers[0] && its[1] != killers[1],
        "{its:?} {killers:?}"
    );
    assert_eq!((world.count("saved bystander"), world.count("saved killer")), (1, 1));
}

#[test]
fn import_meta_and_files_behave_as_in_bun() {
    let world = world();
    world.write("marked.json", "\u{feff}[1]");
    world.completes(
        r#"const { url } = import.meta;
        assert.equal(url, import.meta.url);
        assert.equal(import.meta.path, `${import.meta.dir}/main.ts`);
        assert.deepEqual(await Bun.file("marked.json").json(), [1]);
        assert.equal(await Bun.write("wide", new Uint16Array([258, 259])), 4);
        assert.equal(Bun.spawnSync(["cat"], { stdin: Bun.file("wide") }).stdout.length, 4);
        assert.throws(() => Bun.spawnSync(["cat"], { stdin: new Blob(["b"]) }), TypeError);
        return ctx.tool("work", {}, () => 1);"#,
    );
}

#[test]
fn a_paused_run_whose_host_dies_keeps_its_owner_and_replays_on_resume() {
    let world = world();
    world.main(
        r#"effect("body");
        await ctx.tool("saved", {}, () => effect("saved"));
        const work = async ({ attempt }) => (await gate("die"), attempt === 1 && process.exit(1), attempt);
        const once = ctx.tool("once", {}, () => gate("once"), { once: true, failureMode: "return" });
        return [await ctx.tool("work", {}, work), (await once).error.code];"#,
    );
    let process = world.start(&[&["--json"], RUN].concat());
    ["die", "once"].iter().for_each(|gate| world.until_effect(gate));
    world.json(0, &["pause", "r"]);
    world.open_gate("die");
    let paused = world.until_run("r", "its tools are cut off", |run| run["counts"]["pending"] == 2);
    assert!(paused["status"] == "paused" && paused["owner"].is_string(), "{paused}");
    assert_eq!(world.count("body"), 1);
    world.json(0, RESUME);
    assert_eq!(seen(process.finish().exits(0).json()), json!([2, "OUTCOME_UNKNOWN"]));
    assert_eq!(["body", "saved", "once"].map(|effect| world.count(effect)), [2, 1, 1]);
    assert_eq!(world.sql("SELECT epoch::text FROM callboard.runs"), ["1"], "it was never let go");
}

#[test]
fn a_paused_stage_stays_so_while_the_rest_of_its_run_replays() {
    let world = world();
    let held = world.model.hold(|_| Reply::text("done"));
    world.main(
        r#"const work = async ({ attempt }) => (await gate("die"), attempt === 1 && process.exit(1));
        const child = flow("child", async (ctx) => (await ctx.task("talk", { prompt: "x" })).text);
        return (await Promise.all([ctx.workflow(child), ctx.tool("work", {}, work)]))[0].outputs.seen;"#,
    );
    let process = world.start(&[&["--json"], RUN].concat());
    world.model.until_requests(1);
    world.json(0, &["pause", "r", "talk"]);
    world.open_gate("die");
    world.until_completed("r", 1);
    assert!(world.each("r", "status").contains(&"talk paused".into()));
    held.open();
    world.json(0, RESUME);
    assert_eq!(seen(process.finish().exits(0).json()), "done");
    assert_eq!(world.model.requests().len(), 2);
}
