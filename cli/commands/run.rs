//! `callboard run`

use std::path::PathBuf;

use callboard_client::{Batch, Launch, Resume};
use callboard_engine::sandbox::SandboxMode;
use callboard_engine::{Json, Result};
use callboard_sdk::Workflow;
use callboard_workspace::text_file::Encoding;
use clap::CommandFactory;

use super::Cli;
use super::budget::BudgetFlags;
use crate::control::builder::IfSome;
use crate::control::detach;
use crate::follow::foreground;
use crate::inputs::Inputs;
use crate::process::{Context, Status, background};
use crate::prompts::trust;
use crate::terminal;

/// Run a workflow and print its outputs
#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    after_help = "Examples:
  callboard run fan-out-and-synthesize prompt=\"How is data stored here?\" max_branches=8
  callboard run fan-out-and-synthesize prompt=@question.md --id nightly --json
  callboard run profile.ts --each companies.csv --id companies --limit 10"
)]
pub(crate) struct Args {
    /// A workflow's name, or its file
    #[arg(value_name = "NAME|FILE", required_unless_present = "help")]
    workflow: Option<String>,
    #[command(flatten)]
    inputs: Inputs,
    /// The run's id; repeating the command then prints, awaits or resumes that run
    #[arg(long)]
    id: Option<String>,
    /// Return once the run is admitted, and leave it to a background process
    #[arg(long)]
    detach: bool,
    /// Return once the run is admitted, and leave it to the workers of this queue
    #[arg(long, value_name = "Q")]
    queue: Option<String>,
    /// Make a batch: one run for each row of this CSV or JSON Lines file
    #[arg(long, value_name = "FILE")]
    each: Option<PathBuf>,
    /// The most rows in flight [default: 8; with --queue, all that its workers have room for]
    #[arg(long, value_name = "N", requires = "each", value_parser = clap::value_parser!(u32).range(1..))]
    jobs: Option<u32>,
    /// Run only the first rows, and project the cost of the whole file
    #[arg(long, value_name = "N", requires = "each", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    flags: RunFlags,
    /// The only agent tools allowed
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// Report missing inputs, and do not ask for them
    #[arg(long)]
    no_picker: bool,
    /// Print help, or a workflow's inputs when it is named
    #[arg(short, long, display_order = 999)]
    help: bool,
}

/// The options that a resume may change.
#[derive(Clone, clap::Args)]
pub(crate) struct RunFlags {
    /// The model of stages that name none, as provider/id or an alias
    #[arg(long)]
    model: Option<String>,
    /// The most stages in flight in the whole run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    concurrency: Option<u32>,
    /// What agents' tools may write: read-only, workspace or off
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
    #[command(flatten)]
    budget: BudgetFlags,
}

impl RunFlags {
    pub fn resume(&self) -> Resume {
        Resume::new()
            .budget(self.budget.budget())
            .if_some(self.model.as_ref(), Resume::model)
            .if_some(self.sandbox, Resume::sandbox)
            .if_some(self.concurrency, Resume::concurrency)
    }
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let Some(name) = &self.workflow else { return Ok(print_help()) };
        if !self.help {
            trust::by_naming(cx, name)?;
        }
        if self.detach && self.queue.is_none() && !self.help && !background::enter_background() {
            let entered = terminal::enter_inputs(cx, name, &self.inputs, self.may_ask()).await?;
            return detach::repeat(cx, entered.as_ref().map(Json::as_str)).await;
        }
        let client = cx.client()?;
        let workflow = client.workflow(name).await?;
        if self.help {
            return super::inputs::show(cx, &workflow);
        }
        let mut inputs = self.inputs.read(&workflow)?;
        if self.may_ask() {
            inputs = terminal::complete_inputs(cx, &workflow, inputs).await?;
        }
        let launch = self.launch(&workflow, inputs).headless(cx.headless());
        if let Some(queue) = &self.queue {
            return foreground::drive_if_here(cx, client.launch(launch.queue(queue))).await;
        }
        foreground::drive(cx, terminal::auto_attach(cx, &workflow, client.launch(launch))).await
    }

    fn may_ask(&self) -> bool {
        !self.no_picker && self.each.is_none()
    }

    fn launch(&self, workflow: &Workflow, inputs: Json) -> Launch {
        let batch = self.each.as_ref().map(|file| {
            Batch::from_file(file)
                .if_some(self.jobs, Batch::jobs)
                .if_some(self.limit.map(|rows| rows as usize), Batch::limit)
                .if_some(self.inputs.files.encoding.map(Encoding::name), Batch::encoding)
        });
        let tools = self
            .tools
            .as_ref()
            .map(|tools| tools.iter().map(|tool| tool.trim()).filter(|tool| !tool.is_empty()));
        Launch::new(workflow, inputs)
            .budget(self.flags.budget.budget())
            .if_some(batch, Launch::each)
            .if_some(self.id.as_ref(), Launch::id)
            .if_some(self.flags.model.as_ref(), Launch::model)
            .if_some(self.flags.concurrency, Launch::concurrency)
            .if_some(self.flags.sandbox, Launch::sandbox)
            .if_some(tools, Launch::tools)
    }
}

fn print_help() -> Status {
    let mut cli = Cli::command();
    cli.build();
    let _ = cli.find_subcommand_mut("run").map(clap::Command::print_help);
    Status::Done
}
