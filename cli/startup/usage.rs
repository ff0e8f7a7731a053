//! What to say when the arguments make no command.

use std::ffi::OsString;

use callboard_engine::{Code, Error, Raise, Result};
use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};

use crate::commands::Cli;
use crate::process::Status;

/// Commands that other programs have, and what does their job here.
const FOREIGN_COMMANDS: [(&[&str], &str); 7] = [
    (&["init", "create"], "`callboard new NAME` writes a workflow to start from"),
    (&["start", "launch", "exec"], "`callboard run NAME` runs a workflow"),
    (
        &["stop", "kill", "abort"],
        "`callboard quit RUN` stops a run until you resume it, and `cancel` for good",
    ),
    (&["log", "logs", "history"], "`callboard events RUN` shows a run's history, and `transcript` a stage's"),
    (&["ps", "runs", "show"], "`callboard status` lists the runs, or shows one"),
    (&["steer", "answer"], "`callboard send RUN STAGE TEXT` steers a stage or answers a question"),
    (&["version"], "`callboard --version` prints the version"),
];

/// Prints the help or version that was asked for, or words a usage error like every other.
pub(crate) fn explain(error: &clap::Error, arguments: &[OsString]) -> Result<Status> {
    let is_bare = arguments.len() <= 1;
    if is_bare || matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        crate::output::record_write(error.print());
        return Ok(if is_bare { Status::Usage } else { Status::Done });
    }
    let text = error.render().to_string();
    let (cause, rest) = text.split_once("\n\n").unwrap_or((&text, ""));
    let cause = cause.trim_start_matches("error: ").lines().map(str::trim).collect::<Vec<_>>().join(" ");
    let (cli, mut words) = (Cli::command(), arguments.iter().skip(1).filter_map(|word| word.to_str()));
    let command =
        words.find(|word| !word.starts_with('-')).filter(|word| cli.find_subcommand(word).is_some());
    let clap_tips = || rest.lines().filter_map(|line| line.trim().strip_prefix("tip: ")).map(String::from);
    let mut help: Vec<_> = tip(error, command).map_or_else(|| clap_tips().collect(), |tip| vec![tip]);
    let command = command.map(|command| format!(" {command}")).unwrap_or_default();
    help.push(format!("`callboard{command} --help` shows the usage, with an example"));
    Err(Error::new(Code::InvalidUsage, cause).with_help(help.join("\n")))
}

/// A more specific suggestion than clap's own, if there is one.
fn tip(error: &clap::Error, command: Option<&str>) -> Option<String> {
    let detail = |kind| error.get(kind).map(ToString::to_string);
    match (error.kind(), command) {
        (ErrorKind::InvalidSubcommand, None) => {
            let word = detail(ContextKind::InvalidSubcommand)?;
            match FOREIGN_COMMANDS.iter().find(|(words, _)| words.contains(&word.as_str())) {
                Some((_, tip)) => Some((*tip).into()),
                None if detail(ContextKind::SuggestedSubcommand).is_some() => None,
                None => Some(format!("if that is a workflow, use `callboard run {word}`")),
            }
        }
        (ErrorKind::UnknownArgument, Some("run")) => {
            let name = detail(ContextKind::InvalidArg)?.strip_prefix("--")?.to_owned();
            if name == "dry-run" {
                return Some("`--model dry-run` runs it without asking a model".into());
            }
            let near = detail(ContextKind::SuggestedArg).map(|flag| format!("did you mean {flag}? "));
            Some(format!("{}an input is given as {name}=VALUE, with no dashes", near.unwrap_or_default()))
        }
        (ErrorKind::MissingRequiredArgument, _) => {
            Some(format!("write it as `{}`", detail(ContextKind::Usage)?.strip_prefix("Usage: ")?.trim()))
        }
        _ => None,
    }
}
