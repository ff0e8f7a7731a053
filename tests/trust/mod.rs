//! What a cloned folder may do before it is trusted, `.env`, and credentials.

mod dotenv;
mod projects;
mod secrets;

use serde_json::Value;

use crate::support::World;

/// A run of a built-in that needs no server.
const BUILT_IN: &[&str] = &["run", "classify-and-act", "prompt=Go", "--model", "dry-run"];

impl World {
    /// A project that nobody has trusted.
    pub fn untrusted() -> Self {
        Self::new().with_node().without_env("CALLBOARD_TRUST")
    }

    /// Writes a workflow file that notes each time it is evaluated. Its run fails until the gate `go` is open.
    pub fn write_noisy_workflow(&self, path: &str, name: &str) {
        let code = format!(
            r#"import fs from "node:fs"; import {{ workflow }} from "callboard";
            fs.appendFileSync("effects.log", "{name}\n");
            export default workflow({{ name: "{name}", description: "", outputs: {{}}, async run(ctx) {{
                await ctx.tool("wait", {{}}, () => fs.statSync("gates/go").size);
                return {{}};
            }} }});"#
        );
        self.write(path, code);
    }

    /// The help of the error with which a command asks for trust.
    #[track_caller]
    fn wants_trust(&self, args: &[&str]) -> String {
        let error = self.json(2, args)["error"].take();
        assert_eq!(error["code"], "UNTRUSTED", "{args:?}: {error}");
        error["help"].as_str().unwrap().to_owned()
    }

    fn is_trusted(&self) -> bool {
        self.json(0, &["trust", "--show"])["trusted"] == Value::Bool(true)
    }
}
