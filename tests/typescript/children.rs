//! Workflows inside workflows.

use serde_json::json;

use super::*;

#[test]
fn children_give_results_and_show_in_their_parents_graph() {
    let world = world();
    world.flow(
        "main",
        r#"const double = flow("Double_It", async (ctx) => {
            await ctx.tool(`in ${ctx.inputs.n}`, {}, () => 1);
            return ctx.tool(`out ${ctx.inputs.n}`, {}, () => ctx.inputs.n * 2);
        }, { inputs: { n: Type.Number({ default: 1 }) } });
        export default flow("main", async (ctx) => {
            await ctx.tool("before", {}, () => 1);
            const [a, b] = await Promise.all([ctx.workflow(double), ctx.workflow(double, { inputs: { n: 2 } })]);
            assert.deepEqual(a, { workflow: "double-it", runId: a.runId, status: "completed", exited: false, outputs: { seen: 2 } });
            assert.ok(b.outputs.seen === 4 && a.runId !== b.runId);
            await ctx.tool("after", {}, () => 1);

            await assert.rejects(ctx.workflow("double-it"), TypeError);
            await assert.rejects(ctx.workflow({ ...double }), TypeError);
            for (const n of ["2", NaN]) await assert.rejects(ctx.workflow(double, { inputs: { n } }), /invalid inputs for double-it/);
            const left = await ctx.workflow(flow("leaves", (ctx) => ctx.exit({ status: "skipped", reason: "why" })));
            assert.deepEqual([left.status, left.exited, left.exitReason, left.outputs], ["skipped", true, "why", {}]);
            const fails = flow("fails", () => { throw new Error("inside") });
            await assert.rejects(ctx.workflow(fails, { stageName: "named" }), /failed with status.*inside/);
        });"#,
    );
    world.json(0, RUN);
    let mut edges = world.edges();
    edges.sort();
    let expected = ["after<out 1,out 2", "before<", "in 1<before", "in 2<before", "named<workflow:leaves"];
    assert_eq!(edges, [&expected[..], &["out 1<in 1", "out 2<in 2", "workflow:leaves<after"]].concat());
    assert_eq!(world.json(0, &["status"]).as_array().unwrap().len(), 1);
}

#[test]
fn depth_is_limited_by_the_projects_config_over_the_users() {
    let world = world();
    world.flow(
        "main",
        r#"const main = flow("main", (ctx) => (effect("level"), ctx.workflow(main))); export default main;"#,
    );
    let mut levels = 0;
    for (config, depth) in [(None, 4), (Some("../user/.atomic/agent"), 3), (Some(".atomic"), 2)] {
        config.map(|dir| {
            world.write(
                &format!("{dir}/extensions/workflow/config.json"),
                json!({"maxDepth": depth}).to_string(),
            )
        });
        assert_has(
            &world.json(1, &["run", "main"])["error"]["message"],
            &format!("maxDepth exceeded (max {depth})"),
        );
        levels += depth;
        assert_eq!(world.count("level"), levels);
    }
    world.write("callboard.toml", "[limits]\nmax_depth = 4");
    assert_has(&world.json(1, &["run", "main"])["error"]["message"], "maxDepth exceeded (max 4)");
}

#[test]
fn a_finished_child_replays_without_its_code_and_an_exit_stops_an_open_one() {
    let world = world();
    world.flow(
        "main",
        r#"const child = flow("child", async (ctx) => {
            effect(`body ${ctx.inputs.name}`);
            await ctx.tool("first", {}, () => effect(`tool ${ctx.inputs.name}`));
            return ctx.tool("gate", {}, () => gate(ctx.inputs.name));
        }, { inputs: { name: Type.String() } });
        export default flow("main", async (ctx) => {
            const run = async (name) => (await ctx.workflow(child, { inputs: { name } })).outputs.seen;
            const seen = [await run("done"), await run("cut")];
            run("endless");
            ctx.stage("open");
            await ctx.tool("gate", {}, () => gate("exit"));
            ctx.exit({ reason: "enough", outputs: { seen } });
        });"#,
    );
    world.open_gate("done");
    let first = world.start(RUN);
    world.until_effect("cut");
    first.crash();
    world.open_gate("cut");
    let second = world.start(&["--json", "resume", "r"]);
    world.until_effect("endless");
    world.open_gate("exit");
    assert_eq!(seen(second.finish().exits(0).json()), json!(["done", "cut"]));
    assert_eq!(["body done", "body cut", "tool cut"].map(|effect| world.count(effect)), [1, 2, 1]);
    let statuses = world.each("r", "status");
    assert!(
        ["workflow:child skipped", "open skipped"].iter().all(|node| statuses.contains(&(*node).into())),
        "{statuses:?}"
    );
}

#[test]
fn a_file_nests_a_built_in() {
    let world = world();
    world.flow(
        "main",
        r#"import * as builtins from "@bastani/workflows/builtin";
        import fanOut from "@bastani/atomic/workflows/builtin/fan-out-and-synthesize";
        import { resolveInputs } from "callboard";
        export default flow("main", async (ctx) => {
            assert.equal(builtins.fanOutAndSynthesize, fanOut);
            assert.throws(() => resolveInputs(fanOut.inputs, {}), /required input "prompt"/);
            const { workflow, outputs } = await ctx.workflow(fanOut, { inputs: { prompt: "Look" } });
            return [workflow, typeof outputs.result, Object.keys(builtins)];
        });"#,
    );
    let seen = seen(world.json(0, &["run", "main", "--model", "dry-run"]));
    assert_eq!((&seen[0], &seen[1]), (&json!("fan-out-and-synthesize"), &json!("string")));
    assert_eq!(seen[2].as_array().unwrap().len(), callboard::builtin::all().len());
}

#[test]
fn a_rust_parent_runs_a_file_as_its_child_even_if_that_loses_its_host() {
    let world = world().using_example("fixture");
    assert_eq!(world.json(1, &["run", "file-parent"])["error"]["code"], "WORKFLOW_NOT_FOUND");
    world.main(r#"return ctx.tool("where", {}, ({ attempt }) => (effect("ran"), attempt === 1 ? process.exit(1) : ctx.cwd));"#);
    assert_eq!(world.json(0, &["run", "file-parent"])["outputs"]["found"]["seen"], json!(world.project));
    assert_eq!(world.count("ran"), 2);
}

#[test]
fn a_file_runs_a_rust_workflow_as_its_child() {
    let world = world().using_example("fixture");
    world.main(
        r#"const { study } = await import("callboard/builtin");
        return (await ctx.workflow(study, { inputs: { name: "cats" } })).outputs.found;"#,
    );
    assert_eq!(world.json(0, &["run", "file-parent"])["outputs"]["found"]["seen"], "re: sum cats");
}
