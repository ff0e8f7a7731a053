//! `todo`: a list that the stages working in one folder share.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use callboard_sdk::{ToolOutput, ToolSpec};
use callboard_workspace::{Access, beneath};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Builtin, CallContext, Outcome, about, blocking, spec};

const LIST: &str = "todos/list.json";

#[derive(Deserialize)]
pub(super) struct Todo {
    action: Action,
    id: Option<u64>,
    title: Option<String>,
    status: Option<Status>,
    tags: Option<Vec<String>>,
    body: Option<String>,
    force: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    List,
    ListAll,
    Get,
    Create,
    Update,
    Append,
    Delete,
    Claim,
    Release,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    #[default]
    Open,
    #[serde(alias = "closed", alias = "completed")]
    Done,
}

#[derive(Default, Serialize, Deserialize)]
struct List {
    last_id: u64,
    items: Vec<Item>,
}

#[derive(Default, Serialize, Deserialize)]
struct Item {
    id: u64,
    title: String,
    status: Status,
    claimed: bool,
    tags: Vec<String>,
    body: String,
}

impl Item {
    fn line(&self) -> String {
        let state = match self.status {
            Status::Done => "done",
            Status::Open if self.claimed => "claimed",
            Status::Open => "open",
        };
        let tags: String = self.tags.iter().flat_map(|tag| [" #", tag]).collect();
        format!("{} [{state}] {}{tags}", self.id, self.title)
    }
}

impl Builtin for Todo {
    const CHANGES_THINGS: bool = true;

    fn spec() -> ToolSpec {
        let actions = ["list", "list-all", "get", "create", "update", "append", "delete", "claim", "release"];
        let properties = json!({
            "action": {"type": "string", "enum": actions},
            "id": {"type": "integer"},
            "title": {"type": "string"},
            "status": {"type": "string", "enum": ["open", "done"]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "body": {"type": "string"},
            "force": {"type": "boolean", "description": "Claim an item that is claimed already"},
        });
        spec("todo", "Keep a to-do list that other agents in this folder share.", &["action"], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        blocking(move |_| {
            let base = base(&context)?;
            let about = about(&base.join(LIST));
            let only_reads = matches!(self.action, Action::List | Action::ListAll | Action::Get);
            let _lock = (!only_reads).then(|| lock(&base)).transpose().map_err(&about)?;
            let mut list = load(&base).map_err(&about)?;
            let text = self.apply(&mut list)?;
            if !only_reads {
                let json = serde_json::to_vec_pretty(&list).map_err(|error| error.to_string())?;
                beneath::entry(&base, LIST.as_ref())
                    .and_then(|mut file| file.replace(&json))
                    .map_err(&about)?;
            }
            Ok(ToolOutput::text(text))
        })
        .await
    }
}

/// Where the list's folder is. A stage that may not write its own folder shares a list with its run only.
fn base(context: &CallContext) -> Result<PathBuf, String> {
    match &context.policy {
        None => Ok(context.cwd.join(".callboard")),
        Some(policy) if !policy.scope().writes_folder => Ok(policy.scope().run.clone()),
        Some(_) => Ok(context.locate("", Access::Write)?.path().join(".callboard")),
    }
}

fn lock(base: &Path) -> io::Result<File> {
    let file = beneath::append(base, "todos/lock".as_ref(), 0o666)?;
    file.lock()?;
    if !base.join("todos/.gitignore").exists() {
        beneath::write(base, "todos/.gitignore".as_ref(), b"*\n", 0o666)?;
    }
    Ok(file)
}

fn load(base: &Path) -> io::Result<List> {
    match beneath::read(base, LIST.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(List::default()),
        json => Ok(serde_json::from_slice(&json?)?),
    }
}

impl Todo {
    fn apply(self, list: &mut List) -> Result<String, String> {
        let id = match self.action {
            Action::List | Action::ListAll => {
                let shown = list
                    .items
                    .iter()
                    .filter(|item| self.action == Action::ListAll || item.status == Status::Open);
                let lines: Vec<String> = shown.map(Item::line).collect();
                return Ok(if lines.is_empty() { "Nothing to do.".into() } else { lines.join("\n") });
            }
            Action::Create if self.title.is_none() => return Err("create needs a title.".into()),
            Action::Create => {
                list.last_id += 1;
                list.items.push(Item { id: list.last_id, ..Item::default() });
                list.last_id
            }
            _ => self.id.ok_or("That action needs an id.")?,
        };
        let at = list
            .items
            .iter()
            .position(|item| item.id == id)
            .ok_or_else(|| format!("There is no item {id}."))?;
        let item = &mut list.items[at];
        match self.action {
            Action::List | Action::ListAll | Action::Get => {
                return Ok(format!("{}\n{}", item.line(), item.body));
            }
            Action::Create | Action::Update => {
                self.title.into_iter().for_each(|title| item.title = title);
                self.status.into_iter().for_each(|status| item.status = status);
                self.tags.into_iter().for_each(|tags| item.tags = tags);
                self.body.into_iter().for_each(|body| item.body = body);
            }
            Action::Append => {
                item.body = format!("{}\n{}", item.body, self.body.ok_or("append needs a body.")?)
                    .trim_start()
                    .into();
            }
            Action::Delete => return Ok(format!("Deleted {}", list.items.remove(at).line())),
            Action::Claim if item.claimed && self.force != Some(true) => {
                return Err(format!("Item {id} is claimed already."));
            }
            Action::Claim | Action::Release => item.claimed = self.action == Action::Claim,
        }
        Ok(item.line())
    }
}
