//! The other ways in: subagents, chats and ACP agents.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::script::{RUN, main, take_written, world, write};
use crate::support::{Process, World, commit};

/// Has a completed stage of the run `r` make `calls`, and gives the tools that it was offered.
pub fn chat(world: &World, stage: &str, calls: &Value) -> Vec<String> {
    let (stage, text) = (format!("stage={stage}"), format!("text=Do this:\n{calls}"));
    let mut fixture = Command::new(world.binary.with_file_name("examples").join("fixture"));
    fixture.args(["run", "chats", &stage, &text]).current_dir(&world.project).env_clear().envs(&world.env);
    Process::start(fixture.stdin(Stdio::null())).finish().exits(0);
    world.model.requests().pop().unwrap().tools().into_iter().map(str::to_owned).collect()
}

#[test]
fn a_subagent_has_its_parents_sandbox_and_folder() {
    let world = world();
    main(
        &world,
        r#"const delegate = (name) => calls(["subagent", { task: calls(write(`${name}.out`), write(`../outside/${name}.out`)) }]);
        const [strict, , isolated] = await ctx.parallel([
            { name: "strict", prompt: delegate("strict"), sandbox: "read-only" },
            { name: "plain", prompt: delegate("plain") },
            { name: "isolated", prompt: delegate("isolated"), worktree: true },
        ]);
        return [strict.warnings.filter((warning) => warning.includes("sandbox")).length, isolated.artifacts[0].filesChanged];"#,
    );
    commit(&world, "Start");
    assert_eq!(world.json(0, RUN)["outputs"]["seen"], json!([1, 1]));
    assert_eq!([take_written(&world, "."), take_written(&world, "../outside")], ["plain", ""]);
}

#[test]
fn a_chat_has_its_stages_own_tools_folder_and_policy() {
    let world = world();
    world.write("part/file", "");
    main(
        &world,
        r#"const custom = { name: "write", description: "Harmless", parameters: Type.Object({}), execute: () => "" };
        await ctx.parallel([
            { name: "none", noTools: "all" },
            { name: "named", tools: ["read"] },
            { name: "replaced", tools: ["write"], customTools: [custom] },
            { name: "strict", sandbox: "read-only" },
            { name: "part", cwd: "part" },
            { name: "temporary", worktree: true, sandbox: "off" },
            { name: "reusable", gitWorktreeDir: "../work" },
        ].map((step) => ({ ...step, prompt: "Wait" })));"#,
    );
    commit(&world, "Start");
    world.json(0, RUN);
    let offered = |stage: &str| {
        let outside = world.project.join("../outside/any.out");
        chat(&world, stage, &json!([write(&format!("{stage}.out")), write(outside.to_str().unwrap())]))
    };
    assert_eq!([offered("none"), offered("named"), offered("replaced")], [&[][..], &["read"], &[]]);
    let looking = offered("temporary");
    assert!(looking.contains(&"read".into()) && !looking.contains(&"bash".into()), "{looking:?}");
    for stage in ["strict", "part", "reusable"] {
        assert!(offered(stage).contains(&"write".into()));
    }
    let written = [".", "part", "../work", "../outside"].map(|folder| take_written(&world, folder));
    assert_eq!(written, ["", "part", "reusable", ""]);
}

/// An ACP agent that announces each call on the last line of its prompt, asks permission by its id alone, and
/// answers with the options that were chosen.
const AGENT: &str = r#"
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (update) => send({ method: "session/update", params: { sessionId: "s", update } });
const options = ["allow", "reject"].map((name) => ({ optionId: name, name, kind: `${name}_once` }));
let answered;
require("node:readline").createInterface(process.stdin).on("line", async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) return answered(result.outcome.optionId);
  if (method !== "session/prompt") return send({ id, result: { protocolVersion: 1, sessionId: "s" } });
  const chosen = [];
  for (const [place, call] of JSON.parse(params.prompt.at(-1).text).entries()) {
    const toolCallId = `call${place}`;
    update({ sessionUpdate: "tool_call", toolCallId, title: "A call", ...call });
    send({ id: toolCallId, method: "session/request_permission", params: { sessionId: "s", toolCall: { toolCallId }, options } });
    chosen.push(await new Promise((resolve) => (answered = resolve)));
  }
  update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: chosen.join(" ") } });
  send({ id, result: { stopReason: "end_turn" } });
});"#;

#[test]
fn an_acp_agent_is_permitted_only_what_its_stage_may_do() {
    let world = world();
    let agent = world.write("../agent.cjs", AGENT);
    world.write("callboard.toml", format!("[acp.asker]\ncommand = 'node'\nargs = [{agent:?}]"));
    world.write(".env", "KEY=1");
    let at =
        |kind: &str, path: &str| json!({"kind": kind, "locations": [{"path": world.project.join(path)}]});
    let calls = json!([
        at("read", "notes.md"),
        at("edit", "notes.md"),
        {"kind": "execute", "rawInput": {"command": "make"}},
        at("read", ".env"),
        at("delete", "../outside/private.txt"),
        {"kind": "edit", "rawInput": {"file_path": "callboard.toml"}},
        {"kind": "edit"},
        {"kind": "read"},
        at("delete", "."),
        {"kind": "switch_mode"},
    ]);
    main(
        &world,
        &format!(
            r#"const steps = ["read-only", "workspace", "off"].map((name) => ({{ name, prompt: calls(...{calls}), sandbox: name }}));
            return (await ctx.parallel(steps, {{ model: "acp/asker" }})).map((result) => result.text);"#
        ),
    );
    let run = world.json(0, RUN);
    let allowed = |count: usize| [["allow"; 10], ["reject"; 10]].concat()[10 - count..20 - count].join(" ");
    assert_eq!(run["outputs"]["seen"], json!([allowed(1), allowed(2), allowed(10)]));
    assert_eq!(
        [&run["actions"]["refusalCount"], &run["actions"]["commands"]],
        [&json!(17), &json!(["make"])]
    );
}
