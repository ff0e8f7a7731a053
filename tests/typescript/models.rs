//! Which model answers a file's stages.

use serde_json::json;

use super::*;
use crate::support::Reply;

#[test]
fn each_model_is_tried_once_with_the_same_prompt_and_then_the_default() {
    let world = world();
    world.model.script(|request| match request.model() {
        "scripted" => Reply::text("here"),
        _ => Reply::refusal(404, "no such model"),
    });
    world.completes(
        r#"const fallbackModels = ["openai/a", "openai/a:high", "openai/b:8b"];
        const { model, attemptedModels } = await ctx.task("t", { prompt: "same", model: "openai/a", fallbackModels });
        assert.deepEqual([model, attemptedModels], ["openai/scripted", ["openai/a", "openai/a", "openai/b:8b", "openai/scripted"]]);"#,
    );
    let requests = world.model.requests();
    let count = |prompt: &str| requests.iter().filter(|request| request.texts("user") == [prompt]).count();
    assert_eq!((requests.len(), count("same"), count("Reply with OK.")), (7, 4, 3));

    world.main(r#"await ctx.task("t", { prompt: "x", model: "nowhere/", fallbackModels: ["/neither"] });"#);
    let run = world.cli(&["--json", "run", "main"]).json();
    ["nowhere", "neither"].iter().for_each(|bad| assert_has(&run["error"]["message"], bad));
    assert_eq!(world.model.requests().len(), 7);
}

#[test]
fn a_dry_run_meets_what_typebox_can_ask_for() {
    let world = world().with_env("CALLBOARD_MODEL", "dry-run");
    let seen = world.completes(
        r#"const { Value } = await import("typebox/value");
        const answer = async (schema) => (await ctx.task("t", { prompt: "x", schema })).structured;
        for (const schema of [
            Type.String({ pattern: "^[A-Z]{2,5}-\\d+$", minLength: 7 }),
            Type.TemplateLiteral("v${number}.${'beta' | 'rc'}"),
            Type.Record(Type.String(), Type.Integer({ minimum: 3 }), { minProperties: 2 }),
            Type.String({ pattern: /^[a-f]{4}$/ }),
            ...[
                /^(?=.*[A-Z])(?=.*\d)(?=.*[!@#])(?!.*\s).{12,}$/, /^(?!a|dry)[a-z]+$/, /^(?=.{5,8}$)(?=.*\d)[a-z0-9]+$/,
                /^[a-z]{3}(?<![ab]aa)$/, /(?<=v)\d+(?=px)/, /^(?!\.)(?!.*(\.\.|[)]))[A-Z.]+@x\.org$/,
            ].map((pattern) => Type.String({ pattern })),
            ...["date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid", "json-pointer"].map((format) => Type.String({ format })),
            Type.Tuple([Type.Enum(["a", "b"]), Type.Null()]),
            Type.Intersect([Type.Object({ a: Type.Boolean() }), Type.Object({ b: Type.Number({ maximum: 0 }) })]),
            Type.Cyclic({ Node: Type.Object({ name: Type.String(), below: Type.Array(Type.Ref("Node"), { maxItems: 1 }) }) }, "Node"),
        ]) assert.ok(Value.Check(schema, await answer(schema)), JSON.stringify(schema));
        return [await answer(Type.String({ pattern: "^[A-Z]{3}$", examples: ["EUR"] })), await answer(Type.String({ pattern: "\\S" }))];"#,
    );
    assert_eq!(seen, json!(["EUR", "dry-run-1"]));
}
