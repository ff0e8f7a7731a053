//! Whether git would run a program of a repository's choosing. A clone brings neither config nor hooks, but
//! an archive does.

use std::path::Path;

use tokio::process::Command;

/// Those that adding a worktree runs.
const HOOKS: [&str; 3] = ["post-checkout", "post-index-change", "reference-transaction"];

/// The first hook, or setting that is not known to be harmless, of the repository that `cwd` is in.
pub(super) async fn program_in(cwd: &Path) -> Option<String> {
    let git = async |words: &str| {
        let mut git = Command::new("git");
        git.arg("-C").arg(cwd).args(words.split(' ')).env_remove("GIT_DIR").env_remove("GIT_COMMON_DIR");
        Some(String::from_utf8_lossy(&git.output().await.ok()?.stdout).into_owned())
    };
    let config = git("config --list --show-scope --name-only").await?;
    let mut own =
        config.lines().filter_map(|line| line.strip_prefix("local\t").or(line.strip_prefix("worktree\t")));
    if let Some(key) = own.find(|key| !is_harmless(key)) {
        return Some(format!("git's `{key}`"));
    }
    let hooks = cwd.join(git("rev-parse --git-path hooks").await?.trim_end_matches('\n'));
    HOOKS.into_iter().find(|hook| hooks.join(hook).exists()).map(|hook| format!("git's {hook} hook"))
}

fn is_harmless(key: &str) -> bool {
    matches!(
        (key.split('.').next().unwrap_or_default(), key.rsplit('.').next().unwrap_or_default()),
        ("branch" | "color" | "commit" | "init" | "pull" | "push" | "user", _)
            | ("core", "repositoryformatversion" | "bare" | "filemode" | "logallrefupdates" | "symlinks")
            | ("core", "ignorecase" | "precomposeunicode" | "autocrlf" | "eol" | "sparsecheckout")
            | ("extensions", "objectformat" | "refstorage" | "worktreeconfig")
            | ("remote", "url" | "pushurl" | "fetch" | "tagopt" | "gh-resolved")
            | ("submodule", "url" | "active")
    )
}
