//! Marking a stage that runs again, if a file that its tools read is no longer as it was at that point.

use std::path::{Path, PathBuf};

use callboard_engine::NodeId;
use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_engine::machine::{BodyInput, Input};
use callboard_engine::message::{Part, ToolCall, payload};
use callboard_engine::tree::missing_file;
use callboard_sdk::runtime::{ReadingCall, paths_in};
use serde_json::Value;

use super::StageContext;

/// The tools that show a model no file's text.
const READ_NO_FILE: [&str; 7] =
    ["write", "ls", "find", "todo", "fetch_content", "web_search", STRUCTURED_OUTPUT];

impl StageContext {
    /// Call it before the tool runs, as that may change the times of files.
    pub(super) fn check_inputs_of(&self, call: &ToolCall) {
        if self.work.overwrites.is_empty() || READ_NO_FILE.contains(&call.name.as_str()) {
            return;
        }
        let mut named = self.paths_of(call);
        match call.name.as_str() {
            "read" | "edit" => named.retain(|path| path.is_file()),
            "search" if !named.is_empty() && named.iter().all(|path| path.exists()) => {}
            _ => return self.check_all_inputs(named),
        }
        self.check_inputs(&named, None);
    }

    /// For a command or another agent, which may read any file.
    pub(super) fn check_all_inputs(&self, mut named: Vec<PathBuf>) {
        let work = &self.work;
        if !work.overwrites.is_empty() {
            named.extend(paths_in(&Part::text_of(&work.content), &work.cwd));
            named.retain(|path| path.is_file());
            self.check_inputs(&named, work.reads.is_empty().then_some(&work.cwd));
        }
    }

    /// A file that a tool did not find may have been deleted by a later call. If not, a redone stage may miss it too.
    pub(super) fn check_missing_inputs(&self, call: &ToolCall, result: &[Part]) {
        let Some(text) = result.first().map(payload).filter(|text| text.contains("No such file")) else {
            return;
        };
        let is_reported =
            |path: &Path| path.file_name().is_some_and(|name| text.contains(&*name.to_string_lossy()));
        for path in self.paths_of(call) {
            let is_missing = is_reported(&path) && !path.exists() && !self.work.reads.contains(&path);
            if is_missing && !self.check_inputs(std::slice::from_ref(&path), None) {
                let read = BodyInput::FileRead {
                    reader: self.attempt.node,
                    path,
                    digest: missing_file(),
                    modified: 0,
                };
                self.tell(Input::Body(NodeId::ROOT, read));
            }
        }
    }

    /// Says whether it has marked the stage.
    fn check_inputs(&self, named: &[PathBuf], folder: Option<&Path>) -> bool {
        let warning =
            self.work.overwrites.check(&ReadingCall { name: &self.work.name, named, folder, is_tool: false });
        let Some(warning) = warning else { return false };
        self.tell(Input::Flag(self.attempt.node, warning));
        true
    }

    /// The paths in the arguments of `call`.
    fn paths_of(&self, call: &ToolCall) -> Vec<PathBuf> {
        let (arguments, cwd) = (serde_json::from_str(&call.arguments).unwrap_or(Value::Null), &self.work.cwd);
        match (arguments["path"].as_str().or(arguments["paths"].as_str()), arguments["command"].as_str()) {
            (Some(url), _) if url.contains("://") => Vec::new(),
            (Some(path), _) if cwd.join(path).exists() => vec![cwd.join(path)],
            // A selection of lines may follow.
            (Some(path), _) => Vec::from_iter(path.split(':').next().map(|path| cwd.join(path))),
            (_, None) if call.name == "search" => Vec::new(),
            (_, command) => paths_in(command.unwrap_or(&call.arguments), cwd).collect(),
        }
    }
}
