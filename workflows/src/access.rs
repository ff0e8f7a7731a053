//! What the few stages that need more than the sandbox's default are allowed.

use callboard_sdk::builtin::writable_folders;
use callboard_sdk::{Ctx, Sandbox};

use crate::prompt::Prompt;

const PROXIES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// To push a branch and open a pull request: the network, and the user's logins to git's hosts.
pub fn git_host() -> Sandbox {
    let logins = [
        "~/.config/gh",
        "~/.config/glab-cli",
        "~/.gitconfig",
        "~/.git-credentials",
        "~/.config/git",
        "~/.ssh",
    ];
    let variables = ["GH_*", "GITHUB_TOKEN", "GITLAB_*", "GLAB_*", "GIT_SSH*", "SSH_AUTH_SOCK"];
    Sandbox::new()
        .network(true)
        .env(PROXIES)
        .read(logins)
        .read(ssh_files())
        .read(paths_in(["SSH_AUTH_SOCK", "GH_CONFIG_DIR"]))
        .env(variables)
}

/// A key can be read only if it is named itself, and not just its folder.
fn ssh_files() -> impl Iterator<Item = String> {
    let entries = std::env::home_dir().and_then(|home| home.join(".ssh").read_dir().ok());
    let names = entries.into_iter().flatten().flatten().flat_map(|entry| entry.file_name().into_string());
    names.filter(|name| !name.contains('*')).map(|name| format!("~/.ssh/{name}"))
}

/// To look at a local page in a browser with no window.
pub fn browser(ctx: &Ctx) -> Sandbox {
    // Ignore a program that a stage could have planted: it would choose what the next stage may read.
    let program = crate::browser::find().filter(|program| !writable_folders(ctx).hold(program));
    let program = program.and_then(|program| program.canonicalize().ok());
    let packages =
        program.iter().filter_map(|real| real.ancestors().filter(|dir| dir.ends_with("node_modules")).last());
    let browsers = ["~/.cache/ms-playwright", "~/Library/Caches/ms-playwright"];
    Sandbox::new()
        .read(packages)
        .read(browsers)
        .read(paths_in(["PLAYWRIGHT_BROWSERS_PATH"]))
        .env(["PLAYWRIGHT_*"])
}

/// What a stage has to know to use the browser.
pub fn browser_rules() -> Prompt {
    Prompt::wording(include_str!("../prompts/shared/browser.md"))
}

/// The same for a stage with no network, whose browser would otherwise be refused its own background lookups.
pub fn offline_browser_rules() -> Prompt {
    let offline = include_str!("../prompts/shared/offline_browser.md");
    Prompt::wording(&format!("{} {offline}", browser_rules().text))
}

/// A browser for pages on the web.
pub fn web_browser(ctx: &Ctx) -> Sandbox {
    browser(ctx).network(true).env(PROXIES)
}

/// The absolute paths that these variables hold.
fn paths_in<const N: usize>(variables: [&str; N]) -> impl Iterator<Item = String> {
    variables.into_iter().flat_map(std::env::var).filter(|path| path.starts_with('/') && !path.contains('*'))
}
