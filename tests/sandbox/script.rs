//! Workflow files whose prompts are the tool calls that the model is to make.

use serde_json::{Value, json};

use crate::support::{Finished, Reply, Request, World};

pub const RUN: &[&str] = &["run", "main", "--id", "r"];

/// `calls` makes a prompt, and `write` and `bash` make calls for it.
const START: &str = r#"import fs from "node:fs"; import { workflow } from "callboard"; import { Type } from "typebox";
const calls = (...list) => JSON.stringify(list);
const write = (path) => ["write", { path, content: "written" }];
const bash = (command) => ["bash", { command }];
"#;

/// A world with such a model, and a folder `outside` beside its project.
pub fn world() -> World {
    let world = World::new().with_node();
    world.write("../outside/private.txt", "PRIVATE");
    world.model.script(obey);
    world
}

/// Makes the calls on the last line of what it was told, and then answers with their results.
pub fn obey(request: &Request) -> Reply {
    let said = request.messages().iter().rposition(|message| message["role"] == "user").unwrap();
    let results = request.messages()[said..].iter().filter(|message| message["role"] == "tool");
    let results: Vec<_> = results.map(|message| message["content"].as_str().unwrap_or_default()).collect();
    let last = request.texts("user").pop().unwrap();
    let calls: Vec<(String, Value)> = serde_json::from_str(last.lines().last().unwrap()).unwrap_or_default();
    if calls.is_empty() || !results.is_empty() {
        return Reply::text(format!("Done. {}", results.join("\n")));
    }
    calls.iter().fold(Reply::default(), |reply, (tool, arguments)| reply.and_call(tool, arguments))
}

pub fn write(path: &str) -> Value {
    json!(["write", {"path": path, "content": "written"}])
}

/// Writes the workflow `main`, which gives what `body` returns as `seen`. It has the input `name`.
pub fn main(world: &World, body: &str) {
    main_after(world, "", body);
}

/// The same, after other code.
pub fn main_after(world: &World, code: &str, body: &str) {
    let definition = r#"name: "main", description: "", inputs: { name: Type.String({ default: "" }) },
        outputs: { seen: Type.Optional(Type.Unknown()) }"#;
    let run = format!("run: async (ctx) => ({{ seen: await (async () => {{ {body} }})() }})");
    world.write(
        ".callboard/workflows/main.ts",
        format!("{START}{code}\nexport default workflow({{ {definition}, {run} }});"),
    );
}

/// The names in a folder that end in `.out`, without that, between spaces. The files are then removed.
pub fn take_written(world: &World, folder: &str) -> String {
    let files = std::fs::read_dir(world.project.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|file| file.extension().is_some_and(|end| end == "out")).collect();
    files.iter().for_each(|file| std::fs::remove_file(file).unwrap());
    let mut names: Vec<_> = files.iter().map(|file| file.file_stem().unwrap().to_str().unwrap()).collect();
    names.sort_unstable();
    names.join(" ")
}

#[track_caller]
pub fn assert_says(finished: &Finished, parts: &[&str]) {
    let said = format!("{}{}", finished.stdout, finished.stderr);
    parts.iter().for_each(|part| assert!(said.contains(part), "{part:?} is not in:\n{said}"));
}
