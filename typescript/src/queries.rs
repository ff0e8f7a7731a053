//! The SDK's synchronous functions, which belong to no run.

use std::path::PathBuf;

use callboard_engine::prompt::keep_context;
use callboard_engine::schema::Schema;
use callboard_engine::{Code, Error, Raise, Result, normalize_name};
use callboard_sdk::Workflow;
use callboard_workspace::worktree::setup_git_worktree;
use serde_json::json;

use crate::errors::type_error;
use crate::typebox::modernize;
use crate::wire::{HostReply, HostReport, reply};

pub(crate) async fn answer(query: &HostReport, builtins: &[Workflow]) -> Result<HostReply> {
    match query.kind.as_str() {
        "?normalize" => reply(&normalize_name(&query.details::<String>()?)),
        "?keepContext" => reply(&keep_context(&query.details::<String>()?)),
        "?resolveInputs" => resolve_inputs(query),
        "?setupGitWorktree" => {
            let (dir, base, cwd): (PathBuf, Option<String>, PathBuf) = query.details()?;
            let set_up = tokio::task::spawn_blocking(move || setup_git_worktree(dir, base.as_deref(), cwd));
            reply(&set_up.await.map_err(Error::msg)??)
        }
        "?builtins" => {
            let describe = |builtin: &Workflow| {
                let (name, description) = (builtin.name(), builtin.description());
                let (inputs, outputs) = (builtin.inputs()?, builtin.outputs()?);
                Ok(json!({"name": name, "description": description, "inputs": inputs, "outputs": outputs}))
            };
            reply(&builtins.iter().map(describe).collect::<Result<Vec<_>>>()?)
        }
        other => Err(type_error(format!("there is no query {other}"))),
    }
}

/// Fills in defaults and refuses a missing key. It checks nothing else.
fn resolve_inputs(query: &HostReport) -> Result<HostReply> {
    let schema = Schema::new(modernize(query.details()?))?;
    let inputs = schema.with_defaults(&query.value("the inputs")?)?;
    match schema.fields().iter().find(|field| field.required && inputs.member(&field.name).is_none()) {
        Some(field) => {
            Err(Error::new(Code::InvalidInputs, format!("required input {:?} not provided", field.name)))
        }
        None => reply(&inputs),
    }
}
