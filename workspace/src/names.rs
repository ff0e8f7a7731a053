//! The files that are kept from a stage by their names, at any depth and whether or not they exist yet.

use std::path::Path;

/// Settings, which may hold keys. A `*` stands for anything, at either end of a name.
pub(crate) const SETTINGS: [&str; 2] = [".env*", "callboard.toml"];

/// What projects track to show which variables there are.
pub(crate) const TEMPLATES: [&str; 3] = [".env.example", ".env.sample", ".env.template"];

pub(crate) const KEYS: [&str; 17] = [
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    ".aws",
    ".git-credentials",
    ".gnupg",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".ssh",
];

/// Folders whose files callboard, another agent or git runs later, unconfined.
pub(crate) const RUN_LATER: [&str; 5] = [".agents", ".atomic", ".callboard", ".husky", ".pi"];

/// What makes git run a program, or look elsewhere for its settings.
pub(crate) const GIT_SETTINGS: [&str; 6] =
    ["hooks", "config", "config.lock", "config.worktree", "commondir", "gitdir"];

/// Packages come with certificates and sample settings, which are nobody's secrets.
const PACKAGES: [&str; 3] = ["node_modules", "site-packages", "dist-packages"];

/// How the name of each stage's temporary folder starts.
pub(crate) const TEMPORARY: &str = "callboard-stage-";

/// Which names count below a path. A file moves only within one area, so that no move changes what they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    Plain,
    Packages,
    /// Git's objects, refs and logs.
    GitData,
    /// The rest of a git folder.
    GitState,
}

impl Area {
    pub fn is_git(self) -> bool {
        matches!(self, Self::GitData | Self::GitState)
    }
}

/// What the names in a path say of it.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub area: Area,
    pub is_settings: bool,
    pub is_key: bool,
    pub is_another_stages: bool,
    pub is_run_later: bool,
}

impl Names {
    /// Reads `path`, which is relative to a folder in `area`.
    pub fn of(path: &Path, area: Area) -> Self {
        let mut names =
            Self { area, is_settings: false, is_key: false, is_another_stages: false, is_run_later: false };
        let path = path.to_string_lossy();
        // Some file systems ignore case.
        let lowered = path.to_lowercase();
        let parts: Vec<&str> = lowered.split('/').collect();
        let mut top_of_git = 0;
        for (at, &name) in parts.iter().enumerate() {
            let (above, is_last) = (&parts[..at], at + 1 == parts.len());
            let is_top_of_git = at == top_of_git;
            match names.area {
                Area::GitData => {}
                Area::GitState if is_top_of_git && matches!(name, "objects" | "refs" | "logs") => {
                    names.area = Area::GitData;
                }
                Area::GitState => {
                    names.is_run_later |=
                        GIT_SETTINGS.contains(&name) || is_top_of_git && name == "worktrees";
                }
                _ if name == ".git" => {
                    names.is_run_later |= is_last;
                    (names.area, top_of_git) = (Area::GitState, at + 1);
                }
                Area::Packages => {}
                Area::Plain if PACKAGES.contains(&name) => names.area = Area::Packages,
                Area::Plain => {
                    names.is_settings |= matches(&SETTINGS, name) && !TEMPLATES.contains(&name);
                    names.is_key |= matches(&KEYS, name);
                    names.is_run_later |= RUN_LATER.contains(&name);
                    names.is_another_stages |= name.starts_with(TEMPORARY)
                        || matches!(above, [.., ".callboard", "runs" | "worktrees"]);
                }
            }
        }
        // With a file of this name, git takes any folder for a bare repository, and obeys its `config`.
        names.is_run_later |= names.area == Area::Plain && path.rsplit('/').next() == Some("HEAD");
        names
    }

    pub fn is_secret(self) -> bool {
        self.is_settings || self.is_key
    }
}

/// Whether a path in a git folder holds history: a loose object, a pack, a file of Git LFS, or the list of
/// repositories that lend objects. Git writes each under a temporary name, which this leaves out.
pub(crate) fn is_git_object(path: &Path) -> bool {
    /// A SHA-1 less the two digits that name its folder.
    const SHORTEST_HASH: usize = 38;
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_hash = name.len() >= SHORTEST_HASH && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_pack = matches(&["*.pack", "*.idx"], &name) && !matches(&["tmp_*", ".tmp*"], &name);
    let is_among_objects =
        path.iter().rev().skip(1).take(3).any(|above| above.eq_ignore_ascii_case("objects"));
    is_among_objects && (is_hash || is_pack || name == "alternates")
}

/// Whether a path in a git folder says where branches, tags or stashes point.
#[cfg(target_os = "linux")]
pub(crate) fn is_git_ref(path: &Path) -> bool {
    let in_git = || path.iter().rev().take_while(|name| !name.as_encoded_bytes().ends_with(b".git"));
    path.ends_with("packed-refs")
        || in_git().any(|name| name == "refs") && !in_git().any(|name| name == "logs")
}

/// Whether the folders in this one are those of runs or worktrees.
#[cfg(target_os = "linux")]
pub(crate) fn holds_stage_folders(path: &Path) -> bool {
    path.ends_with(".callboard/runs") || path.ends_with(".callboard/worktrees")
}

fn matches(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| fits(pattern, name))
}

/// Whether `name` fits a pattern that may start or end with `*`.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == pattern,
    }
}
