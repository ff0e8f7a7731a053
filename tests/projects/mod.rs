//! Projects that share a database, and what a batch does for all its rows or only for one.

mod blocked;
mod folders;
mod projections;
mod refusals;
mod versions;

use serde_json::Value;

use crate::support::{Finished, Process, World, plain};

const BATCH: &[&str] = &["run", "profile", "--each", "in.csv", "--id", "companies"];

impl World {
    /// Starts a command in `folder`, which is made, and is relative to the project.
    fn start_in(&self, folder: &str, args: &[&str]) -> Process {
        let folder = self.project.join(folder);
        std::fs::create_dir_all(&folder).unwrap();
        Process::start(self.command(args).current_dir(folder))
    }

    #[track_caller]
    fn cli_in(&self, folder: &str, args: &[&str]) -> Finished {
        self.start_in(folder, args).finish()
    }

    /// The ids that a command in `folder` lists, sorted.
    #[track_caller]
    fn listed(&self, folder: &str, args: &[&str]) -> Vec<String> {
        let runs = self.cli_in(folder, &[&["--json"], args].concat()).exits(0).json();
        let mut ids: Vec<_> = runs.as_array().unwrap().iter().map(|run| plain(&run["runId"])).collect();
        ids.sort();
        ids
    }

    /// The newest run or batch, as a list has it.
    fn newest(&self) -> Value {
        let runs = self.json(0, &["status"]);
        runs.as_array().unwrap().iter().max_by_key(|run| run["createdAt"].as_u64()).unwrap().clone()
    }

    /// Writes the workflow `profile` to `file`. `fields` go into its definition.
    fn write_profile(&self, file: &str, fields: &str, body: &str) {
        let code = format!(
            r#"import {{ workflow }} from "callboard"; import {{ Type }} from "typebox";
            export default workflow({{ name: "profile", description: "", inputs: {{ company: Type.String() }},
                outputs: {{ result: Type.String() }}, {fields} async run(ctx) {{
                    const {{ company }} = ctx.inputs;
                    const ask = async (name, prompt) => (await ctx.task(name, {{ prompt }})).text;
                    {body}
                }} }});"#
        );
        self.write(file, code);
    }

    /// Gives the model a price at which each reply costs `cents`, in the project `folder`.
    fn write_price(&self, folder: &str, cents: u32) {
        let price =
            format!("[models.\"openai/scripted\"]\ninput_price = {}\noutput_price = 0\n", cents * 1000);
        self.write(&format!("{folder}/callboard.toml"), price);
    }
}

const PROFILE: &str = ".callboard/workflows/profile.ts";

/// The body of a workflow that asks `verb` and the company's name.
fn asking(verb: &str) -> String {
    format!("return {{ result: await ask('profile', `{verb} ${{company}}`) }};")
}

#[track_caller]
fn assert_says(finished: &Finished, words: &str) {
    assert!(
        finished.stderr.contains(words) || finished.stdout.contains(words),
        "no {words:?} in {finished:#?}"
    );
}
