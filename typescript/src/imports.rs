//! What can be told of a workflow file without starting Node.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use callboard_engine::{Digest, limits, normalize_name};
use regex::Regex;

const EXTENSIONS: [&str; 7] = ["ts", "mts", "cts", "js", "mjs", "cjs", "json"];
/// The most packages that are protected one by one. Each such path slows the start of a stage's commands.
const MOST_PACKAGES: usize = 32;

/// The text of a file, and of every module that it reaches by relative paths.
pub(crate) struct Sources {
    files: Vec<(PathBuf, Arc<str>)>,
}

impl Sources {
    pub fn of(file: &Path) -> Self {
        let (mut files, mut seen, mut left) = (Vec::new(), HashSet::new(), vec![file.to_owned()]);
        while let Some(file) = left.pop() {
            let Some(file) = file.canonicalize().ok().filter(|file| seen.insert(file.clone())) else {
                continue;
            };
            let is_small = file.metadata().is_ok_and(|about| about.len() <= limits::VALUE_BYTES as u64);
            let bytes = is_small.then(|| std::fs::read(&file).ok()).flatten().unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes).into_owned();
            left.extend(
                imported_by(&text).flat_map(|specifier| candidate_files(&file.with_file_name(specifier))),
            );
            files.push((file, text.into()));
        }
        Self { files }
    }

    /// All that loading `files` could run, as [`with_packages`] gives it.
    pub fn paths_of(files: &[PathBuf]) -> Vec<PathBuf> {
        let all: BTreeSet<_> = files.iter().flat_map(|file| Self::of(file).files).collect();
        with_packages(all.into_iter().collect())
    }

    /// Changes when one of them does, appears or goes.
    pub fn digest(&self) -> Digest {
        Digest::of(self.files.iter().map(|(_, text)| text.as_bytes()))
    }

    /// Whether a quoted text in them is this workflow name.
    pub fn mention(&self, name: &str) -> bool {
        static QUOTED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u)["'`]([\w .-]+)["'`]"#).expect("a valid pattern"));
        self.files
            .iter()
            .flat_map(|(_, text)| QUOTED.captures_iter(text))
            .any(|found| normalize_name(&found[1]) == name)
    }
}

/// Whether `file` is named like TypeScript or JavaScript that can be run.
pub(crate) fn is_module(file: &Path) -> bool {
    let name = file.to_string_lossy();
    [".ts", ".mts", ".cts", ".js", ".mjs", ".cjs"].iter().any(|end| name.ends_with(end))
        && ![".d.ts", ".d.mts", ".d.cts"].iter().any(|end| name.ends_with(end))
}

/// The paths of `files`, and the folders of the installed packages that they lead to. If those are many, the
/// `node_modules` that hold them stand for them. Last come the paths where a new file would shadow an import.
pub(crate) fn with_packages(files: Vec<(PathBuf, Arc<str>)>) -> Vec<PathBuf> {
    static PACKAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)(?:from|import|require)[ \t\r\n(]*["']((?:@[\w.-]+/)?\w[\w.-]*)["'/]"#)
            .expect("a valid pattern")
    });
    let installed = |from: &Path, name: &str| {
        from.ancestors().find_map(|dir| dir.join("node_modules").join(name).canonicalize().ok())
    };
    let named = files.iter().flat_map(|(file, text)| {
        PACKAGE.captures_iter(text).filter_map(move |found| installed(file, &found[1]))
    });
    let (mut left, mut packages): (Vec<_>, _) = (named.collect(), BTreeSet::new());
    while let Some(package) = left.pop() {
        if packages.insert(package.clone()) {
            let manifest = std::fs::read(package.join("package.json")).unwrap_or_default();
            let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap_or_default();
            let lists =
                ["dependencies", "optionalDependencies", "peerDependencies"].map(|key| &manifest[key]);
            let names = lists.into_iter().filter_map(|list| list.as_object()).flat_map(|list| list.keys());
            left.extend(names.filter_map(|name| installed(&package, name)));
        }
    }
    if packages.len() > MOST_PACKAGES {
        let outermost = |path: &PathBuf| {
            path.ancestors().filter(|dir| dir.ends_with("node_modules")).last().unwrap_or(path).to_owned()
        };
        packages = packages.iter().map(outermost).collect();
    }
    let mut shadows = BTreeSet::new();
    for (file, text) in &files {
        let imported = imported_by(text).map(|specifier| file.with_file_name(specifier));
        shadows.extend(imported.flat_map(|path| shadowing_paths(&path)));
        for name in PACKAGE.captures_iter(text) {
            let tried: Vec<_> =
                file.ancestors().skip(1).map(|dir| dir.join("node_modules").join(&name[1])).collect();
            let Some(found) = tried.iter().position(|path| path.exists()) else { continue };
            let forms = |path: &PathBuf| [path.clone(), path.with_added_extension("js")];
            shadows.extend(tried[..=found].iter().flat_map(forms));
        }
    }
    // Helpers mostly lie in `.callboard`, where no stage can make a file anyway.
    shadows.retain(|path| !path.exists() && !path.iter().any(|name| name == ".callboard"));
    files.into_iter().map(|(file, _)| file).chain(packages).chain(shadows).collect()
}

/// The files that an import of `path` would be tried as, unless it names its file exactly.
fn shadowing_paths(path: &Path) -> Vec<PathBuf> {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok()).filter(|_| !path.is_file());
    let Some(path) = folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)) else {
        return Vec::new();
    };
    let stems = [Some(path.clone()), path.is_dir().then(|| path.join("index"))].into_iter().flatten();
    stems
        .flat_map(|stem| EXTENSIONS.map(|extension| stem.with_added_extension(extension)))
        .chain([path])
        .collect()
}

fn imported_by(text: &str) -> impl Iterator<Item = &str> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:from|import|require)[ \t\r\n(]*["'](\.\.?/[^"'\n]*)["']"#).expect("a valid pattern")
    });
    IMPORT.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// The modules that an import of `path` may mean.
fn candidate_files(path: &Path) -> Vec<PathBuf> {
    let forms = |extension| {
        let index = path.join("index").with_extension(extension);
        [path.with_extension(extension), path.with_added_extension(extension), index]
    };
    EXTENSIONS.into_iter().flat_map(forms).filter(|path| path.is_file()).collect()
}
