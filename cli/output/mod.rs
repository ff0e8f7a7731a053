//! The one way to stdout and stderr. Text from users, models and tools cannot control the terminal,
//! and a closed pipe is no error.

pub(crate) mod table;
pub(crate) mod units;

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use callboard_engine::text::escape_controls;
pub(crate) use callboard_engine::text::harmless;
use callboard_engine::{Code, Error, ErrorKind, Raise, Result};
use callboard_sdk::runtime::now;
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BUSY: Style = AnsiColor::Cyan.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
pub(crate) const ASKS: Style = AnsiColor::Magenta.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// The lines that are redrawn at the foot of stderr. Everything else is printed above them.
pub(crate) static LIVE: LazyLock<MultiProgress> =
    LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::stderr()));

static WRITE_FAILURE: OnceLock<String> = OnceLock::new();

/// Text in pieces, each with a style that is dropped where colour is not wanted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text(Vec<(Style, String)>);

impl Text {
    pub fn styled(style: Style, piece: impl Display) -> Self {
        Self(vec![(style, piece.to_string())])
    }

    /// This and then a piece in `style`.
    pub fn with(self, style: Style, piece: impl Display) -> Self {
        self.and(Self::styled(style, piece))
    }

    /// This and then `more`.
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    /// Adds `line` and ends it.
    pub fn line(&mut self, line: impl Into<Self>) {
        self.0.extend(line.into().0);
        self.0.push((PLAIN, "\n".into()));
    }

    /// What is written, safe for a terminal.
    pub fn render(&self, colour: bool) -> String {
        let mut text = String::new();
        for (style, piece) in &self.0 {
            let style = if colour { *style } else { PLAIN };
            let _ = write!(text, "{style}{}{style:#}", harmless(piece));
        }
        text
    }

    fn render_lines(&self, stream: &impl IsTerminal) -> String {
        let text = self.render(has_colour(stream));
        if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
    }
}

impl<T: Display> From<T> for Text {
    fn from(piece: T) -> Self {
        Self::styled(PLAIN, piece)
    }
}

/// Writes whole lines of a result to stdout.
pub(crate) fn print(text: impl Into<Text>) {
    to_stdout(&text.into().render_lines(&io::stdout()));
}

/// Writes a result to stdout as one line of JSON.
pub(crate) fn json(value: &(impl Serialize + ?Sized)) {
    match serde_json::to_string(value) {
        Ok(text) => to_stdout(&(harmless_json(&text) + "\n")),
        Err(error) => drop(WRITE_FAILURE.set(error.to_string())),
    }
}

/// Writes whole lines of progress or advice to stderr.
pub(crate) fn note(text: impl Into<Text>) {
    let text = callboard_sdk::console::mask().masked(text.into().render_lines(&io::stderr()));
    let _ = LIVE.suspend(|| io::stderr().write_all(text.as_bytes()));
}

pub(crate) fn warn(code: impl AsRef<str>, message: impl Display) {
    note(warning(code, message));
}

pub(crate) fn warning(code: impl AsRef<str>, message: impl Display) -> Text {
    Text::styled(WARN.bold(), format!("warning[{}]", code.as_ref())).and(format!(": {message}"))
}

/// A place among the [`LIVE`] lines, which shows its message and nothing else.
pub(crate) fn live_lines() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg}").expect("a valid template");
    LIVE.add(ProgressBar::no_length().with_style(style))
}

/// The frame of a spinner that is due now.
pub(crate) fn spinner() -> &'static str {
    const FRAMES: [&str; 8] = ["⠋", "⠙", "⠹", "⠼", "⠴", "⠦", "⠧", "⠏"];
    FRAMES[(now() / 125) as usize % FRAMES.len()]
}

/// Fails if a result was lost for any reason but that its reader had gone.
pub(crate) fn written() -> Result<()> {
    WRITE_FAILURE.get().map_or(Ok(()), |cause| {
        Err(Error::new(Code::OutputFailed, format!("could not write the result: {cause}"))
            .with_kind(ErrorKind::Environment)
            .with_help("send it somewhere else; `callboard status RUN` prints a run's outputs again"))
    })
}

pub(crate) fn is_animated(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

pub(crate) fn has_colour(stream: &impl IsTerminal) -> bool {
    is_animated(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// JSON lets DEL and the C1 controls stand bare in a string, and terminals obey them.
fn harmless_json(text: &str) -> Cow<'_, str> {
    escape_controls(text, |c| format!("\\u{:04x}", c as u32))
}

/// The first `limit` characters of `text`, on one line.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let line: String = words.flat_map(str::chars).take(limit.saturating_add(1)).collect();
    callboard_engine::text::summarize(&harmless(&line), limit)
}

fn to_stdout(text: &str) {
    let written = LIVE.suspend(|| {
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
    });
    record_write(written);
}

/// Keeps a failed write for [`written`] to report.
pub(crate) fn record_write(written: io::Result<()>) {
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        let _ = WRITE_FAILURE.set(error.to_string());
    }
}

/// One log record, which goes to stderr when it is whole.
pub(crate) struct Log {
    pub record: Vec<u8>,
    pub is_json: bool,
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.record.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let record = String::from_utf8_lossy(&self.record);
        note(if self.is_json { harmless_json(&record) } else { Cow::Borrowed(&*record) });
    }
}
