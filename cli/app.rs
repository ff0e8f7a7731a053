//! The command line as a library: from arguments to an exit code.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use callboard_agent::{Adapter, Model};
use callboard_client::{ClientBuilder, front};
use callboard_engine::{BoxError, Result};
use callboard_sdk::{Ctx, Source, Workflow};
use callboard_typescript::WorkflowFiles;
use clap::Parser;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::commands::Cli;
use crate::process::{Context, Status, asks_for_json, background};
use crate::prompts::trust;
use crate::startup::{logging, threads, usage};
use crate::{output, report};

/// The whole `callboard` command line, with your workflows in it.
///
/// ```no_run
/// use callboard::{App, Ctx};
///
/// async fn greet(ctx: Ctx, _: ()) -> callboard::Result<()> {
///     ctx.task("greet", "Say hello").await?;
///     Ok(())
/// }
///
/// fn main() -> std::process::ExitCode {
///     App::new().workflow("greet", greet).main()
/// }
/// ```
#[derive(Default)]
#[must_use]
pub struct App {
    client: ClientBuilder,
}

impl App {
    /// The command line with only the workflows that `callboard` itself has.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a workflow whose inputs and outputs are the fields of `I` and `O`. Use `()` for none.
    pub fn workflow<I, O, E, Fut>(
        self,
        name: &str,
        body: impl Fn(Ctx, I) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<O, E>> + Send + 'static,
    {
        self.register(Workflow::new(name, body))
    }

    /// Adds a workflow. It hides any workflow file or built-in of the same name.
    pub fn register(self, workflow: Workflow) -> Self {
        Self { client: self.client.workflow(workflow) }
    }

    /// Adds a place to look for workflows, after those added so far.
    pub fn source(self, source: impl Source + 'static) -> Self {
        Self { client: self.client.source(source) }
    }

    /// Adds a provider, whose models are named `<name>/<id>`.
    pub fn provider(self, name: impl Into<String>, provider: impl Model + 'static) -> Self {
        Self { client: self.client.provider(name, provider) }
    }

    /// Adds an agent runtime, which stages name as the model `<name>/<agent>`.
    pub fn adapter(self, name: impl Into<String>, adapter: impl Adapter + 'static) -> Self {
        Self { client: self.client.adapter(name, adapter) }
    }

    /// Carries out the command in this process's arguments, on a runtime of its own.
    pub fn main(self) -> ExitCode {
        let arguments: Vec<OsString> = std::env::args_os().collect();
        let json = asks_for_json(&arguments);
        let status = self.parse_and_execute(arguments).and_then(|status| output::written().map(|()| status));
        status.unwrap_or_else(|error| report::error(&error, json)).into()
    }

    fn parse_and_execute(self, arguments: Vec<OsString>) -> Result<Status> {
        let cli = match Cli::try_parse_from(&arguments) {
            Ok(cli) => cli,
            Err(error) => return usage::explain(&error, &arguments),
        };
        logging::start(&cli)?;
        mask_panics();
        let runtime = threads::runtime()?;
        let via = background::started_via().unwrap_or_else(|| "cli".into());
        let status = runtime.block_on(execute(cli, &arguments, self.into_client().via(via)));
        callboard_typescript::kill_commands();
        callboard_sdk::console::flush();
        // Do not wait for the runtime's threads: one may still be waiting for a line from the terminal.
        runtime.shutdown_background();
        status
    }

    /// A client that finds what the command line would: your workflows, then workflow files, then built-ins.
    pub fn into_client(self) -> ClientBuilder {
        let builtins = callboard_workflows::all();
        let importable = front::compiled_in(&self.client.clone().source(builtins.clone()));
        self.client.source(WorkflowFiles::new(importable)).source(builtins)
    }
}

/// Runs a command. If it fails for want of trust and the person then gives that, it is run again, which is safe
/// because trust is checked before anything starts.
async fn execute(mut cli: Cli, arguments: &[OsString], client: ClientBuilder) -> Result<Status> {
    loop {
        let cx = Context::new(client.clone(), cli.json, cli.no_input);
        let status = cli.command.execute(&cx).await;
        cx.close().await;
        match &status {
            Err(error) if trust::is_given_after(&cx, error).await? => cli = Cli::parse_from(arguments),
            _ => return status,
        }
    }
}

/// A tool's panic is reported like any other, unless its message holds a credential or would control the terminal.
fn mask_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.to_string();
        match output::harmless(&callboard_sdk::console::mask().text(&message)) {
            masked if masked == message => usual(panic),
            masked => _ = writeln!(std::io::stderr(), "{masked}"),
        }
    }));
}
