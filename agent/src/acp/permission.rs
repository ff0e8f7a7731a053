//! Answering an agent's requests for permission as the stage's own tools would be answered, and noting
//! what it did.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use callboard_workspace::{Access, Policy, SandboxRefusal, ToolEffect};
use serde::Serialize;
use serde_json::{Map, Value};

/// The arguments in which agents are known to name a file.
const PATH_KEYS: [&str; 8] =
    ["path", "file_path", "filePath", "abs_path", "absolute_path", "notebook_path", "source", "destination"];

/// What one turn may do.
pub(super) struct TurnPermissions {
    tools: Vec<String>,
    policy: Option<Arc<Policy>>,
    cwd: PathBuf,
    /// By their ids, as a request need not repeat what an earlier update said.
    calls: HashMap<String, Call>,
}

#[derive(Default)]
struct Call {
    fields: Map<String, Value>,
    is_noted: bool,
}

impl TurnPermissions {
    pub fn new(tools: Vec<String>, policy: Option<Arc<Policy>>, cwd: PathBuf) -> Self {
        Self { tools, policy, cwd, calls: HashMap::new() }
    }

    /// Takes in an update of a tool call, and gives what the call did if it has just completed.
    pub fn update(&mut self, update: &impl Serialize) -> Vec<ToolEffect> {
        let id = self.merge(update);
        let has_completed = self.calls[&id].text("status") == Some("completed");
        if has_completed { self.note(&id) } else { Vec::new() }
    }

    /// Whether the tool call may go ahead, and what there is to note of it.
    pub fn decide(&mut self, request: &impl Serialize) -> (bool, Vec<ToolEffect>) {
        let id = self.merge(request);
        let call = &self.calls[&id];
        if !self.has_tool_for(call) {
            return (false, Vec::new());
        }
        match self.policy.as_ref().map_or(Ok(()), |policy| self.check(policy, call)) {
            Ok(()) => (true, self.note(&id)),
            Err(refusal) => (false, vec![ToolEffect::Refused(refusal)]),
        }
    }

    fn merge(&mut self, update: &impl Serialize) -> String {
        let Ok(Value::Object(fields)) = serde_json::to_value(update) else {
            unreachable!("a tool call is an object")
        };
        let id = fields.get("toolCallId").map(Value::to_string).unwrap_or_default();
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        self.calls.entry(id.clone()).or_default().fields.extend(given);
        id
    }

    fn has(&self, names: &[&str]) -> bool {
        self.tools.iter().any(|tool| names.contains(&tool.as_str()))
    }

    fn has_tool_for(&self, call: &Call) -> bool {
        match call.text("kind") {
            Some("think") => true,
            Some("read" | "search") => self.has(&["read", "search", "find", "bash"]),
            Some("edit" | "delete" | "move") => self.has(&["edit", "write", "bash"]),
            Some("fetch") => self.has(&["fetch_content", "web_search", "bash"]),
            _ => self.has(&["bash"]),
        }
    }

    fn check(&self, policy: &Policy, call: &Call) -> Result<(), SandboxRefusal> {
        let each = |access| call.paths().try_for_each(|path| policy.check(&self.cwd.join(path), access));
        let refuse = |verb: &str, reason: &str, setting: Option<&str>| {
            let (action, setting) = (format!("{verb} {}", call.title()), setting.map(str::to_owned));
            Err(SandboxRefusal { action, reason: reason.to_owned(), setting })
        };
        match call.text("kind") {
            Some("think") => Ok(()),
            Some("read") if call.paths().next().is_none() => {
                refuse("read", "the request names no file", None)
            }
            Some("read" | "search") => each(Access::Read),
            Some("edit" | "delete" | "move") if call.paths().next().is_none() => {
                refuse("write", "the request names no file", None)
            }
            Some("edit" | "delete" | "move") => each(Access::Write),
            Some("fetch") if policy.scope().network || self.has(&["fetch_content", "web_search"]) => Ok(()),
            Some("fetch") => refuse("connect for", "commands have no network", Some("network = true")),
            _ => refuse("run", "the agent would run it outside the sandbox", None),
        }
    }

    /// What the call does, unless that has been said before.
    fn note(&mut self, id: &str) -> Vec<ToolEffect> {
        let Some(call) = self.calls.get_mut(id).filter(|call| !call.is_noted) else { return Vec::new() };
        call.is_noted = true;
        match call.text("kind") {
            Some("edit" | "delete" | "move") => {
                call.paths().map(|path| ToolEffect::Changed(self.cwd.join(path))).collect()
            }
            Some("execute") => vec![ToolEffect::Ran(call.title().to_owned())],
            Some("fetch") => {
                let url = call.argument("url").and_then(|url| reqwest::Url::parse(url).ok());
                url.iter().filter_map(|url| Some(ToolEffect::Fetched(url.host_str()?.to_owned()))).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Call {
    fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str()
    }

    fn argument(&self, key: &str) -> Option<&str> {
        self.fields.get("rawInput")?[key].as_str()
    }

    fn title(&self) -> &str {
        self.argument("command").or(self.text("title")).unwrap_or("a tool")
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        let lists =
            ["locations", "content"].into_iter().filter_map(|field| self.fields.get(field)?.as_array());
        let listed = lists.flatten().filter_map(|item| item["path"].as_str());
        listed.chain(PATH_KEYS.into_iter().filter_map(|key| self.argument(key)))
    }
}
