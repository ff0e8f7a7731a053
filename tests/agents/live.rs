//! The real binary against a real llama.cpp server. `scripts/test-live` runs this.

use super::tokens;
use crate::support::World;

#[test]
#[ignore = "needs a llama.cpp server: run scripts/test-live"]
fn llama_cpp_serves_stages_through_both_of_its_routes() {
    let setting = |name: &str| {
        std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test-live"))
    };
    let (url, key) = (setting("OPENAI_BASE_URL"), setting("OPENAI_API_KEY"));
    let world = World::with_fixture().with_env("OPENAI_BASE_URL", &url).with_env("OPENAI_API_KEY", &key);
    let world =
        world.with_env("ANTHROPIC_BASE_URL", url.trim_end_matches("/v1")).with_env("ANTHROPIC_API_KEY", key);
    for provider in ["openai", "anthropic"] {
        let model = setting("CALLBOARD_MODEL").replacen("openai", provider, 1);
        let tuning = ["--model", &model, "--tools", "read"];

        let run = world.json(0, &[&["run", "job", "text=Say hello.", "no_tools=all"], &tuning[..]].concat());
        assert!(run["outputs"]["result"] != "" && tokens(&run) > 0, "{provider}: {run}");

        // The answer can only come through a tool call. The budget blocks the second stage.
        let verdicts = ["run", "verdicts", "--id", provider, "--max-tokens", "20"];
        let run = world.json(3, &[&verdicts, &tuning[..]].concat());
        assert_eq!(run["error"]["code"], "BUDGET_EXCEEDED", "{provider}: {run}");
        let run = world.json(0, &["resume", provider, "--max-tokens", "off"]);
        assert!(run["outputs"]["result"] == "2" && run["counts"]["completed"] == 2, "{provider}: {run}");

        let wrong = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"].map(|name| (name, "a-wrong-key"));
        let mut command = world.command(&["--json", "run", "job", "text=Hello", "--model", &model]);
        let run = crate::support::Process::start(command.envs(wrong)).finish().exits(3).json();
        assert_eq!(run["error"]["code"], "MODEL_AUTH", "{provider}: {run}");
    }
}
