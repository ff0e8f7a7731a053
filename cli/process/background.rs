//! Being the background process that `--detach` starts. `control::detach` is the side that starts it.

use std::fs::File;
use std::io::{self, Write};

/// How a background process's name starts. A variable would not do: the programs that it starts would inherit it.
pub(crate) const NAME: &str = "callboard-detached-";

/// Whether this is a background process.
pub(crate) fn is_background() -> bool {
    started_via().is_some()
}

/// In a background process, what its command came through, such as `mcp`.
pub(crate) fn started_via() -> Option<String> {
    let name = std::env::args_os().next()?.into_string().ok()?;
    name.strip_prefix(NAME).map(str::to_owned)
}

/// In a background process, leaves the terminal's session. Gives whether this is one.
pub(crate) fn enter_background() -> bool {
    if is_background() {
        // It fails only for a process that has left already.
        let _ = nix::unistd::setsid();
    }
    is_background()
}

/// Lets the command that started this background process return with what has been printed.
pub(crate) fn report_admission() {
    let _ = io::stdout().write_all(b"\n");
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = nix::unistd::dup2_stdin(&null).and(nix::unistd::dup2_stdout(&null));
    }
}
