//! `ctx.tool`, `ctx.exit`, and how a body ends.

use serde_json::json;

use super::*;

#[test]
fn tools_retry_time_out_and_return_their_failures() {
    world().completes(
        r#"const { execSync } = await import("node:child_process");
        let runs = 0;
        assert.deepEqual([await ctx.tool("t", { a: 1, b: 2 }, () => ++runs), await ctx.tool("t", { b: 2, a: 1 }, () => ++runs)], [1, 2]);

        const calls = [];
        const flaky = ({ attempt, idempotencyKey }) => { if (calls.push(idempotencyKey) < 3) throw new Error("again"); return attempt };
        const retried = await ctx.tool("flaky", {}, flaky, { retriesAllowed: true, intervalMs: 1, failureMode: "return" });
        assert.deepEqual([retried, new Set(calls).size], [{ ok: true, value: 3, attempts: 3, cached: false }, 1]);
        assert.notEqual(await ctx.tool("other", {}, (call) => call.idempotencyKey), calls[0]);

        const failing = (fn, options) => ctx.tool("failing", {}, fn, { failureMode: "return", ...options });
        assert.equal((await failing(() => { throw new Error("x") }, { maxAttempts: 5 })).attempts, 1);
        for (const maxAttempts of [0, 1.5, NaN]) await assert.rejects(failing(() => 1, { retriesAllowed: true, maxAttempts }), RangeError);

        const { error } = await failing(() => {
            try { execSync("echo out; echo token=hunter2 >&2; exit 7", { stdio: "pipe" }) } catch (cause) { throw new Error("outer", { cause }) }
        });
        assert.deepEqual(error, { name: "Error", message: "outer", code: "TOOL_FAILED", exitCode: 7, stdout: "out\n", stderr: "token=[redacted]\n" });
        assert.equal((await failing(() => fs.readFileSync("absent"))).error.code, "ENOENT");
        const long = (await failing(() => { throw new Error("😀".repeat(9000) + "end") })).error.message;
        assert.ok(Buffer.byteLength(long) <= 16384 && long.endsWith("😀end") && long.isWellFormed());

        let aborted;
        const hang = ({ signal }) => (aborted = new Promise((done) => signal.addEventListener("abort", () => done(1))));
        assert.equal((await failing(hang, { timeoutMs: 20 })).error.name, "TimeoutError");
        await aborted;

        await assert.rejects(failing(() => 1, { failureMode: "ignore" }), /must be "throw" or "return"/);
        await assert.rejects(ctx.tool("no function", {}), TypeError);"#,
    );
}

#[test]
fn a_thrown_failure_fails_the_run_even_if_it_is_caught_and_runs_again_on_resume() {
    let world = world();
    world.main(
        r#"const error = await ctx.tool("fragile", {}, () => {
            if (!isOpen("mended")) throw new TypeError("broken");
        }).catch((error) => error);
        effect(`${error instanceof TypeError} ${error?.message}`);"#,
    );
    let error = &world.json(1, RUN)["error"];
    assert_eq!((&error["message"], &error["stageName"]), (&json!("broken"), &json!("fragile")));
    assert_has(&error["help"], "main.ts:2");
    world.open_gate("mended");
    world.json(0, RESUME);
    assert_eq!(world.effects(), ["true broken", "false undefined"]);
}

#[test]
fn a_body_ends_by_what_it_returns_throws_or_exits_with() {
    let world = world();
    world.flow(
        "main",
        r#"const optional = Type.Optional(Type.String());
        const work = (ctx) => ctx.tool("work", {}, () => 1);
        const broken = (ctx) => ctx.tool("broken", {}, () => { throw new Error("tool") }).catch(() => {});
        const returning = (outputs) => async (ctx) => (await work(ctx), outputs);
        const bodies = {
            dropsUndefined: returning({ n: 1, summary: undefined }),
            undeclared: returning({ n: 1, result: "x" }),
            missing: returning(undefined),
            mistyped: returning({ n: "1" }),
            notJson: returning({ n: Infinity }),
            reportsFailed: returning({ n: 1, status: "failed", summary: "gave up" }),
            reportsBlocked: returning({ n: 1, status: "blocked" }),
            needsHuman: returning({ n: 1, status: "needs_human" }),
            noWork: () => ({ n: 1 }),
            throwsOwn: async (ctx) => { await broken(ctx); throw new Error("own") },
            looksCancelled: async (ctx) => {
                const abort = () => { effect("abort"); throw new DOMException("stop", "AbortError") };
                await ctx.tool("abort", {}, abort, { failureMode: "return", retriesAllowed: true, intervalMs: 1 });
            },
            exitsFirst: async (ctx) => {
                await broken(ctx);
                const outputs = { summary: "kept" };
                assert.throws(() => ctx.exit({ status: "skipped", reason: "first", outputs }));
                outputs.summary = "changed";
                assert.throws(() => ctx.exit({ status: "blocked" }));
                await assert.rejects(ctx.tool("late", {}, () => effect("late")), /exited/);
            },
            exitsBare: (ctx) => ctx.exit(),
            exitsResumable: (ctx) => ctx.exit({ status: "failed", reason: "later", resumable: true }),
            exitsBadly: (ctx) => { try { ctx.exit({ status: "done" }) } catch { return { n: 1 } } },
            exitsUndeclared: (ctx) => ctx.exit({ outputs: { other: 1 } }),
        };
        export default workflow({
            description: "", inputs: { body: Type.String() }, outputs: { n: Type.Unsafe({ type: "number" }), status: optional, summary: optional },
            run: (ctx) => bodies[ctx.inputs.body](ctx),
        });"#,
    );
    for (body, code, status, part) in [
        ("dropsUndefined", 0, "completed", r#""outputs":{"n":1}"#),
        ("undeclared", 1, "failed", r#"returned undeclared output \"result\""#),
        ("missing", 1, "failed", r#"missing output \"n\""#),
        ("mistyped", 1, "failed", r#"output \"n\" expected number, got string"#),
        ("notJson", 1, "failed", "/n is Infinity"),
        ("reportsFailed", 1, "failed", r#""message":"gave up""#),
        ("reportsBlocked", 1, "blocked", r#""resumable":false"#),
        ("needsHuman", 3, "blocked", r#""resumable":true"#),
        ("noWork", 1, "failed", "ctx.task"),
        ("throwsOwn", 1, "failed", r#""message":"own""#),
        ("looksCancelled", 1, "failed", "TOOL_ABORTED"),
        ("exitsFirst", 0, "skipped", r#""outputs":{"summary":"kept"}"#),
        ("exitsBare", 0, "completed", r#""resumable":false"#),
        ("exitsResumable", 1, "failed", r#""resumable":true"#),
        ("exitsBadly", 1, "failed", "INVALID_EXIT"),
        ("exitsUndeclared", 1, "failed", "undeclared output"),
    ] {
        let run = world.json(code, &["run", "main", &format!("body={body}")]);
        assert_eq!(run["status"], status, "{body}");
        assert_has(&run, part);
    }
    assert_eq!(world.effects(), ["abort"]);
}

#[test]
fn unawaited_tools_drain_with_what_they_chain_and_then_admission_closes() {
    let world = world();
    world.flow(
        "main",
        r#"let leaked;
        const child = flow("child", (ctx) => {
            leaked = ctx;
            ctx.tool("a", {}, () => effect("a")).then(() => ctx.tool("b", {}, () => effect("b")));
        });
        const failing = flow("failing", (ctx) => {
            ctx.tool("endless", {}, () => new Promise(() => {}));
            ctx.tool("broken", {}, () => { throw new Error("broken") });
        });
        export default flow("main", async (ctx) => {
            await ctx.workflow(child);
            effect("ended");
            leaked.tool("ignored", {}, () => effect("late"));
            await assert.rejects(leaked.tool("late", {}, () => effect("late")), /admission is closed/);
            await assert.rejects(ctx.workflow(failing), /broken/);
        });"#,
    );
    world.json(0, RUN);
    assert_eq!(world.effects(), ["a", "b", "ended"]);
}

#[test]
fn a_cut_off_tool_keeps_its_key_and_one_that_runs_once_waits_for_permission() {
    let world = world();
    world.main(
        r#"await Promise.all([
            ctx.tool("again", {}, (call) => (effect(`${call.idempotencyKey} ${call.attempt}`), gate("again"))),
            ctx.tool("once", {}, async () => gate("once"), { once: true }),
        ]);"#,
    );
    let first = world.start(RUN);
    ["again", "once"].iter().for_each(|gate| world.until_effect(gate));
    first.crash();
    ["again", "once"].iter().for_each(|gate| world.open_gate(gate));
    assert_eq!(world.json(1, RESUME)["error"]["code"], "OUTCOME_UNKNOWN");
    assert_eq!(world.count("once"), 1);
    world.json(0, &["resume", "r", "--retry-unknown"]);
    assert_eq!(world.count("once"), 2);
    let attempts: Vec<_> =
        world.effects().iter().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())).collect();
    assert!(attempts.len() > 1 && attempts.iter().all(|key| *key == attempts[0]), "{attempts:?}");
}

#[test]
fn a_tool_whose_result_is_not_json_has_had_its_effect_and_is_not_retried() {
    let world = world();
    let seen = world.completes(
        r#"const options = { retriesAllowed: true, intervalMs: 1, failureMode: "return" };
        const outcome = await ctx.tool("pay", {}, () => (effect("paid"), new Date()), options);
        return [outcome.ok, outcome.attempts];"#,
    );
    assert_eq!((seen.to_string(), world.count("paid")), ("[false,1]".to_owned(), 1));
}

#[test]
fn all_settled_gives_each_call_its_own_end() {
    let world = world();
    world.model.script(|request| match request.prompt().as_str() {
        "bad" => crate::support::Reply::refusal(400, "no"),
        _ => crate::support::Reply::text("yes"),
    });
    let seen = world.completes(
        r#"const calls = [ctx.task("a", { prompt: "bad" }), ctx.task("b", { prompt: "good" }), ctx.tool("c", {}, () => 3)];
        return (await Promise.allSettled(calls)).map(({ value, reason }) => reason?.code ?? value.text ?? value);"#,
    );
    assert_eq!(seen.to_string(), r#"["MODEL_REJECTED","yes",3]"#);
}

#[test]
fn of_two_caught_failures_the_one_that_was_called_first_fails_the_run() {
    let world = world();
    world.main(
        r#"let second;
        const first = ctx.tool("first", {}, async () => { await second; throw new Error("late") }).catch(() => {});
        second = ctx.tool("second", {}, () => { throw new Error("early") }).catch(() => {});
        await first;"#,
    );
    assert_eq!(world.json(1, RUN)["error"]["stageName"], "first");
}

#[test]
fn the_view_of_runs_follows_steps_in_sequence() {
    let world = world();
    world.main(
        r#"await ctx.task("ask", { prompt: "Go" });
        await ctx.tool("one", {}, () => 1);
        await ctx.tool("two", {}, () => 2);
        await ctx.tool("bad", {}, () => assert.fail(), { failureMode: "return" });
        return ctx.tool("last", {}, () => gate("end"));"#,
    );
    let run = world.start(RUN);
    world.until_effect("end");
    let figures =
        "SELECT concat_ws(' ', status, nodes, completed_nodes, failed_nodes, input_tokens, output_tokens)
        FROM callboard.run_overview";
    assert_eq!(world.sql(figures), ["running 5 3 1 10 5"]);
    world.open_gate("end");
    run.finish().exits(0);
    assert_eq!(world.sql(figures), ["completed 5 4 1 10 5"]);
}

#[test]
fn runs_are_listed_alike_whether_their_journals_are_small_large_or_long() {
    let world = world();
    for (id, steps, bytes) in [("small", 1, 1), ("large", 1, 100_000), ("long", 20, 1)] {
        world.main(&format!(
            "for (let i = 0; i < {steps}; i++) await ctx.tool('t', {{}}, () => 'x'.repeat({bytes}));"
        ));
        world.json(0, &["run", "main", "--id", id]);
    }
    assert_eq!(world.json(0, &["status"]), json!(["long", "large", "small"].map(|id| world.status(id))));
}
