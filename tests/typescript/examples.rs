//! The starter and the examples run as they are.

use serde_json::json;

use super::*;
use crate::support::Reply;

fn example(name: &str) -> String {
    format!("{}/examples/{name}.ts", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn the_starter_runs_and_every_path_of_its_types_leads_somewhere() {
    let world = world();
    assert_eq!(world.json(0, &["new", "My Flow"])["file"], ".callboard/workflows/my-flow.ts");
    assert_eq!(world.json(0, &["check", ".callboard/workflows/my-flow.ts"])["diagnostics"], json!([]));
    assert_has(&world.json(0, &["run", "my-flow"])["outputs"]["summary"], "re: Weigh");
    assert_eq!(world.json(2, &["new", "my_flow"])["error"]["code"], "FILE_EXISTS");
    world.json(2, &["new", "../"]);
    world.json(0, &["new"]);

    let options =
        serde_json::from_str::<Value>(&world.read(".callboard/tsconfig.json")).unwrap()["compilerOptions"]
            .take();
    for path in options["paths"].as_object().unwrap().values().chain([&options["typeRoots"]]) {
        let path = text(&path[0]).replace("builtin/*", "builtin/goal").replace('*', "value");
        assert!(world.project.join(".callboard").join(&path).exists(), "{path}");
    }
    commit(&world, "Start");
    assert_eq!(
        git(&world.project, &["ls-files"]),
        ".callboard/tsconfig.json\n.callboard/workflows/my-flow.ts"
    );
}

#[test]
fn an_editor_knows_the_types_of_the_starter_and_of_the_built_ins() {
    let world = world();
    world.json(0, &["new", "starter"]);
    world.write(
        ".callboard/workflows/parent.ts",
        r#"import { workflow } from "callboard";
        import { tournament } from "callboard/builtin";
        import goal from "@bastani/workflows/builtin/goal";
        import { Type } from "typebox";
        export default workflow({ description: "", outputs: { paths: Type.Array(Type.String()) }, async run(ctx) {
            // @ts-expect-error
            await ctx.workflow(tournament, { inputs: { prompt: "x", num_attempts: "4" } });
            // @ts-expect-error
            await ctx.workflow(goal, { inputs: { objectve: "x" } });
            const child = await ctx.workflow(tournament, { inputs: { prompt: "x", num_attempts: 4 } });
            return { paths: child.exited ? [] : child.outputs.attempt_artifact_paths };
        } });"#,
    );
    let tsc = concat!(env!("CARGO_MANIFEST_DIR"), "/node_modules/typescript/bin/tsc");
    assert!(Path::new(tsc).exists(), "run `npm ci`, or `scripts/test`");
    let mut node = std::process::Command::new("node");
    node.args([tsc, "--project", ".callboard"]).current_dir(&world.project);
    crate::support::Process::start(&mut node).finish().exits(0);
}

#[test]
fn review_reviews_each_changed_file() {
    let world = world();
    ["a.rs", "b.rs", "same.rs"].iter().for_each(|file| drop(world.write(file, "old")));
    commit(&world, "Start");
    assert_eq!(world.json(0, &["run", &example("review")])["status"], "skipped");
    ["a.rs", "b.rs"].iter().for_each(|file| drop(world.write(file, "new")));
    world.model.script(|request| match request.prompt() {
        prompt if prompt.contains("Merge") => Reply::text(prompt),
        prompt if prompt.contains("b.rs") => Reply::refusal(400, "no"),
        _ => Reply::structured(json!({"findings": [{"line": 1, "problem": "off by one"}]})),
    });
    let outputs = &world.json(0, &["run", &example("review")])["outputs"];
    assert_has(&outputs["report"], "off by one");
    assert_eq!(outputs["unreviewed"], json!(["b.rs"]));
}

#[test]
fn fix_until_green_repairs_until_the_command_passes() {
    let world = world();
    world.model.script(|request| match request.turn() {
        1 => Reply::call("write", json!({"path": "fixed", "content": "yes"})),
        _ => Reply::text("Try now"),
    });
    let run = |code, command| world.json(code, &["run", &example("fix-until-green"), command, "rounds=2"]);
    assert_eq!(run(0, "command=test -e fixed")["outputs"], json!({"repairs": 2}));
    assert_eq!(run(1, "command=false")["error"]["message"], "false still fails");
}

#[test]
fn approve_and_publish_publishes_only_with_approval() {
    let (world, file) = (world(), example("approve-and-publish"));
    assert_eq!(world.json(1, &["run", &file, "topic=cake"])["error"]["code"], "UI_UNAVAILABLE");
    let run = world.json(0, &["run", &file, "topic=cake", "approved=true"]);
    assert_eq!(world.read("ANNOUNCEMENTS.md"), format!("{}\n\n", text(&run["outputs"]["text"])));
}
