//! `callboard completions`

use callboard_engine::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Cli;
use crate::process::{Context, Status};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(callboard completions bash)
  callboard completions zsh > ~/.zfunc/_callboard
  callboard completions fish > ~/.config/fish/completions/callboard.fish")]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let program = crate::report::program();
        let name = program.trim_matches('\'').rsplit('/').next().unwrap_or_default();
        let script = if self.shell == Shell::Bash {
            // With a hyphen in the program's name, clap's script completes nothing after a command.
            let plain = name.replace('-', "_");
            generate(self.shell, &plain)
                .replace(&format!("-o default {plain}\n"), &format!("-o default {name}\n"))
        } else {
            generate(self.shell, name)
        };
        cx.show(&json!({"script": script}), |_| &script);
        Ok(Status::Done)
    }
}

fn generate(shell: Shell, program: &str) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), program, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
