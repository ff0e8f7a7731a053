//! The packages that Atomic has installed, and which of their files are workflows.

use std::path::{Path, PathBuf};

use callboard_sdk::Diagnostic;
use callboard_sdk::runtime::find_program;
use globset::GlobBuilder;
use ignore::WalkBuilder;
use serde_json::Value;

use crate::atomic::{read_json, resolve};
use crate::imports::is_module;

pub(crate) struct Package {
    pub dir: PathBuf,
    /// The same for all versions of it, wherever they are installed.
    pub identity: PathBuf,
    /// The `workflows` of its manifest.
    declared: Option<Vec<String>>,
    /// The `workflows` of its entry in the settings, which narrow those down.
    chosen: Option<Vec<String>>,
}

impl Package {
    /// The packages in the `settings.json` of `dir`.
    pub fn listed_in(dir: &Path, diagnostics: &mut Vec<Diagnostic>) -> Vec<Self> {
        let settings: Value = read_json(&dir.join("settings.json"), diagnostics).unwrap_or_default();
        let package = |entry: &Value| {
            let source = entry.as_str().or(entry["source"].as_str())?;
            let own = package_dir(dir, source);
            let stored =
                own.strip_prefix(dir).ok().filter(|at| at.starts_with("npm") || at.starts_with("git"));
            let identity = stored.unwrap_or(&own).to_owned();
            let dir = if own.exists() { own } else { global_dir(&identity).unwrap_or(own) };
            let manifest: Value = read_json(&dir.join("package.json"), diagnostics).unwrap_or_default();
            let declared = ["atomic", "pi"].into_iter().find_map(|key| texts(&manifest[key]["workflows"]));
            Some(Self { dir, identity, declared, chosen: texts(&entry["workflows"]) })
        };
        settings["packages"].as_array().into_iter().flatten().filter_map(package).collect()
    }

    /// The files and folders that its manifest names, if that lists workflows.
    pub fn paths(&self) -> Option<Vec<PathBuf>> {
        let expand = |entry: &String| {
            if !entry.contains(['*', '?', '{']) {
                return vec![resolve(&self.dir, Path::new(entry))];
            }
            let mut walk = WalkBuilder::new(&self.dir);
            walk.standard_filters(false).hidden(true).sort_by_file_path(Path::cmp);
            let all = walk.filter_entry(|found| found.file_name() != "node_modules").build().flatten();
            let all = all.map(|found| found.into_path()).filter(|path| path.is_dir() || is_module(path));
            all.filter(|path| path.strip_prefix(&self.dir).is_ok_and(|path| matches(entry, path))).collect()
        };
        Some(self.declared.as_ref()?.iter().filter(|entry| !is_override(entry)).flat_map(expand).collect())
    }

    /// Whether neither its manifest nor the settings leave `file` out.
    pub fn offers(&self, file: &Path) -> bool {
        let file = file.strip_prefix(&self.dir).unwrap_or(file);
        let names = |pattern: &str| {
            file.ancestors().chain(file.file_name().map(Path::new)).any(|path| matches(pattern, path))
        };
        let keeps = |entries: &[String], is_listed: bool| {
            let marked = |mark| entries.iter().filter_map(|entry| entry.strip_prefix(mark)).any(names);
            !marked('-') && (marked('+') || is_listed && !marked('!'))
        };
        let is_chosen = |entries: &[String]| {
            let only_overrides = !entries.is_empty() && entries.iter().all(|entry| is_override(entry));
            keeps(entries, only_overrides || entries.iter().any(|entry| names(entry)))
        };
        self.declared.as_deref().is_none_or(|entries| keeps(entries, true))
            && self.chosen.as_deref().is_none_or(is_chosen)
    }
}

/// `!` leaves out what matches, `+` brings a path back, and `-` leaves one out whatever else is said.
fn is_override(entry: &str) -> bool {
    entry.starts_with(['!', '+', '-'])
}

fn matches(pattern: &str, path: &Path) -> bool {
    let glob = GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/'))
        .literal_separator(true)
        .build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
}

fn texts(list: &Value) -> Option<Vec<String>> {
    Some(list.as_array()?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
}

/// Where `npm install -g` has put it. Asking npm would take longer than a whole short run.
fn global_dir(identity: &Path) -> Option<PathBuf> {
    let package = Path::new("lib").join(identity.strip_prefix("npm").ok()?);
    let set = ["npm_config_prefix", "NPM_CONFIG_PREFIX"].into_iter().filter_map(std::env::var_os);
    let of_node = find_program("node").and_then(|node| Some(node.parent()?.parent()?.to_owned()));
    let prefixes = set.map(PathBuf::from).chain(of_node).chain(["/usr/local".into()]);
    prefixes.map(|prefix| prefix.join(&package)).find(|dir| dir.is_dir())
}

/// Where Atomic keeps the package that an entry of the settings in `dir` names.
fn package_dir(dir: &Path, source: &str) -> PathBuf {
    let without_version = |name: &str| match name.rsplit_once('@') {
        Some((name, _)) if !name.is_empty() => name.to_owned(),
        _ => name.to_owned(),
    };
    if let Some(name) = source.strip_prefix("npm:") {
        return dir.join("npm/node_modules").join(without_version(name));
    }
    match source.rsplit_once("://").map(|(_, address)| address).or(source.strip_prefix("git:")) {
        Some(address) => {
            let address = without_version(address.trim_start_matches("git@")).replace(':', "/");
            dir.join("git").join(address.trim_end_matches(".git"))
        }
        None => resolve(dir, Path::new(source)),
    }
}

#[test]
fn packages_are_found_where_their_source_puts_them() {
    for (source, dir) in [
        ("npm:@acme/flows@1.2.0", "/a/npm/node_modules/@acme/flows"),
        ("npm:@acme/flows", "/a/npm/node_modules/@acme/flows"),
        ("git:git@example.com:acme/flows.git@v1", "/a/git/example.com/acme/flows"),
        ("https://example.com/acme/flows", "/a/git/example.com/acme/flows"),
        ("./flows", "/a/flows"),
    ] {
        assert_eq!(package_dir(Path::new("/a"), source), Path::new(dir));
    }
}
