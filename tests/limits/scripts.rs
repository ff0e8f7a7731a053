//! What a workflow file or a provider could not take is refused where it is given.

use crate::support::World;

fn with_body(body: &str) -> World {
    let world = World::new().with_node();
    let start = r#"import { workflow } from "callboard"; import { Type } from "typebox";
        export default workflow({ description: "", outputs: { seen: Type.Unknown() }, async run(ctx) {"#;
    world.write("main.ts", format!("{start} {body} }} }});"));
    world
}

#[test]
fn a_tool_name_that_a_provider_would_refuse_is_refused_before_any_request() {
    let world = with_body(
        r#"const seen = [], parameters = Type.Object({}), execute = () => ({ content: [] });
        for (const name of ["", "look up", "a.b", "é", "1st", "a".repeat(65), "_look-up2"]) {
            const task = ctx.task("t", { prompt: "p", customTools: [{ name, description: "", parameters, execute }] });
            seen.push(await task.then(() => "ran", (error) => error.code));
        }
        return { seen: seen.join() };"#,
    );
    assert_eq!(world.json(0, &["run", "main.ts"])["outputs"]["seen"], "INVALID_OPTION,".repeat(6) + "ran");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn an_answer_that_javascript_would_round_is_refused_and_the_question_stays_open() {
    let world = with_body("return { seen: await ctx.ui.custom(() => {}) };");
    world.json(0, &["run", "main.ts", "--id", "r", "--detach"]);
    world.until_run("r", "it asks", |run| run["awaitingInput"][0].is_object());
    let refused = world.json(2, &["send", "r", "custom", r#"{"id": 616581622363398142}"#]);
    assert_eq!(refused["error"]["code"], "NUMBER_TOO_LARGE");
    world.json(0, &["send", "r", "custom", r#"{"id": "616581622363398142"}"#]);
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["seen"]["id"], "616581622363398142");
}
