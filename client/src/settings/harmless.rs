//! The settings that any project may have. All others wait for trust, and so does any that is added later.

use std::collections::BTreeMap;

use toml::{Table, Value};

/// The tables whose keys are names that the user chooses.
const NAMED: [&str; 4] = ["providers", "models", "mcp", "acp"];

/// The rest of a project's `callboard.toml`, by table. A table is trusted as a whole, since taking a key
/// out of it can change where the others lead.
pub(super) fn beyond_harmless(file: &Table) -> BTreeMap<String, Table> {
    let mut rest = BTreeMap::<String, Table>::new();
    let mut sort = |table: &[&str], key: &str, value: &Value| {
        if !is_harmless(table, key, value, file) {
            rest.entry(table.join(".")).or_default().insert(key.into(), value.clone());
        }
    };
    for (name, value) in file {
        let Value::Table(table) = value else {
            sort(&[], name, value);
            continue;
        };
        for (key, value) in table {
            match value.as_table().filter(|_| NAMED.contains(&&**name)) {
                Some(inner) => inner.iter().for_each(|(own, value)| sort(&[name, key], own, value)),
                None => sort(&[name], key, value),
            }
        }
    }
    rest
}

fn is_harmless(table: &[&str], key: &str, value: &Value, file: &Table) -> bool {
    match (table, key) {
        (["database"], "lease" | "pool_size")
        | (["limits"], "default_concurrency" | "max_depth" | "max_turns")
        | (["runs"], "status_file")
        | (["worktree"], "symlink_directories")
        | (["notices"], "on" | "enabled")
        | (["providers", _], "retries" | "stall_timeout" | "max_wait") => true,
        (["models"], "default") => is_plain_model(value) || is_own_alias(value, file),
        (["models", "aliases"], _) => is_plain_model(value),
        (["providers" | "models", _], "rpm" | "tpm" | "concurrency" | "window")
        | (["models", _], "input_price" | "output_price" | "cache_read_price" | "cache_write_price")
        | (["models", _], "max_output") => true,
        (["sandbox"], "mode") => value.as_str() == Some("read-only"),
        (["sandbox"], "network") => value.as_bool() == Some(false),
        (["sandbox"], "read" | "write" | "env") => value.as_array().is_some_and(Vec::is_empty),
        _ => false,
    }
}

/// Not an ACP agent, which is a program outside the sandbox, and no short name that could stand for one.
fn is_plain_model(model: &Value) -> bool {
    let model = model.as_str().unwrap_or_default().trim();
    model == "dry-run" || model.split_once('/').is_some_and(|(provider, _)| provider != "acp")
}

fn is_own_alias(model: &Value, file: &Table) -> bool {
    file.get("models").and_then(|models| models.get("aliases")?.get(model.as_str()?)).is_some()
}
