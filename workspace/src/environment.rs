//! What a confined command starts with: a few variables, and a home folder of its own.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use parking_lot::Mutex;

use crate::names::{self, fits};
use crate::rules::Rules;
use crate::scope::SandboxScope;
use crate::toolchains::{INSTALLED, VARIABLES};

const USUAL: &str = "CALLBOARD_IN_STAGE CI GIT_AUTHOR_EMAIL GIT_AUTHOR_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_NAME \
    LANG LANGUAGE LC_* LD_LIBRARY_PATH LOGNAME NO_COLOR PATH PYENV_VERSION RUSTUP_TOOLCHAIN SHELL TERM TZ USER";

const FOR_NETWORK: &str = "ALL_PROXY HTTPS_PROXY HTTP_PROXY NO_PROXY all_proxy http_proxy https_proxy no_proxy \
    CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE";

/// The user's git settings that decide what a commit holds.
const GIT_SETTINGS: &str = r"^(user\.(name|email)|core\.(autocrlf|excludesfile)|filter\.lfs\..*)$";

/// Picks from this process's variables, and adds the sandbox's own.
pub(crate) fn variables(
    scope: &SandboxScope,
    rules: &Rules,
    offered: Vec<(String, String)>,
) -> BTreeMap<String, String> {
    let listed = |list: &str, name: &str| list.split(' ').any(|pattern| fits(pattern, name));
    let (asked_for, others): (Vec<_>, Vec<_>) =
        offered.into_iter().partition(|(name, _)| scope.env.iter().any(|pattern| fits(pattern, name)));
    let usual = others.into_iter().filter(|(name, value)| {
        let has_login = value.contains('@');
        listed(USUAL, name)
            || VARIABLES.contains(&name.as_str())
            || scope.network && listed(FOR_NETWORK, name) && !has_login
    });
    let mut chosen: BTreeMap<_, _> = usual.collect();
    let mut set = |name: &str, value: &Path| chosen.insert(name.into(), value.to_string_lossy().into());
    set("HOME", &home(rules));
    set("TMPDIR", &rules.temporary);
    // Cargo rebuilds whatever comes from another path, so it keeps its own folder unless it has to write there.
    if let Some(cargo_home) = INSTALLED.cargo_home.as_ref().filter(|_| !scope.network) {
        set("CARGO_HOME", cargo_home);
        set("CARGO_NET_OFFLINE", "true".as_ref());
    }
    set("NPM_CONFIG_UPDATE_NOTIFIER", "false".as_ref());
    set("PIP_DISABLE_PIP_VERSION_CHECK", "1".as_ref());
    // Java does not read `TMPDIR`.
    set("JAVA_TOOL_OPTIONS", format!("-Djava.io.tmpdir=\"{}\"", rules.temporary.display()).as_ref());
    if !scope.writes_folder {
        set("GIT_OPTIONAL_LOCKS", "0".as_ref());
    }
    chosen.extend(asked_for);
    chosen
}

fn home(rules: &Rules) -> PathBuf {
    rules.temporary.join(".home")
}

/// What a walk through the project finds in place of another run's folder.
pub(crate) fn empty_folder(rules: &Rules) -> PathBuf {
    rules.temporary.join(".empty")
}

/// Makes a home folder in which tools find what the stage may read of the user's, and keep their caches.
pub(crate) fn make_home(scope: &SandboxScope, rules: &Rules) -> io::Result<()> {
    let private = home(rules);
    fs::create_dir_all(&private)?;
    fs::create_dir_all(empty_folder(rules))?;
    // With the network, a tool may add to its cache, so it gets an empty one.
    let toolchains = INSTALLED.toolchains.iter().filter(|found| !(found.is_cache && scope.network));
    let named = scope.read.iter().chain(&scope.write).map(|path| scope.expand(path));
    let mut shared: Vec<PathBuf> = toolchains.map(|found| found.given.clone()).chain(named).collect();
    shared.sort();
    shared.dedup_by(|inner, outer| inner.starts_with(&*outer) && Some(&*outer) != INSTALLED.home.as_ref());
    for path in &shared {
        let below = INSTALLED.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let Some(below) = below.filter(|below| below.iter().all(|part| part != "..")) else { continue };
        if let Some(parent) = below.parent() {
            fs::create_dir_all(private.join(parent))?;
            symlink(path, private.join(below))?;
        }
    }
    // A link here means that the settings give the stage the user's own.
    if !private.join(".gitconfig").is_symlink() {
        let git = git_files(&scope.project);
        fs::write(private.join(".gitconfig"), git.config)?;
        fs::write(private.join(".gitignore-in-sandbox"), git.ignored)?;
    }
    Ok(())
}

#[derive(Clone)]
struct GitFiles {
    config: String,
    ignored: String,
}

/// Git's global files for a sandbox. The user's own may hold tokens, or name programs that cannot run there.
fn git_files(project: &Path) -> GitFiles {
    static KNOWN: Mutex<BTreeMap<PathBuf, GitFiles>> = Mutex::new(BTreeMap::new());
    KNOWN.lock().entry(project.to_owned()).or_insert_with(|| read_git_files(project)).clone()
}

fn read_git_files(project: &Path) -> GitFiles {
    let mut git = Command::new("git");
    git.args(["config", "--global", "--includes", "--null", "--get-regexp", GIT_SETTINGS]);
    let listed = git.current_dir(project).stdin(Stdio::null()).output().map(|output| output.stdout);
    let mut config = String::from(
        "[core]\nexcludesFile = ~/.gitignore-in-sandbox\n[gc]\nauto = 0\n[maintenance]\nauto = false\n\
         [safe]\ndirectory = *\n[add]\nignoreErrors = true\n",
    );
    let mut users_ignored = String::from("~/.config/git/ignore");
    for setting in String::from_utf8_lossy(&listed.unwrap_or_default()).split('\0') {
        let Some((key, value)) = setting.split_once('\n') else { continue };
        match key.rsplit_once('.') {
            Some(("core", "excludesfile")) => value.clone_into(&mut users_ignored),
            Some((section, name)) => {
                let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                config += &format!("[{section}]\n{name} = \"{value}\"\n");
            }
            None => {}
        }
    }
    let users_ignored = match (users_ignored.strip_prefix("~/"), &INSTALLED.home) {
        (Some(below), Some(home)) => home.join(below),
        _ => users_ignored.into(),
    };
    // `git add -A` would stop at the first file that it may not read, and `git stash -u` at one that it may not remove.
    let kept = [&names::SETTINGS[..], &names::KEYS[..], &names::RUN_LATER[..]].concat().join("\n");
    let templates = names::TEMPLATES.map(|name| format!("!{name}")).join("\n");
    let users = fs::read_to_string(users_ignored).unwrap_or_default();
    GitFiles { config, ignored: format!("{kept}\n{templates}\n{users}") }
}
