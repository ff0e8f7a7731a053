//! The commands. Each has a file with its `Args`, whose doc comment is its help, and their `execute`.

use callboard_engine::Result;

use crate::process::{Context, Status};

mod budget;
mod fork;
mod listen;
mod prune;
mod results;
mod resume;
mod resume_all;
mod run;
mod worker;

mod cancel;
mod interrupt;
mod pause;
mod quit;
mod send;

mod attach;
mod connect;
mod events;
mod graph;
mod stage;
mod stages;
mod status;
mod transcript;
mod ui;
mod wait;

mod check;
mod inputs;
mod list;
mod models;
mod new;
mod reload;
mod trust;

mod completions;
mod db;
mod delete;
mod doctor;
mod mcp;

#[cfg(test)]
mod help_examples;

/// Declares the commands, in the order in which help lists them.
macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident($arguments:ty),)*) => {
        #[derive(clap::Subcommand)]
        #[allow(clippy::large_enum_variant, reason = "a process has one")]
        pub(crate) enum Command {
            $($(#[$attribute])* $name($arguments),)*
        }

        impl Command {
            pub async fn execute(self, cx: &Context) -> Result<Status> {
                match self {
                    $(Self::$name(arguments) => Box::pin(arguments.execute(cx)).await,)*
                }
            }
        }
    };
}

commands! {
    Run(run::Args),
    Resume(resume::Args),
    Fork(fork::Args),
    Worker(worker::Args),

    Pause(pause::Args),
    Interrupt(interrupt::Args),
    Quit(quit::Args),
    Cancel(cancel::Args),
    Send(send::Args),

    Connect(connect::Args),
    Attach(attach::Args),
    Status(status::Args),
    Results(results::Args),
    Stages(stages::Args),
    Stage(stage::Args),
    Transcript(transcript::Args),
    Wait(wait::Args),
    Events(events::Args),
    Graph(graph::Args),
    Ui(ui::Args),

    List(list::Args),
    Inputs(inputs::Args),
    Check(check::Args),
    New(new::Args),
    Models(models::Args),
    Reload(reload::Args),
    Trust(trust::Args),

    Mcp(mcp::Args),
    Delete(delete::Args),
    Prune(prune::Args),
    Db(db::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

/// Runs multi-stage LLM-agent workflows that survive any crash
#[derive(clap::Parser)]
#[command(name = "callboard", version, max_term_width = 110)]
#[command(after_help = "Example:
  callboard run fan-out-and-synthesize prompt=\"How does this repository store data?\"")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
    /// Never ask at the terminal
    #[arg(long, global = true, display_order = 901)]
    pub no_input: bool,
}
