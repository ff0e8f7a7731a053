//! Which runs can be resumed, and what is left when that fails.

use serde_json::json;

use super::*;

#[test]
fn every_stopped_run_is_listed_and_only_an_open_one_runs_code_again() {
    let world = world();
    world.flow(
        "main",
        r#"effect("loaded");
        export default flow("main", async (ctx) => {
            effect(`body ${ctx.runId}`);
            if (ctx.runId === "crashed" || ctx.runId === "paused" || ctx.runId === "cancelled") await gate(ctx.runId);
            await ctx.tool("saved", {}, () => effect(`saved ${ctx.runId}`));
            if (ctx.runId === "failed" && !isOpen("failed")) throw new Error("not yet");
            if (ctx.runId === "blocked" || ctx.runId === "skipped") ctx.exit({ status: ctx.runId });
            return (await ctx.task("talk", { prompt: ctx.runId })).text;
        });"#,
    );
    let launch = |id| world.start(&["run", "main", "--id", id]);
    for (id, stop) in [("crashed", None), ("paused", Some("quit")), ("cancelled", Some("cancel"))] {
        let process = launch(id);
        world.until_effect(id);
        assert_eq!(world.json(4, &["resume", id])["error"]["code"], "RUN_OWNED");
        assert_eq!(world.json(4, &["delete", id, "-y"])["error"]["code"], "RUN_OWNED");
        match stop {
            Some(command) => drop((world.json(0, &[command, id]), process.finish())),
            None => process.crash(),
        }
    }
    ["failed", "blocked", "skipped", "completed"].into_iter().for_each(|id| drop(launch(id).finish()));
    let ids = |runs: Value| -> Vec<String> {
        let runs = runs.as_array().unwrap().iter().inspect(|run| assert_eq!(run["runId"], run["status"]));
        let mut ids: Vec<_> = runs.map(|run| text(&run["runId"]).to_owned()).collect();
        ids.sort();
        ids
    };
    assert_eq!(ids(world.json(0, &["status"])).len(), 7);
    assert_eq!(ids(world.json(0, &["resume"])), ["crashed", "failed", "paused"]);

    let before = world.effects();
    std::fs::remove_dir_all(world.project.join(".callboard/runs")).unwrap();
    for (id, code) in [("completed", 0), ("skipped", 0), ("blocked", 1), ("cancelled", 1)] {
        assert_eq!(world.json(code, &["resume", id])["status"], id);
    }
    assert_eq!(seen(world.status("completed")), "re: completed");
    assert_eq!(world.json(0, &["transcript", "completed", "talk"])[1]["text"], "re: completed");
    assert_eq!(world.effects(), before, "reading a run loads no file");

    for id in ["crashed", "paused", "failed"] {
        world.open_gate(id);
        let run = world.json(0, &["resume", id]);
        assert_eq!((text(&run["runId"]), world.count(&format!("saved {id}"))), (id, 1));
    }
}

#[test]
fn a_resume_that_cannot_start_changes_nothing_and_one_that_can_works_where_the_run_began() {
    let mut world = world();
    let define = |world: &World, name: &str, kind: &str| {
        let body = r#"async (ctx) => [await ctx.tool("gate", {}, () => gate("end")), ctx.cwd, process.cwd(), ctx.inputs.n]"#;
        let inputs = format!("{{ inputs: {{ n: Type.{kind}() }} }}");
        world.flow("main", &format!("export default flow({name:?}, {body}, {inputs});"));
    };
    define(&world, "main", "Number");
    let first = world.start(&[RUN, &["n=7"]].concat());
    world.until_effect("end");
    first.crash();
    world.open_gate("end");
    let crashed = world.status("r");
    for (name, kind, code) in [
        ("renamed", "Number", "WORKFLOW_NOT_FOUND"),
        ("main", "String", "INVALID_INPUTS"),
        ("main", "(", "IMPORT_FAILED"),
    ] {
        define(&world, name, kind);
        assert_eq!(world.json(2, RESUME)["error"]["code"], code);
        assert_eq!(world.status("r"), crashed);
    }
    define(&world, "main", "Number");
    let began = std::mem::replace(&mut world.project, world.home.clone());
    assert_eq!(seen(world.json(0, RESUME)), json!(["end", began, began, 7]));
}

#[test]
fn a_crashed_run_is_deleted_on_a_yes_and_its_transcripts_stay() {
    let world = world();
    world.main(r#"await ctx.task("talk", { prompt: "x" }); await ctx.tool("gate", {}, () => gate("end"));"#);
    crash_at_end(&world);
    let transcript = world.json(0, &["stage", "r", "talk"])["transcriptPath"].take();
    assert_eq!(world.json(2, &["delete", "r"])["error"]["code"], "CONFIRMATION_NEEDED");
    world.json(0, &["delete", "r", "-y"]);
    assert_eq!(world.json(2, RESUME)["error"]["code"], "RUN_NOT_FOUND");
    assert!(world.read(text(&transcript)).contains("re: x"));
}

#[test]
fn without_its_database_a_file_runs_nothing_and_no_other_store_is_used() {
    let world = world();
    let absent = format!("{}_absent", world.database_url());
    let world = world.with_env("CALLBOARD_DATABASE_URL", absent);
    world.main(r#"effect("body"); await ctx.tool("work", {}, () => 1);"#);
    assert_has(&world.json(5, RUN)["error"]["message"], "_absent");
    let world = world.without_env("CALLBOARD_DATABASE_URL");
    assert_eq!(world.cli(&["--json", "db", "status"]).json()["running"], false);
    assert!(world.effects().is_empty());
}

#[test]
fn a_live_run_keeps_its_code_while_a_new_one_gets_the_edited_helper() {
    use callboard::Launch;

    let (world, runtime) = (world(), &crate::support::RUNTIME);
    world.flow(
        "main",
        r#"import { word } from "./lib/word.js";
        export default flow("main", async (ctx) => (await ctx.tool("gate", {}, () => gate(ctx.runId)), word));"#,
    );
    let client = world.client();
    let runs = ["old", "new"].map(|word| {
        world.write(".callboard/workflows/lib/word.ts", format!("export const word = {word:?};"));
        let launch = async { client.launch(Launch::new(&client.workflow("main").await?, ()).id(word)).await };
        let run = runtime.block_on(launch).unwrap();
        world.until_effect(word);
        run
    });
    for run in runs {
        world.open_gate(run.id());
        assert_eq!(seen(json!(runtime.block_on(run.wait()).unwrap())), run.id());
    }
    runtime.block_on(client.close());
}

#[test]
fn a_run_follows_its_project_to_a_new_folder_and_to_no_other() {
    let mut world = world();
    world.main(r#"await ctx.tool("first", {}, () => effect("first")); await ctx.tool("end", {}, () => gate("end")); return ctx.cwd;"#);
    crash_at_end(&world);
    let (renamed, other) = (world.project.with_file_name("renamed"), world.project.with_file_name("other"));
    std::fs::rename(&world.project, &renamed).unwrap();
    std::fs::create_dir(&other).unwrap();

    world.project = other;
    assert_has(&world.json(2, RESUME)["error"]["help"], "its new folder");
    world.project = renamed;
    assert_eq!(seen(world.json(0, RESUME)), json!(world.project));
    assert_eq!(seen(world.json(0, &["fork", "r", "--from", "end"])), json!(world.project));
    assert_eq!((world.count("first"), world.count("end")), (1, 3));
}

#[test]
fn calls_that_name_the_folder_of_a_moved_project_are_not_made_again() {
    let mut world = world();
    world.main(
        r#"const { sessionFile } = await ctx.task("talk", { prompt: "Hello" });
        const saved = await ctx.tool("first", { file: `${ctx.cwd}/a` }, () => (effect("first"), sessionFile));
        await ctx.tool("second", { saved, cwd: ctx.cwd }, () => effect("second"), { once: true });
        await ctx.tool("end", {}, () => gate("end"));"#,
    );
    crash_at_end(&world);
    world.write(".callboard/runs/main-r/notes.md", "kept");
    let renamed = world.project.with_file_name("renamed");
    std::fs::rename(&world.project, &renamed).unwrap();
    world.project = renamed;

    world.json(0, &["fork", "r", "--from", "end", "--id", "before"]);
    assert!(world.project.join(".callboard/runs/main-before/notes.md").is_file());
    world.json(0, RESUME);
    assert_eq!((world.count("first"), world.count("second")), (1, 1));
    world.json(0, &["fork", "r", "--from", "end", "--id", "after"]);
    assert_eq!((world.count("first"), world.count("second"), world.count("end")), (1, 1, 4));
}
