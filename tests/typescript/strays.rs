//! The commands of a run or a tool that is cut off are killed, and no others.

use callboard::{Launch, RunStatus};
use serde_json::json;

use super::*;
use crate::support::{RUNTIME, Reply, is_running, until};

/// `hold(name)` is a script that has an effect once its gate opens, or as soon as its child ends. It notes its
/// process, that child, an orphan, and a child with no environment.
const HELPERS: &str = r#"
    const { exec, execFile, execFileSync, execSync, fork, spawn, spawnSync } = await import("node:child_process");
    const { promisify } = await import("node:util"), { once } = await import("node:events");
    const hold = (name) => `wait="until [ -e gates/${name} ] || [ ! -e effects.log ]; do sleep 0.1; done"; touch effects.log
        orphan=$(sh -c "$wait" >/dev/null 2>&1 & echo $!); env -i /bin/sh -c "$wait" & bare=$!
        sh -c "$wait" & echo "pids ${name} $$ $! $orphan $bare" >>effects.log; wait $!; echo "late ${name}" >>effects.log`;"#;

impl World {
    /// Waits until the script of this name runs, and gives its processes.
    fn pids(&self, name: &str) -> Vec<String> {
        let prefix = format!("pids {name} ");
        let line = crate::support::until_some(&prefix, || {
            self.effects().iter().find_map(|line| line.strip_prefix(&prefix).map(str::to_owned))
        });
        line.split(' ').map(str::to_owned).collect()
    }

    #[track_caller]
    fn until_killed(&self, name: &str) {
        let pids = self.pids(name);
        until(&format!("{name} is killed"), || !pids.iter().any(|pid| is_running(pid)));
        assert_eq!(self.count(&format!("late {name}")), 0);
    }
}

#[test]
fn a_cancel_kills_every_kind_of_command_of_its_row_and_none_of_anothers() {
    let world = world();
    world.write("rows.csv", "who\na\nb\n");
    world.write("forked.cjs", "require('child_process').execSync(process.argv[2]);");
    world.write(
        "node_modules/library/index.js",
        "module.exports = (script) => new Promise((done) => setTimeout(() => require('child_process').exec(script, done)));",
    );
    let body = r#"const script = (kind) => hold(`${kind}-${ctx.inputs.who}`);
        effect(`host ${process.pid}`);
        await ctx.tool("left", {}, () => void spawn("sh", ["-c", script("left")]));
        await ctx.workflow(flow("done", (ctx) => ctx.tool("t", {}, () => void exec(script("child")))));
        const tools = {
            spawn: (text) => once(spawn("sh", ["-c", text], { env: { PATH: process.env.PATH } }), "exit"),
            detached: (text) => once(spawn("sh", ["-c", text], { detached: true }), "exit"),
            exec: (text) => new Promise((done) => exec(text, (error) => { if (error) throw error; done(); })),
            execFile: (text) => promisify(execFile)("sh", ["-c", text]),
            fork: (text) => once(fork("forked.cjs", [text]), "exit"),
            library: async (text) => (await import("library")).default(text),
        };
        const calls = Object.entries(tools).map(([kind, start]) => ctx.tool(kind, {}, async () => void (await start(script(kind)))));
        try { await promisify(exec)(script("body")); } finally { effect(`finally ${ctx.inputs.who}`); }
        await Promise.all(calls);"#;
    world.flow(
        "main",
        &format!("export default flow('main', async (ctx) => {{ {HELPERS} {body} }}, {{ inputs: {{ who: Type.String() }} }});"),
    );
    let kinds = ["left", "child", "spawn", "detached", "exec", "execFile", "fork", "library", "body"];
    let batch = world.start(&["run", "main", "--each", "rows.csv", "--id", "b"]);
    let names = |who: &str| kinds.map(|kind| format!("{kind}-{who}"));
    names("a").iter().for_each(|name| drop(world.pids(name)));
    let others: Vec<_> = names("b").iter().flat_map(|name| world.pids(name)).collect();

    let first = world.sql("SELECT id FROM callboard.runs ORDER BY key LIMIT 1").remove(0);
    world.json(0, &["cancel", &first]);
    names("a").iter().for_each(|name| world.until_killed(name));
    assert!(others.iter().all(|pid| is_running(pid)));
    names("b").iter().for_each(|name| world.open_gate(name));
    batch.finish();
    assert_eq!(world.sql("SELECT status::text FROM callboard.runs ORDER BY key"), ["cancelled", "completed"]);
    assert_eq!((world.count("finally a"), world.count("finally b")), (0, 1));
    assert_eq!(world.effects().iter().filter(|line| line.starts_with("host ")).count(), 2, "no row replayed");
}

#[test]
fn a_time_out_kills_a_command_even_if_it_blocks_node_and_no_other_starts() {
    let world = world();
    world.main(&format!(
        r#"{HELPERS}
        const forms = {{
            exec: promisify(exec),
            execSync,
            execFileSync: (text) => execFileSync("sh", ["-c", text], {{ encoding: "utf8" }}),
            spawnSync: (text) => spawnSync(text, {{ shell: true }}),
            bun: (text) => Bun.spawnSync(["sh", "-c", text]),
        }};
        const codes = [];
        for (const [name, start] of Object.entries(forms)) {{
            let end;
            const ended = new Promise((resolve) => (end = resolve));
            const work = async () => {{
                for (const text of [hold(name), "echo next >>effects.log"]) try {{ await start(text); }} catch {{}}
                end();
            }};
            codes.push((await ctx.tool(name, {{}}, work, {{ timeoutMs: 1500, failureMode: "return" }})).error.code);
            await ended;
        }}
        await ctx.tool("end", {{}}, () => gate("end"));
        return codes;"#
    ));
    let run = world.start(&[&["--json"], RUN].concat());
    world.until_effect("end");
    ["exec", "execSync", "execFileSync", "spawnSync", "bun"].iter().for_each(|name| world.until_killed(name));
    world.open_gate("end");
    assert_eq!(seen(run.finish().exits(0).json()), json!(vec!["TOOL_TIMEOUT"; 5]));
    assert_eq!(world.count("next"), 0);
}

#[test]
fn a_quit_and_lost_ownership_kill_commands_while_the_host_serves_others() {
    let world = world();
    world.main(&format!(
        r#"{HELPERS}
        ctx.tool("write", {{}}, () => gate("write"));
        await ctx.tool("t", {{}}, async () => void (await promisify(exec)(hold(ctx.runId))));"#
    ));
    let client = world.client();
    let [quit, _lost, kept] = ["quit", "lost", "kept"].map(|id| {
        let launch = async { client.launch(Launch::new(&client.workflow("main").await?, ()).id(id)).await };
        let run = RUNTIME.block_on(launch).unwrap();
        world.pids(id);
        run
    });
    RUNTIME.block_on(quit.quit()).unwrap();
    world.until_killed("quit");
    world.sql("UPDATE callboard.runs SET epoch = epoch + 1, owner = NULL WHERE id = 'lost' RETURNING id");
    world.open_gate("write");
    world.until_killed("lost");
    world.open_gate("kept");
    assert_eq!(RUNTIME.block_on(kept.wait()).unwrap().status, RunStatus::Completed);
    RUNTIME.block_on(client.close());
}

#[test]
fn commands_outside_the_hosts_group_end_with_a_foreground_run_but_a_daemon_does_not() {
    let world = world();
    world.main(&format!(
        r#"{HELPERS}
        await ctx.tool("daemon", {{}}, () => {{
            const start = `child_process.spawn("sh", ["-c", process.argv[1]], {{ detached: true, stdio: "ignore" }}).unref()`;
            execFileSync("node", ["-e", start, hold(`daemon-${{ctx.runId}}`)]);
        }});
        const [program, ...args] = ctx.runId === "killed" ? ["sh"] : ["timeout", "999", "sh"];
        const options = {{ detached: ctx.runId === "killed", stdio: "ignore" }};
        await ctx.tool("t", {{}}, () => once(spawn(program, [...args, "-c", hold(ctx.runId)], options), "exit"));"#
    ));
    let [cancelled, killed] = ["cancelled", "killed"].map(|id| {
        let run = world.start(&["run", "main", "--id", id]);
        world.pids(id);
        run
    });
    world.json(0, &["cancel", "cancelled"]);
    cancelled.finish();
    killed.crash();
    for id in ["cancelled", "killed"] {
        world.until_killed(id);
        world.open_gate(&format!("daemon-{id}"));
        world.until_effect(&format!("late daemon-{id}"));
    }
}

#[test]
fn a_paused_stage_loses_the_command_of_its_custom_tool() {
    let world = world();
    world.model.script(|_| Reply::call("work", json!({})));
    world.main(&format!(
        r#"{HELPERS}
        const execute = async () => (execSync(hold("custom")), {{ content: [] }});
        await ctx.task("talk", {{ prompt: "x", customTools: [{{ name: "work", parameters: Type.Object({{}}), execute }}] }});"#
    ));
    let _run = world.start(RUN);
    world.pids("custom");
    world.json(0, &["pause", "r", "talk"]);
    world.until_killed("custom");
}

#[test]
fn a_rust_tool_gets_the_same_from_a_process_group() {
    let world = World::new();
    let workflow = callboard::Workflow::new("rust", |ctx: callboard::Ctx, (): ()| async move {
        let work = |folder: String, _| async move {
            let script = "sleep 999 & echo pids rust $$ $! >>effects.log; wait; echo late rust >>effects.log";
            let mut command = tokio::process::Command::new("sh");
            let (_group, mut child) =
                callboard::call::ProcessGroup::spawn(command.args(["-c", script]).current_dir(folder))?;
            child.wait().await.map(drop)
        };
        ctx.tool("t", ctx.cwd().display().to_string(), work).await
    });
    let client = world.client();
    let _run = RUNTIME.block_on(client.launch(Launch::new(&workflow, ()).id("r"))).unwrap();
    world.pids("rust");
    world.json(0, &["cancel", "r"]);
    world.until_killed("rust");
    RUNTIME.block_on(client.close());
}

#[test]
fn code_that_can_start_no_command_does_not_pay_for_tracking() {
    let hooked = r#"const { executionAsyncId } = await import("node:async_hooks");
        return ctx.tool("t", {}, async () => { await 0; const id = executionAsyncId(); await 0; return id !== executionAsyncId(); });"#;
    assert_eq!(world().completes(hooked), false);
}
