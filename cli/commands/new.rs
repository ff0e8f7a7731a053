//! `callboard new`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use callboard_client::front;
use callboard_engine::{Code, Error, Raise, Result, normalize_name};
use callboard_workspace::trust::{covers_code, refusal};
use serde_json::json;

use crate::output;
use crate::process::{Context, Status};
use crate::prompts::trust;

const STARTER: &str = include_str!("starter.ts");

/// Write a TypeScript workflow to start from, with types for your editor
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard new review && callboard run review --model dry-run")]
pub(crate) struct Args {
    /// The workflow's name. Without one, only the types are written, as a fresh clone needs
    name: Option<String>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        if self.name.is_some() {
            trust::by_use()?;
        }
        let client = cx.client()?;
        let builtins = front::compiled_in(&cx.builder());
        let types =
            || callboard_typescript::provide_types(&client.settings().home, client.project(), &builtins);
        // Paths are shown from where the user stands.
        let up = "../".repeat(client.cwd().ancestors().take_while(|dir| *dir != client.project()).count());
        let Some(given) = self.name else {
            check_own_folder(client.project())?;
            types().await?;
            let folder = format!("{up}.callboard/types");
            cx.show(&json!({"types": folder}), |_| format!("Wrote the types in {folder}"));
            return Ok(Status::Done);
        };
        let name = normalize_name(given.strip_suffix(".ts").unwrap_or(&given));
        if !(1..=100).contains(&name.len()) {
            return Err(Error::new(Code::InvalidUsage, format!("{given:?} cannot be a workflow's name"))
                .with_help("use up to 100 letters, digits and hyphens"));
        }
        let file = format!("{up}.callboard/workflows/{name}.ts");
        write_starter(&client.cwd().join(&file), &name)?;
        if let Err(error) = types().await {
            let help = error.help.as_deref().unwrap_or("put that right");
            let message = format!("{error}; {help}. `callboard new` then writes the editor's types");
            output::warn(&error.code, message);
        }
        cx.show(&json!({"name": name, "file": file}), |_| {
            format!("Wrote {file}\nTry it for free:  callboard run {name} --model dry-run")
        });
        Ok(Status::Done)
    }
}

/// A clone could have links there, through which the types would overwrite any file.
fn check_own_folder(project: &Path) -> Result<()> {
    let own = project.join(".callboard");
    let has_types = own.join("types").symlink_metadata().is_ok();
    if (has_types || own.is_symlink() || own.join("tsconfig.json").is_symlink()) && !covers_code(project) {
        return Err(refusal(project, "writing over what it has in .callboard/"));
    }
    Ok(())
}

fn write_starter(file: &Path, name: &str) -> Result<()> {
    let write = || {
        file.parent().map(fs::create_dir_all).transpose()?;
        let text = STARTER.replace("\"starter\"", &format!("{name:?}"));
        // Half a file would be in the way of the next try.
        File::create_new(file)?.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(file))
    };
    write().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists if file.exists() => {
            Error::new(Code::FileExists, format!("{} is already there", file.display()))
                .with_help("choose another name, or remove that file")
        }
        _ => Error::new(Code::IoFailed, format!("cannot write {}: {error}", file.display()))
            .with_kind(callboard_engine::ErrorKind::Environment)
            .with_help("run it in a folder that you can write to"),
    })
}
