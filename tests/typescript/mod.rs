//! Workflow files, run by the real binary in real Node.

mod branches;
mod changed_children;
mod changes;
mod children;
mod clock;
mod control;
mod crashes;
mod definitions;
mod discovery;
mod examples;
mod host;
mod mistakes;
mod models;
mod overwrites;
mod own_codes;
mod random_edits;
mod replay;
mod resuming;
mod shortcuts;
mod stages;
mod strays;
mod tools;
mod values;
mod versions;
mod worktrees;

use std::path::Path;

use serde_json::Value;

use crate::support::{World, commit, git, plain};

/// What every file of [`World::flow`] starts with, on its first line.
const IMPORTS: &str = r#"import assert from "node:assert/strict"; import fs from "node:fs"; import { workflow } from "callboard"; import { Type } from "typebox"; import { caught, effect, flow, gate, isOpen } from "./lib/kit.js";"#;

impl World {
    /// Shares one installation of the host with all other tests.
    pub fn with_node(self) -> Self {
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("node");
        [&shared, &self.home].into_iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
        std::os::unix::fs::symlink(shared, self.home.join("node")).unwrap();
        self
    }

    /// With a file whose workflow `steps` does what the Rust fixture's does.
    pub fn with_steps_file(self) -> Self {
        self.flow(
            "steps",
            r#"export default workflow({ description: "", outputs: { result: Type.String() }, async run(ctx) {
                const step = (name, work = effect) => ctx.tool(name, {}, async () => (await work(name), name));
                return { result: [await step("first"), await step("second", gate), await step("third")].join(" ") };
            } });"#,
        );
        self.with_node()
    }

    /// Writes `.callboard/workflows/<name>.ts`. The lines of `code` keep their numbers.
    fn flow(&self, name: &str, code: &str) {
        self.write(".callboard/workflows/lib/kit.ts", include_str!("kit.ts"));
        self.write(&format!(".callboard/workflows/{name}.ts"), format!("{IMPORTS}{code}"));
    }

    /// Writes the workflow `main`, whose body is `body`.
    fn main(&self, body: &str) {
        self.flow("main", &format!("export default flow('main', async (ctx) => {{ {body} }});"));
    }

    /// Runs `body` as the run `r`, and gives what it returned. Its own assertions fail the run.
    #[track_caller]
    fn completes(&self, body: &str) -> Value {
        self.main(body);
        seen(self.json(0, RUN))
    }

    /// Each node of `r` as `name<parent,parent`.
    fn edges(&self) -> Vec<String> {
        let nodes = self.stages("r");
        let name = |id: &Value| text(&nodes.iter().find(|node| node["id"] == *id).unwrap()["name"]);
        let edge = |node: &Value| {
            let mut parents: Vec<_> = node["parents"].as_array().unwrap().iter().map(name).collect();
            parents.sort_unstable();
            format!("{}<{}", text(&node["name"]), parents.join(","))
        };
        nodes.iter().map(edge).collect()
    }

    fn count(&self, effect: &str) -> usize {
        self.effects().iter().filter(|line| *line == effect).count()
    }
}

const RUN: &[&str] = &["run", "main", "--id", "r"];
const DETACH: &[&str] = &["run", "main", "--id", "r", "--detach"];
const RESUME: &[&str] = &["resume", "r"];

fn world() -> World {
    World::new().with_node()
}

/// Runs `main` until it reaches the gate `end`, kills it there, and opens that gate.
fn crash_at_end(world: &World) {
    let first = world.start(RUN);
    world.until_effect("end");
    first.crash();
    world.open_gate("end");
}

fn seen(mut run: Value) -> Value {
    run["outputs"]["seen"].take()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
fn assert_has(whole: &Value, part: &str) {
    let whole = plain(whole);
    assert!(whole.contains(part), "{part:?} is not in {whole}");
}
