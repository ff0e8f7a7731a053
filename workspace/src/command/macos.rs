//! Confinement by `sandbox-exec`. It has not been tried on a Mac.

use std::io;
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::job::Job;
use super::supervisor::Confined;
use crate::names::{GIT_SETTINGS, KEYS, RUN_LATER, SETTINGS, TEMPLATES, TEMPORARY};
use crate::rules::{RootAccess, Rules};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

const ALWAYS: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/ptmx") (subpath "/dev/fd"))
"#;

const LOOPBACK: &str = r#"(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const NETWORK: &str = r#"(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"))
"#;

/// Loose objects and packs, with their folders.
const GIT_OBJECTS: &str = r"/objects(/pack|/(.*/)?([0-9a-f]+|pack-[0-9a-f]+\.(pack|idx)))?$";

pub(super) fn probe() -> Result<(String, Vec<String>), String> {
    if !Path::new(PROGRAM).exists() {
        return Err(format!("there is no {PROGRAM}"));
    }
    let missing = "commands share this machine's loopback, and one that calls setsid outlives its call";
    Ok(("sandbox-exec, with a profile that is untried".into(), vec![missing.into()]))
}

pub(super) fn prepare(job: Job) -> io::Result<Confined> {
    let mut command = Command::new(PROGRAM);
    command.arg("-p").arg(profile(&job.rules)).arg(job.program).args(job.args);
    command.current_dir(job.cwd).env_clear().envs(job.env).stdin(Stdio::null());
    Ok(Confined::Command(Box::new(command)))
}

/// Of the rules that match, the last one counts. So each root is followed by what is kept back below it, and
/// deeper roots come later.
fn profile(rules: &Rules) -> String {
    let mut profile = [ALWAYS, if rules.network { NETWORK } else { LOOPBACK }].concat();
    let mut add = |rule: &str, filter: String| profile += &format!("({rule} {filter})\n");
    let (deny_all, deny_writes) = ("deny file-read-data file-write*", "deny file-write*");
    for (root, grant) in &rules.roots {
        let below =
            |names: &str| format!("(regex {})", quoted(&format!("^{}/(.*/)?({names})(/|$)", escaped(root))));
        add(if grant.writes() { "allow file-read* file-write*" } else { "allow file-read*" }, subpath(root));
        match grant {
            RootAccess::Temporary => add("allow network-bind network-outbound", subpath(root)),
            RootAccess::GitData | RootAccess::GitState => {
                let objects = format!("(require-all {} (regex {}))", subpath(root), quoted(GIT_OBJECTS));
                add("deny file-write-data file-write-unlink", objects);
                if *grant == RootAccess::GitState {
                    add(deny_writes, below(&any_of(&GIT_SETTINGS)));
                }
            }
            RootAccess::System | RootAccess::Toolchain => add(deny_all, below(&any_of(&SETTINGS))),
            RootAccess::Read | RootAccess::Write => {
                let secrets = below(&any_of(&[&SETTINGS[..], &KEYS[..]].concat()));
                let templates = quoted(&format!("/({})$", any_of(&TEMPLATES)));
                add(deny_all, format!("(require-all {secrets} (require-not (regex {templates})))"));
                add(deny_all, below(&format!(r"\.callboard/(runs|worktrees)/[^/]+|{TEMPORARY}[^/]+")));
                add(deny_writes, below(&format!(r"\.git|HEAD|{}", any_of(&RUN_LATER))));
            }
        }
        if let Some(home) = rules.home.as_ref().filter(|home| home.starts_with(root)) {
            add(deny_all, format!("(regex {})", quoted(&format!(r"^{}/(\.|Library(/|$))", escaped(home)))));
        }
        for hidden in rules.hidden.iter().filter(|hidden| hidden.starts_with(root)) {
            add(deny_all, subpath(hidden));
        }
    }
    for kept in &rules.protected {
        add(deny_writes, subpath(kept));
    }
    for above in rules.protected.iter().chain(&rules.hidden).flat_map(|kept| kept.ancestors()) {
        add("deny file-write-unlink", format!("(literal {})", quoted(&above.to_string_lossy())));
    }
    profile
}

fn subpath(path: &Path) -> String {
    format!("(subpath {})", quoted(&path.to_string_lossy()))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fn escaped(path: &Path) -> String {
    let escape =
        |letter: char| r"\.+*?()|[]{}^$".contains(letter).then_some('\\').into_iter().chain([letter]);
    path.to_string_lossy().trim_end_matches('/').chars().flat_map(escape).collect()
}

fn any_of(patterns: &[&str]) -> String {
    patterns
        .iter()
        .map(|pattern| pattern.replace('.', r"\.").replace('*', "[^/]*"))
        .collect::<Vec<_>>()
        .join("|")
}
