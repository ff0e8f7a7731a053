//! Tasks, chains, parallel steps, stage handles and their options.

use serde_json::json;

use super::*;
use crate::support::{Gate, Reply};

/// A model that answers with its prompt, and refuses one that starts with `refuse`.
fn echoing() -> World {
    let world = world();
    world.model.script(|request| match request.last() {
        prompt if prompt.starts_with("refuse") || request.model() == "down" => Reply::refusal(400, &prompt),
        prompt => Reply::text(prompt),
    });
    world
}

#[test]
fn prompts_are_composed_and_answers_shaped() {
    echoing().completes(
        r#"const { keepContext } = await import("callboard");
        const ask = async (options) => (await ctx.task("t", options)).text;
        const texts = async (results) => (await results).map((result) => result.text);
        assert.deepEqual([await ask({ task: "T {task}" }), await ask({ prompt: "P", task: "T" })], ["T {task}", "P"]);
        await assert.rejects(ask({}), /has no prompt/);
        await assert.rejects(ask({ prompt: "x", tools: "read" }), { name: "TypeError", message: /option tools/ });
        assert.equal(await ask({ prompt: "x", reads: ["a.md", "/b"] }), `[Read from: ${ctx.cwd}/a.md, /b]\n\nx`);
        assert.equal(await ask({ prompt: "{previous}", previous: [" "] }), "{previous}");
        assert.equal(await ask({ prompt: "<{previous}>", previous: ["a", { text: "$& $$" }] }), "<$& $$>");
        assert.equal(await ask({ prompt: "x", previous: "a" }), "x\n\n---\nContext:\na");
        assert.equal(await ask({ prompt: "x", previous: [{ name: "n", text: "a" }, "b"] }), "x\n\n---\nContext:\n--- n ---\na\n\n--- context-2 ---\nb");
        assert.equal(await ask({ prompt: keepContext("k") }), "<keepContext>\nk\n</keepContext>");

        assert.equal(await ask({ prompt: "a\nb", maxOutput: { lines: 1 } }), "a\n\n[workflow output truncated; limits: 204800 bytes, 1 lines]");
        const reference = `Output saved to: ${ctx.cwd}/out/a.md (3 B, 1 line). Read this file if needed.`;
        assert.equal(await ask({ prompt: "abc", output: "out/a.md" }), `abc\n\n${reference}`);
        assert.equal(await ask({ prompt: "xyz", output: "out/a.md", outputMode: "file-only" }), reference);
        assert.equal(fs.readFileSync("out/a.md", "utf8"), "xyz");
        await assert.rejects(ask({ prompt: "x", outputMode: "file-only" }), /no output/);

        const steps = [{ name: "a", reads: false }, { name: "b", prompt: "{previous}+{task}", reads: false }, { name: "c" }];
        assert.deepEqual(await texts(ctx.chain(steps, { task: "T", prompt: "unused", reads: ["r"], chainDir: "dir" })), ["T", "T+T", `[Read from: ${ctx.cwd}/dir/r]\n\nT+T`]);
        await assert.rejects(ctx.chain([{ name: "a", prompt: "refuse" }, { name: "never", prompt: "never" }]), /refuse/);
        assert.deepEqual(await ctx.parallel([]), []);
        assert.deepEqual(await texts(ctx.parallel([{ name: "a" }, { name: "a", task: "first" }, { name: "b", prompt: "{task}!" }])), ["first", "first", "{task}!"]);
        assert.match((await ctx.reduce("merge", { prompt: "Merge", sources: ["one", { name: "n", text: "two" }] })).text, /one.*two.*Merge/s);

        const result = await ctx.task("t", { prompt: "x" });
        assert.deepEqual(Object.keys(result), ["name", "stageName", "text", "sessionId", "sessionFile", "model"]);
        assert.deepEqual([ctx.runId, ctx.models.currentModel, ctx.models.preferredProvider], ["r", "openai/scripted", "openai"]);
        assert.ok(ctx.models.listModels().every((model) => model.fullId.endsWith(model.id)));

        const { withSteeringPropagationContext } = await import("@bastani/workflows/builtin/steering-context");
        const wrapped = Object.create(ctx);
        const { task } = ctx;
        wrapped.task = (name, options) => task(name, { ...options, prompt: `${options.prompt}!` });
        const steered = withSteeringPropagationContext(withSteeringPropagationContext(wrapped));
        for (const { text } of [await steered.task("t", { prompt: "x" }), ...(await steered.parallel([{ name: "p", prompt: "x!" }]))]) {
            assert.ok(text.startsWith("x!") && text.split("<steering_propagation>").length === 2, text);
        }"#,
    );
}

#[test]
fn parallel_steps_fail_fast_drain_or_settle() {
    let world = echoing();
    world.completes(
        r#"const steps = (...prompts) => prompts.map((prompt) => ({ name: prompt, prompt }));
        await assert.rejects(ctx.parallel(steps("refuse", "unstarted"), { concurrency: 1.9 }), /refuse/);
        const all = await caught(() => ctx.parallel(steps("refuse 1", "fine", "refuse 2"), { failFast: false }));
        assert.ok(all instanceof AggregateError && all.errors.length === 2 && all.message.startsWith("2 parallel steps failed"));
        const [bad, good] = await ctx.parallelSettled(steps("refuse 3", "good"));
        assert.deepEqual([bad.ok, /refuse 3/.test(bad.error.message), good.ok, good.value.text], [false, true, true, "good"]);"#,
    );
    assert_eq!(
        world.each("r", "status")[..4],
        ["refuse failed", "unstarted skipped", "refuse 1 failed", "fine completed"]
    );
    assert!(world.model.asked("unstarted").is_empty());
}

#[test]
fn stages_wait_for_the_runs_slots_unless_parallel_asks_for_more() {
    let world = world();
    world.write(
        ".atomic/extensions/workflow/config.json",
        r#"{"defaultConcurrency": 2.0, "statusFile": false, "other": 1}"#,
    );
    world.flow(
        "main",
        r#"export default flow("main", (ctx) => {
            const steps = [1, 2, 3, 4, 5, 6].map((i) => ({ name: "s", prompt: `${i}` }));
            return ctx.inputs.wide ? ctx.parallel(steps, { concurrency: 5 }) : Promise.all(steps.map(({ name, prompt }) => ctx.task(name, { prompt })));
        }, { inputs: { max_concurrency: Type.Optional(Type.Integer()), wide: Type.Optional(Type.Boolean()) } });"#,
    );
    for (id, input, at_once) in [("a", "wide=false", 2), ("b", "max_concurrency=3", 3), ("c", "wide=true", 5)]
    {
        let held = world.model.hold(|_| Reply::text("done"));
        let run = world.start(&["run", "main", "--id", id, input]);
        world.until_run(id, "all are asked for", |run| {
            run["counts"]["running"] == at_once && run["counts"]["pending"] == 6 - at_once
        });
        held.open();
        run.finish().exits(0);
    }
}

#[test]
fn edges_follow_what_the_body_had_seen() {
    let world = world();
    world.completes(
        r#"const tool = (name) => ctx.tool(name, {}, () => 1);
        const early = ctx.stage("early");
        await tool("a");
        await Promise.all([tool("b"), ctx.task("c", { prompt: "c" })]);
        await ctx.parallel([{ name: "d" }, { name: "e" }], { task: "x", concurrency: 1 });
        await early.prompt("x");
        await early.prompt("a further turn");
        for (const name of ["f", "g"]) await tool(name);"#,
    );
    let mut edges = world.edges();
    edges.sort();
    assert_eq!(edges, ["a<", "b<a", "c<a", "d<b,c", "e<b,c", "early<d,e", "f<early", "g<f"]);
}

#[test]
fn a_stage_handle_holds_a_conversation() {
    let (world, never) = (world(), Gate::default());
    world.model.script(move |request| match request.last().as_str() {
        "hang" => Reply::text("never whole").held_by(&never),
        _ => Reply::text(format!("{}: {}", request.model(), request.texts("user").join("|"))),
    });
    world.completes(
        r#"const stage = ctx.stage("talk"), events = [];
        assert.deepEqual([stage.name, stage.sessionFile, stage.model, stage.messages, stage.isStreaming], ["talk", undefined, undefined, [], false]);
        assert.throws(() => stage.sessionId, /no session/);
        const unsubscribe = stage.subscribe((event) => events.push(event.type));
        const first = stage.prompt("one");
        assert.equal(stage.isStreaming, true);
        await stage.sendUserMessage("queued");
        const answer = await first;
        assert.match(answer, /^scripted: one\|queued/);
        unsubscribe();
        await stage.sendUserMessage([{ type: "text", text: "idle" }]);
        assert.deepEqual(events.filter((type) => type.startsWith("agent")), ["agent_start", "agent_end"]);
        assert.deepEqual(stage.messages.at(-1).content, [{ type: "text", text: `${answer}|idle` }]);
        assert.match(await stage.complete("c", { model: "openai/other", maxTokens: 9 }), /^other: one/);
        await stage.setModel({ provider: "openai", id: "third" });
        stage.setThinkingLevel("low");
        assert.deepEqual([stage.cycleThinkingLevel(), stage.thinkingLevel, stage.model.id], ["medium", "medium", "third"]);
        assert.ok(stage.sessionId && fs.existsSync(stage.sessionFile));
        for (const member of ["navigateTree", "cycleModel"]) assert.throws(() => stage[member](), /unsupported/);

        const forked = { prompt: "forked", forkFromSessionFile: stage.sessionFile };
        assert.equal((await ctx.task("fresh", forked)).text, "scripted: forked");
        assert.match((await ctx.parallel([{ name: "fork", ...forked }], { context: "fork" }))[0].text, /one\|queued.*forked$/);

        await stage.compact();
        await stage.prompt("after");

        const hung = ctx.stage("hung"), streaming = new Promise((done) => hung.subscribe((event) => event.type === "text" && done()));
        const turn = caught(() => hung.prompt("hang"));
        await streaming;
        await hung.abort();
        await turn;"#,
    );
    assert_eq!(
        world.each("r", "status"),
        ["talk completed", "fresh completed", "fork completed", "hung cancelled"]
    );
    let after = world.model.requests().into_iter().find(|request| request.last().ends_with("after")).unwrap();
    assert!(after.turn() < 5, "it was not compacted: {after:?}");
}

#[test]
fn models_fall_back_and_unknown_options_are_warned_of_once() {
    let world = echoing();
    world.main(
        r#"const circle = {}; circle.self = circle;
        const options = { prompt: "x", model: { provider: "openai", id: "down" }, fallbackModels: ["openai/up:high"], sessionManager: circle, group: true };
        await ctx.task("a", options);
        const { model, attemptedModels, modelAttempts } = await ctx.task("b", options);
        assert.deepEqual([model, attemptedModels], ["openai/up", ["openai/down", "openai/up"]]);
        assert.deepEqual([modelAttempts[0].success, modelAttempts[1]], [false, { model: "openai/up", success: true, reasoningLevel: "high" }]);
        for (const ask of [() => ctx.ui.input("?"), () => ctx.ui.confirm("?"), () => ctx.ui.select("?", ["a"]), () => ctx.ui.editor(), () => ctx.ui.custom(() => {})]) {
            await assert.rejects(ask, /ctx\.ui\.\w+ is unavailable in headless \(non-interactive\) mode/);
        }
        await assert.rejects(ctx.ui.select("?", []), /at least one/);
        await assert.rejects(ctx.ui.custom(() => {}, { overlay: true }), /overlay/);"#,
    );
    let run = world.json(0, RUN);
    let unknown =
        run["warnings"].as_array().unwrap().iter().filter(|warning| warning["code"] == "UNKNOWN_OPTION");
    let unknown: Vec<_> = unknown.map(|warning| text(&warning["message"])).collect();
    assert_eq!(unknown, [r#"the option "sessionManager" is not known, and is ignored"#]);
}

#[test]
fn a_schema_gives_a_checked_value() {
    let world = world();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        ("corrected", 0) => Reply::structured(json!({"pair": [1, "a"]})),
        ("never", _) => Reply::text("prose"),
        _ => Reply::structured(json!({"pair": ["a", 1]})),
    });
    world.completes(
        r#"const schema = Type.Object({ pair: Type.Tuple([Type.String(), Type.Number()]) }), value = { pair: ["a", 1] };
        const result = await ctx.task("a", { prompt: "corrected", schema, noTools: "all", output: "a.json", outputMode: "file-only" });
        assert.deepEqual([result.structured, result.text, fs.readFileSync("a.json", "utf8")], [value, JSON.stringify(value, null, 2), result.text]);
        const stage = ctx.stage("b", { schema: { type: "object" } });
        assert.deepEqual(await stage.prompt("plain"), value);
        await assert.rejects(stage.prompt("again"), /one prompt/);
        await assert.rejects(ctx.task("c", { prompt: "never", schema }));"#,
    );
    assert_eq!(world.model.asked("corrected")[0].tools(), ["structured_output"]);
    assert_eq!(world.model.asked("never").len(), 4);
}

#[test]
fn custom_tools_run_in_the_host_under_the_stages_tool_options() {
    let world = world();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        ("use", 0) => {
            Reply::call("add", json!({"n": "2"})).and_call("add", json!({})).and_call("add", json!({"n": -1}))
        }
        ("use", _) => Reply::call("add", json!({"n": 0})),
        _ => Reply::text(request.tools().join(" ")),
    });
    world.completes(
        r#"const add = {
            name: "add", label: "Add", description: "Adds one", parameters: Type.Object({ n: Type.Number() }),
            prepareArguments: (args) => ("n" in args ? { n: Number(args.n) } : args),
            async execute(id, { n }, signal, onUpdate, { cwd }) {
                assert.ok(id && !signal.aborted && cwd === ctx.cwd);
                if (n < 0) throw new Error("negative");
                return { content: [{ type: "text", text: `${n + 1}` }], details: new Date(), terminate: n === 0 };
            },
        };
        const ask = async (prompt, options) => (await ctx.task("t", { prompt, customTools: [add], ...options })).text;
        assert.equal(await ask("use"), "1");
        assert.equal(await ask("list", { noTools: "builtin" }), "add");
        assert.equal(await ask("list", { noTools: "all", tools: ["read", "add", "bash"], excludedTools: ["bash", "add"] }), "read");"#,
    );
    let results = world.model.asked("use")[1].texts("tool");
    assert!(
        results[0] == "3" && results[1].contains("not valid") && results[2].contains("negative"),
        "{results:?}"
    );
}

#[test]
fn fallback_levels_session_folders_and_mcp_lists_reach_the_stage() {
    let world = world();
    world.model.script(|request| match request.model() {
        "first" => crate::support::Reply::refusal(404, "no such model"),
        _ => crate::support::Reply::text("here"),
    });
    world.completes(
        r#"const result = await ctx.task("t", {
            prompt: "x", model: "openai/first", thinkingLevel: "low", sessionDir: "talks", mcp: { deny: ["typo"] },
            fallbackModels: ["openai/second"], fallbackThinkingLevels: ["high"],
        });
        assert.deepEqual(result.modelAttempts.map((attempt) => attempt.reasoningLevel), ["low", "high"]);
        assert.ok(result.sessionFile.startsWith(`${ctx.cwd}/talks/`) && fs.existsSync(result.sessionFile));
        assert.match(result.warnings.join(), /no MCP server "typo"/);
        return 1;"#,
    );
}

#[test]
fn aborting_a_compaction_stops_only_that() {
    let (world, never) = (world(), Gate::default());
    world.model.script(move |request| match request.last().as_str() {
        "one" | "two" | "three" => Reply::text("hay ".repeat(10_000)),
        _ => Reply::text("A summary").held_by(&never),
    });
    world.completes(
        r#"const stage = ctx.stage("s"), first = stage.prompt("one");
        stage.abortCompaction();
        await first;
        await stage.prompt("two");
        const compaction = caught(() => stage.compact());
        stage.abortCompaction();
        assert.equal((await compaction).code, "CANCELLED");
        await stage.prompt("three");"#,
    );
    assert_eq!(world.model.requests().pop().unwrap().texts("user"), ["one", "two", "three"]);
}

#[test]
fn parallel_custom_tools_overlap_and_none_is_repeated_after_a_crash() {
    let world = world();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("work", json!({"at": "a"})).and_call("work", json!({"at": "b"})),
        _ => Reply::text("done"),
    });
    world.main(
        r#"// Either call may start first, so b lets a note its effect before its own.
        let begin;
        const begun = new Promise((resolve) => (begin = resolve));
        const reach = (at) => (at === "a" ? (begin(), gate(at)) : begun.then(() => gate(at)));
        const work = {
            name: "work", description: "", parameters: Type.Object({ at: Type.String() }), executionMode: "parallel",
            execute: async (_, { at }) => ({ content: [{ type: "text", text: await reach(at) }] }),
        };
        await ctx.task("t", { prompt: "x", customTools: [work] });"#,
    );
    let first = world.start(RUN);
    ["a", "b"].into_iter().for_each(|call| world.until_effect(call));
    first.crash();
    world.json(0, RESUME);
    let results = world.model.requests().pop().unwrap().texts("tool");
    assert!(results.len() == 2 && results.iter().all(|result| result.contains("unknown")), "{results:?}");
    assert_eq!(world.effects(), ["a", "b"]);
}
