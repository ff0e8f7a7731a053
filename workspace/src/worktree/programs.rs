//! Keeping our git from running what a stage wrote.
//!
//! Git runs hooks, a file monitor and filters. A stage can name those in a repository that it has made, and in
//! the user's own they often are, or call, files that a stage can edit. So none of them runs, apart from the
//! filters of git-lfs and git-crypt, without which a checkout or a patch would be wrong.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use callboard_engine::{Code, Error, Raise, Result};

const ALWAYS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "fetch.recurseSubmodules=false",
];
const KNOWN_FILTERS: [&str; 2] = ["git-lfs", "git-crypt"];
const KNOWN_ARGUMENTS: [&str; 6] = ["clean", "smudge", "filter-process", "--skip", "--", "%f"];

struct Setting<'a> {
    is_in_repository: bool,
    section: &'a [u8],
    /// What is between the section and the key, as `lfs` is in `filter.lfs.clean`.
    name: &'a [u8],
    key: &'a [u8],
    value: &'a [u8],
}

/// Has `git` run none of the programs in `listing`, which is from `git config --list -z --show-scope`.
pub(super) fn disable(listing: &[u8], git: &mut Command) -> Result<()> {
    let (settings, is_offline) = parse(listing);
    if is_offline {
        git.env("GIT_ALLOW_PROTOCOL", "");
    }
    git.args(ALWAYS.into_iter().flat_map(|setting| ["-c", setting]));
    for setting in &settings {
        let overrides: &[&str] = match (setting.section, setting.key) {
            (b"filter", b"clean" | b"smudge" | b"process") if is_offline || !setting.is_known_filter() => {
                &["clean=", "smudge=", "process=", "required=false"]
            }
            (b"hook", b"command") => &["enabled=false"],
            _ => continue,
        };
        // `-c` would take what follows for the value.
        if setting.name.contains(&b'=') {
            let message = "the repository's settings name a filter or hook that cannot be turned off";
            return Err(Error::new(Code::InvalidWorktree, message).with_help("take the `=` out of its name"));
        }
        for ending in overrides {
            git.arg("-c")
                .arg(OsStr::from_bytes(&[setting.section, setting.name, ending.as_bytes()].join(&b'.')));
        }
    }
    Ok(())
}

/// The names of the filters in `listing` that would have altered a checkout, and are disabled.
pub(super) fn skipped_filters(listing: &[u8]) -> BTreeSet<String> {
    let (settings, is_offline) = parse(listing);
    let alters = |it: &&Setting| {
        matches!((it.section, it.key), (b"filter", b"smudge" | b"process"))
            && !matches!(it.value, b"" | b"cat")
    };
    let skipped = settings.iter().filter(alters).filter(|filter| is_offline || !filter.is_known_filter());
    skipped.map(|filter| String::from_utf8_lossy(filter.name).into_owned()).collect()
}

/// The settings, and whether they keep git from talking to a remote.
fn parse(listing: &[u8]) -> (Vec<Setting<'_>>, bool) {
    let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
    let settings: Vec<_> =
        fields.chunks_exact(2).filter_map(|pair| Setting::parse(pair[0], pair[1])).collect();
    let is_offline = settings.iter().any(|setting| setting.is_in_repository && setting.runs_to_connect());
    (settings, is_offline)
}

impl<'a> Setting<'a> {
    fn parse(scope: &[u8], entry: &'a [u8]) -> Option<Self> {
        let mut halves = entry.splitn(2, |&byte| byte == b'\n');
        let (path, is_dot) = (halves.next()?, |byte: &u8| *byte == b'.');
        let (first, last) = (path.iter().position(is_dot)?, path.iter().rposition(is_dot)?);
        Some(Self {
            is_in_repository: !matches!(scope, b"system" | b"global" | b"command"),
            section: &path[..first],
            name: path.get(first + 1..last).unwrap_or_default(),
            key: &path[last + 1..],
            value: halves.next().unwrap_or_default(),
        })
    }

    /// Whether it has git or git-lfs run a program of its choice when they talk to a remote.
    fn runs_to_connect(&self) -> bool {
        matches!(
            (self.section, self.key),
            (b"core", b"sshcommand" | b"gitproxy" | b"askpass" | b"alternaterefscommand")
                | (b"remote", b"uploadpack" | b"vcs")
                | (b"credential", b"helper")
                | (b"protocol", b"allow")
                | (b"lfs", b"clean" | b"smudge" | b"path" | b"standalonetransferagent")
        )
    }

    fn is_known_filter(&self) -> bool {
        let command = String::from_utf8_lossy(self.value);
        let mut words = command.split(' ');
        let program = words
            .next()
            .map(|word| word.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(word));
        program.is_some_and(|program| KNOWN_FILTERS.contains(&program))
            && words.all(|word| KNOWN_ARGUMENTS.contains(&word))
    }
}
