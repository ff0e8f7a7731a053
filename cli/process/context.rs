//! What every command is given.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callboard_client::{Client, ClientBuilder, Run};
use callboard_engine::{Error, Result};
use futures::TryStreamExt;
use serde::Serialize;

use crate::output::{self, Text};

type Build = Box<dyn FnOnce() -> Result<Client> + Send>;

/// The client and the flags that all commands share.
pub(crate) struct Context {
    /// Built on first use, so that bad settings stop only the commands that need them.
    client: LazyLock<Result<Client>, Build>,
    builder: ClientBuilder,
    /// Whether stdout takes JSON.
    pub json: bool,
    no_input: bool,
    has_asked_for_trust: AtomicBool,
}

impl Context {
    pub fn new(client: ClientBuilder, json: bool, no_input: bool) -> Self {
        Self {
            builder: client.clone(),
            client: LazyLock::new(Box::new(|| client.build())),
            json,
            no_input,
            has_asked_for_trust: false.into(),
        }
    }

    pub fn client(&self) -> Result<&Client> {
        self.client.as_ref().map_err(Error::clone)
    }

    /// What makes another client, with the settings as they are then.
    pub fn builder(&self) -> ClientBuilder {
        self.builder.clone()
    }

    /// Whether nobody will answer questions. In the background they wait for `send`.
    pub fn headless(&self) -> bool {
        let at_terminal = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        self.no_input || !(at_terminal || super::background::is_background())
    }

    /// A command asks at most once, and only a person at a terminal.
    pub fn may_ask_for_trust(&self) -> bool {
        !(self.headless() || super::background::is_background() || self.has_asked_for_trust.load(Relaxed))
    }

    pub fn note_asked_for_trust(&self) {
        self.has_asked_for_trust.store(true, Relaxed);
    }

    /// Prints a command's result: `value` with `--json`, and otherwise what `for_people` makes of it.
    pub fn show<V: Serialize + ?Sized, T: Into<Text>>(&self, value: &V, for_people: impl FnOnce(&V) -> T) {
        if self.json { output::json(value) } else { output::print(for_people(value)) }
    }

    /// The same for a run. As JSON, a batch is a line for each of its runs.
    pub async fn show_run<T: Into<Text>>(&self, run: &Run, for_people: impl FnOnce(&Run) -> T) -> Result<()> {
        if self.json && run.batch.is_some() && !super::background::is_background() {
            return self.show_rows(&run.run_id).await;
        }
        self.show(run, for_people);
        Ok(())
    }

    /// Prints each run of a batch as a line of JSON.
    pub async fn show_rows(&self, batch: &str) -> Result<()> {
        self.client()?.results(batch).map_ok(|row| output::json(&row)).try_collect().await
    }

    pub async fn close(&self) {
        if let Some(Ok(client)) = LazyLock::get(&self.client) {
            client.close().await;
        }
    }
}

/// Whether a command line has `--json`, even if it cannot be parsed.
pub(crate) fn asks_for_json(arguments: &[OsString]) -> bool {
    arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json")
}
