//! The settings, JSON and TypeScript in the pages.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::pages::{Page, ROOT};
use crate::support::{Process, World};

/// Each block in this language, with the name of its page.
fn blocks(language: &str) -> Vec<(String, String)> {
    let of = |page: &Page| {
        page.code(language).map(|text| (page.name.clone(), text.to_owned())).collect::<Vec<_>>()
    };
    let blocks: Vec<_> = Page::all().iter().flat_map(of).collect();
    assert!(!blocks.is_empty(), "no page has {language}");
    blocks
}

#[test]
fn every_settings_file_loads() {
    let world = World::new().without_env("CALLBOARD_MODEL");
    let is_cargos = |text: &str| text.contains("dependencies]");
    for (page, text) in blocks("toml").into_iter().filter(|(_, text)| !is_cargos(text)) {
        world.write("callboard.toml", &text);
        let listed = world.cli(&["list"]);
        assert_eq!((listed.code, listed.stderr.as_str()), (Some(0), ""), "{page}:\n{text}");
    }
    world.write("callboard.toml", "[providers.lab]\nbase_uri = 1");
    world.cli(&["list"]).exits(2);
}

#[test]
fn all_json_is_valid() {
    for (page, text) in blocks("json") {
        assert!(serde_json::from_str::<Value>(&text).is_ok(), "{page}:\n{text}");
    }
}

/// A block as a workflow file. A few statements become the body of one, among the names that they take for granted.
fn as_workflow(text: &str) -> String {
    if text.contains("export default") {
        return text.into();
    }
    let (imports, body): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.starts_with("import "));
    format!(
        r#"import {{ workflow }} from "callboard";
        {}
        const [order, prompt] = [17, "Why?"];
        const charge = async (order: number, key: string, signal: AbortSignal) => [order, key, signal.aborted];
        export default workflow({{ description: "", outputs: {{}}, async run(ctx) {{ {} }} }});"#,
        imports.join("\n"),
        body.join("\n"),
    )
}

/// Some value that meets a simple schema.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str().unwrap() {
        "array" => json!([sample(&schema["items"])]),
        "object" => schema["properties"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, own)| (key.clone(), sample(own)))
            .collect(),
        "string" => json!("text"),
        _ => json!(1),
    }
}

#[test]
fn all_typescript_is_well_typed_passes_check_and_runs() {
    let world = World::new().with_node().with_env("CALLBOARD_MODEL", "dry-run");
    world.json(0, &["new"]);
    for (index, (page, text)) in blocks("ts").into_iter().enumerate() {
        let (id, file) = (format!("run-{index}"), format!(".callboard/workflows/example-{index}.ts"));
        world.write(&file, as_workflow(&text));
        assert_eq!(world.json(0, &["check", &file])["diagnostics"], json!([]), "{page}:\n{text}");

        let fields: Vec<Value> =
            serde_json::from_value(world.json(0, &["inputs", &file])["inputs"].take()).unwrap();
        let inputs: Value =
            fields.iter().map(|field| (field["name"].as_str().unwrap(), sample(&field["schema"]))).collect();
        world.json(0, &["run", &file, &inputs.to_string(), "--id", &id, "--detach"]);
        if text.contains("ctx.ui.confirm") {
            world.until_run(&id, "it asks", |run| run["awaitingInput"][0].is_object());
            world.json(0, &["send", &id, "confirm", "yes"]);
        }
        let run = world.json(0, &["wait", &id]);
        assert_eq!(run["status"], "completed", "{page}:\n{text}");
    }
    let mut tsc = Command::new("node");
    tsc.arg(Path::new(ROOT).join("node_modules/typescript/bin/tsc")).args(["--project", ".callboard"]);
    Process::start(tsc.current_dir(&world.project)).finish().exits(0);
}
