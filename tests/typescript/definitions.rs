//! The SDK, and a workflow's inputs.

use serde_json::json;

use super::*;

#[test]
fn the_sdk_defines_and_collects_workflows() {
    world().completes(
        r#"const sdk = await import("@bastani/workflows");
        const { createRegistry, normalizeWorkflowName, workflowNamesEqual, resolveInputs } = await import("@bastani/atomic/workflows");
        assert.ok(sdk.workflow === workflow && sdk.Type === undefined);
        for (const use of [() => sdk.runWorkflow(), () => sdk.store.runs, () => new sdk.GraphFrontierTracker()]) assert.throws(use, /unsupported/);
        assert.equal((await import("typebox/value")).Value.Check(Type.String(), "x"), true);

        const spec = { description: "", outputs: {}, run() {} };
        const made = workflow({ ...spec, other: 1, autoAttach: true, worktreeFromInputs: { gitWorktreeDir: "dir" } });
        assert.ok(Object.isFrozen(made));
        assert.deepEqual({ ...made }, {
            __piWorkflow: true, name: "main", normalizedName: "main", description: "", autoAttach: true,
            inputs: {}, outputs: {}, inputBindings: { worktree: { gitWorktreeDir: "dir" } }, run: spec.run,
        });
        for (const breach of [{ name: "?!" }, { description: 1 }, { outputs: undefined }, { inputs: Type.Object({}) }, { run: 1 }, { budget: { maxCots: 1 } }, { worktreeFromInputs: {} }]) {
            assert.throws(() => workflow({ ...spec, ...breach }), TypeError);
        }
        assert.ok(normalizeWorkflowName(" My_Flow v1.2") === "my-flow-v12" && workflowNamesEqual("A b", "a_B"));

        const [a, b, newer] = ["A", "b", "a"].map((name) => workflow({ ...spec, name }));
        const one = createRegistry([a]), two = one.register(b), merged = two.merge(createRegistry([newer]));
        assert.deepEqual([one.names(), two.names(), merged.all(), two.remove("B").has("b"), two.get(" a")], [["a"], ["a", "b"], [newer, b], false, a]);

        const schemas = { k: Type.String(), n: Type.Number({ default: 1 }), o: Type.Optional(Type.String()) };
        assert.deepEqual(resolveInputs(schemas, { k: 5, n: undefined }), { k: 5, n: 1 });
        assert.throws(() => resolveInputs(schemas, {}), /required input "k" not provided/);
        await ctx.tool("work", {}, () => 1);"#,
    );
}

#[test]
fn inputs_are_filled_in_and_checked_before_any_run() {
    let world = world();
    world.flow(
        "main",
        r#"export default flow("main", (ctx) => ctx.tool("echo", {}, () => [ctx.inputs, Object.isFrozen(ctx.inputs)]), { inputs: {
            text: Type.String(),
            count: Type.Integer({ default: 2, minimum: 1 }),
            mode: Type.Optional(Type.Union([Type.Literal("fast"), Type.Literal("deep")])),
            style: Type.Object({ tone: Type.String({ default: "dry" }) }, { default: {} }),
            list: Type.Optional(Type.Array(Type.Number())),
            flag: Type.Optional(Type.Boolean()),
            any: Type.Optional(Type.Any()),
        } });"#,
    );
    let inputs = world.json(0, &["inputs", "main"]);
    let kinds = inputs["inputs"].as_array().unwrap().iter().map(|field| text(&field["kind"]));
    assert_eq!(
        kinds.collect::<Vec<_>>(),
        ["text", "integer", "select", "object", "array", "boolean", "unknown"]
    );

    let resolved = json!({"text": "3", "list": [1.5], "count": 2, "style": {"tone": "dry"}});
    assert_eq!(seen(world.json(0, &["run", "Main", "text=3", "list=[1.5]"])), json!([resolved, true]));

    let merged =
        seen(world.json(0, &["run", "main", "count=9", r#"{"text": "a=b", "count": 3.0}"#, "any=x y"]));
    assert_eq!(merged[0], json!({"count": 3, "text": "a=b", "any": "x y", "style": {"tone": "dry"}}));
    assert_has(&world.json(2, &["run", "main", "text=x", "stray"])["error"]["message"], "stray");

    let refused = world.json(2, &["run", "main", "count=0", "mode=slow", "lsit=[]", r#"list=["a"]"#]);
    for problem in [
        "invalid inputs for main",
        r#"required input "text""#,
        "minimum of 1",
        "fast, deep",
        "lsit",
        r#""list" expected array"#,
    ] {
        assert_has(&refused["error"]["message"], problem);
    }
    assert_eq!(world.json(0, &["status"]).as_array().unwrap().len(), 2);
}

#[test]
fn a_definitions_budget_blocks_the_run() {
    let world = world();
    world.flow(
        "main",
        r#"const steps = [1, 2, 3].map((i) => ({ name: "s", prompt: `${i}` }));
        export default flow("main", (ctx) => ctx.chain(steps), { budget: { maxTokens: 20 } });"#,
    );
    assert_eq!(world.json(3, RUN)["error"]["code"], "BUDGET_EXCEEDED");
    assert!(world.model.asked("3").is_empty());
}

#[test]
fn a_schema_takes_what_typebox_itself_does() {
    world().completes(
        r#"const { Value } = await import("typebox/value");
        for (const [schema, good, bad] of [
            [Type.Object({ to: Type.String({ format: "email" }) }), { to: "a@example.com" }, { to: "a" }],
            [Type.String({ pattern: /^ab+$/i }), "aBB", "ac"],
            [Type.Union([Type.String(), Type.Undefined(), Type.BigInt()]), "a", null],
            [Type.Object({ default: Type.Tuple([Type.Number()]) }), { default: [1] }, { default: [1, 2] }],
            [Type.Record(Type.Integer(), Type.Boolean()), { 1: true }, { 1: 1 }],
        ]) {
            assert.deepEqual([Value.Check(schema, good), Value.Check(schema, bad)], [true, false]);
            const child = flow("child", (ctx) => ctx.exit(), { inputs: { value: schema } });
            await ctx.workflow(child, { inputs: { value: good } });
            await assert.rejects(ctx.workflow(child, { inputs: { value: bad } }), /invalid inputs/);
        }"#,
    );
}
