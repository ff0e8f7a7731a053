//! The rules for runs' ids and workflows' names.

use crate::{Code, Error, NodeId, Raise, Result};

/// Refuses an id that would be unsafe in a file name, or read as a flag or a nested id.
pub fn check_run_id(id: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if id.len() <= 128 && id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::new(Code::InvalidRunId, format!("{id:?} cannot be a run's id"))
        .with_help("use up to 128 letters, digits, `-`, `_` and `.`, starting with a letter or digit"))
}

/// The root run and the boundary node in what looks like a child run's id, such as `3f2a9c1e.n4`.
pub fn split_child_id(id: &str) -> Option<(&str, NodeId)> {
    let (root, boundary) = id.rsplit_once('.')?;
    Some((root, boundary.parse().ok()?))
}

/// The form in which workflow names are compared: `My_Flow v1.2` is `my-flow-v12`.
pub fn normalize_name(name: &str) -> String {
    let lowercase = name.to_lowercase();
    let words = lowercase.split(|c: char| c.is_whitespace() || c == '_' || c == '-');
    let words = words.map(|word| word.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
