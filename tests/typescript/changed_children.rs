//! Edits that reach into child runs.

use serde_json::json;

use super::changes::{REDO, blocks, charge, edited, prompts};
use super::*;

#[test]
fn a_child_with_other_inputs_does_not_repeat_its_once_tool() {
    let world = world();
    let body = |n| {
        format!(
            r#"await ctx.workflow(flow("pay", async (ctx) => {{ {} }}, {{ inputs: {{ n: Type.Number() }} }}), {{ inputs: {{ n: {n} }} }});"#,
            charge("{}")
        )
    };
    edited(&world, &body(1), &body(2));
    assert_has(&blocks(&world, RESUME)["message"], r#"from `{"n":1}` to `{"n":2}`"#);
}

#[test]
fn a_finished_child_whose_stage_is_edited_is_entered_again() {
    let world = world();
    let body = |word| {
        format!(
            r#"const child = flow("child", async (ctx) => [(await ctx.task("kept", {{ prompt: "kept" }})).text, (await ctx.task("edited", {{ prompt: "{word}" }})).text]);
        return (await ctx.workflow(child)).outputs.seen;"#
        )
    };
    edited(&world, &body("old"), &body("new"));
    assert_eq!(seen(world.json(0, RESUME)), json!(["re: kept", "re: new"]));
    assert_eq!(prompts(&world), ["kept", "old", "new"]);
}

#[test]
fn an_edit_inside_an_ended_child_outlasts_a_rehearsal_that_fails() {
    let world = world();
    let body = |word, check| {
        format!(
            r#"{check} const child = flow("child", async (ctx) => (await ctx.task("edited", {{ prompt: "{word}" }})).text);
            return (await ctx.workflow(child)).outputs.seen;"#
        )
    };
    let fails_once =
        r#"if (!fs.existsSync("tried")) { fs.writeFileSync("tried", ""); throw new Error("not yet"); }"#;
    edited(&world, &body("old", ""), &body("new", fails_once));
    assert_eq!(seen(world.json(0, RESUME)), "re: new");
}

#[test]
fn an_edit_of_a_prompt_file_reaches_an_ended_child() {
    let world = world();
    world.write("prompt.txt", "old");
    world.main(
        r#"const child = flow("child", async (ctx) => (await ctx.task("ask", { prompt: fs.readFileSync("prompt.txt", "utf8") })).text);
        const { outputs } = await ctx.workflow(child);
        await ctx.tool("end", {}, () => assert(isOpen("end")));
        return outputs.seen;"#,
    );
    world.json(1, RUN);
    world.write("prompt.txt", "new");
    world.open_gate("end");
    assert_eq!(seen(world.json(0, RESUME)), "re: new");
}

#[test]
fn any_edit_inside_an_ended_child_takes_effect() {
    let asked = r#"const { text } = await ctx.task("draft", { prompt: "draft" });"#;
    let refused = r#"throw new Error("no");"#;
    for (before, after, expected) in [
        ("return text;", r#"return (await ctx.task("redact", { prompt: "redact" })).text;"#, "re: redact"),
        ("return text;", "return text.toUpperCase();", "RE: DRAFT"),
        (refused, "return text;", "re: draft"),
    ] {
        let world = world();
        let body = |end| {
            format!(
                r#"const child = flow("child", async (ctx) => {{ {asked} {end} }});
                return ctx.workflow(child).then(({{ outputs }}) => outputs.seen, () => "fallback");"#
            )
        };
        edited(&world, &body(before), &body(after));
        assert_eq!(seen(world.json(0, RESUME)), expected);
        assert_eq!(world.model.asked("draft").len(), 1);
    }
}

#[test]
fn a_child_that_returns_the_time_and_its_id_is_left_alone_by_an_edit_elsewhere() {
    let world = world();
    let body = r#"const child = flow("child", async (ctx) => [await ctx.tool("one", {}, () => 1), Date.now(), ctx.runId]);
        const { outputs, runId } = await ctx.workflow(child);
        await ctx.task("use", { prompt: `${outputs.seen} ${runId}` });"#;
    edited(&world, body, &format!("{body} return 1;"));
    world.json(0, RESUME);
    world.json(0, &["fork", "r", "--changed"]);
    assert_eq!(prompts(&world).len(), 1);
}

#[test]
fn a_once_tool_that_moves_into_a_child_or_out_of_one_blocks() {
    let own = charge("{ amount: 10 }");
    let in_child = format!(r#"await ctx.workflow(flow("pay", async (ctx) => {{ {own} }}));"#);
    for (before, after) in [(&own, &in_child), (&in_child, &own)] {
        let world = world();
        edited(&world, before, after);
        assert_has(&blocks(&world, RESUME)["message"], "in another run");
        world.json(0, REDO);
        assert_eq!(world.count("charged"), 2);
    }
}
