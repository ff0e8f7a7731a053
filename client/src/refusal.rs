//! The refusals that several commands share. `noun` is `run` or `batch`.

use callboard_engine::{Code, Error, NodeId, Raise};
use callboard_store::RunRow;

pub(crate) fn id_taken(id: &str) -> Error {
    Error::new(Code::RunIdTaken, format!("the id {id} is taken"))
        .with_help(format!("choose another id, or see `callboard status {id}`"))
}

pub(crate) fn would_run_nothing(what: &str) -> Error {
    Error::new(Code::InvalidOption, format!("{what} would run nothing")).with_help("give 1 or more")
}

/// For a command that would carry on what a live process is running.
pub(crate) fn running_on(noun: &str, id: &str, owner: Option<&str>) -> Error {
    let owner = owner.unwrap_or("another process");
    Error::new(Code::RunOwned, format!("{noun} {id} is running on {owner}"))
        .with_help(format!("follow it with `callboard wait {id}`, or `callboard quit {id}` first"))
}

/// For a command that would delete what a live process owns.
pub(crate) fn owned_by(noun: &str, id: &str, owner: &str) -> Error {
    Error::new(Code::RunOwned, format!("{noun} {id} is owned by {owner}"))
        .with_help(format!("stop it first with `callboard cancel {id}`"))
}

pub(crate) fn silent(run: &str, owner: &str) -> Error {
    Error::new(Code::OwnerSilent, format!("{owner} owns run {run}, but has not answered")).with_help(format!(
        "it may yet carry the command out: check `callboard status {run}` before you repeat it"
    ))
}

pub(crate) fn owner_too_old(run: &str, owner: &str) -> Error {
    Error::new(
        Code::OwnerTooOld,
        format!("{owner} owns run {run}, and its callboard is too old for this command"),
    )
    .with_help("upgrade and restart that process, and then repeat the command")
}

pub(crate) fn takes_a_root(row: &RunRow, child: NodeId) -> Error {
    let root = &row.id;
    Error::new(Code::RunIsChild, format!("{root}.{child} is a child run, and this takes a whole run"))
        .with_help(format!("name {root}; `callboard pause {root}.{child}` holds only the child"))
}
