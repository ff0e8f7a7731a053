//! The log on stderr: plain warnings, or whole records as text or as one JSON object a line.

use std::fmt;

use callboard_engine::{Code, Error, Raise, Result};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::commands::{Cli, Command};
use crate::output::Log;

pub(crate) fn start(cli: &Cli) -> Result<()> {
    let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    // A worker prints nothing but its log, so it logs more by default.
    let is_worker = matches!(cli.command, Command::Worker(_));
    let asked = setting("CALLBOARD_LOG").or_else(|| is_worker.then(|| "off,callboard=info".into()));
    let filter = EnvFilter::try_new(asked.as_deref().unwrap_or("off,callboard=warn")).map_err(|error| {
        Error::new(Code::ConfigInvalid, format!("CALLBOARD_LOG is not a log filter: {error}"))
            .with_help("give a level such as `debug`, or `callboard_store=debug`")
    })?;
    let as_json = match setting("CALLBOARD_LOG_FORMAT").as_deref() {
        None => is_worker && cli.json,
        Some("json") => true,
        Some("text") => false,
        Some(other) => {
            return Err(Error::new(Code::ConfigInvalid, format!("CALLBOARD_LOG_FORMAT is {other:?}"))
                .with_help("give `text` or `json`"));
        }
    };
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false);
    let logs = logs.with_writer(move || Log { record: Vec::new(), is_json: as_json });
    // A program that has set up logging of its own keeps it.
    let _ = match asked {
        _ if as_json => logs.json().flatten_event(true).try_init(),
        Some(_) => logs.try_init(),
        None => logs.event_format(Plain).try_init(),
    };
    Ok(())
}

/// A record with no time or module, which reads as any other warning does: `warning[CODE]: message`.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let (mut code, mut message, mut others) = (String::new(), String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "code" => code = format!("[{}]", format!("{value:?}").trim_matches('"')),
            "message" => message = format!("{value:?}"),
            name => others += &format!(" {name}={value:?}"),
        });
        let level = if *event.metadata().level() == Level::ERROR { "error" } else { "warning" };
        writeln!(line, "{level}{code}: {message}{others}")
    }
}
