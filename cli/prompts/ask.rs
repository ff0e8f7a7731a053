//! Asking the person at the terminal.

use std::convert::Infallible;
use std::io::{self, Write};
use std::os::fd::AsFd;

use callboard_client::{Client, OpenQuestion, PollInterval, RunHandle, StatusTopic, Subscriber};
use callboard_engine::{Code, Error, ErrorKind, Raise, Result};
use indicatif::ProgressDrawTarget;
use tokio::net::unix::pipe::Receiver;

use crate::output::{self, ASKS, BOLD, DIM, LIVE, Text, WARN};
use crate::process::{Context, background};
use crate::report;

/// Goes on only if the person says yes, or has said so with `-y`.
pub(crate) async fn confirm(cx: &Context, yes: bool, question: &str) -> Result<()> {
    if yes {
        return Ok(());
    }
    if cx.headless() {
        let message = format!("there is no terminal to ask at: {question}");
        return Err(Error::new(Code::ConfirmationNeeded, message).with_help("add -y to go ahead"));
    }
    if agrees(question).await {
        return Ok(());
    }
    Err(Error::new(Code::Declined, "nothing was done").with_help("answer yes, or add -y, to go ahead"))
}

/// Whether the person says yes.
pub(crate) async fn agrees(question: &str) -> bool {
    output::note(Text::styled(BOLD, question).and(" [y/N]"));
    matches!(read_line().await.unwrap_or_default().trim().to_lowercase().as_str(), "y" | "yes")
}

/// Puts the run's questions to the person one at a time, until this future is dropped.
pub(crate) async fn relay_questions(cx: &Context, handle: &RunHandle) -> Infallible {
    let at_terminal = !cx.headless() && !background::is_background();
    let mut statuses = Subscriber::new(StatusTopic::of(handle), PollInterval::PROGRESS);
    while let Some(client) = cx.client().ok().filter(|_| at_terminal) {
        let question = until(&mut statuses, |open| open.first().cloned()).await;
        let _still = RedrawPause::new();
        let closed = until(&mut statuses, |open| (!open.contains(&question)).then_some(()));
        let answer = tokio::select! {
            answer = ask(&question) => answer,
            () = closed => {
                output::note(Text::styled(DIM, "\nthat question is no longer open"));
                continue;
            }
        };
        let Some(answer) = answer else {
            let (program, run, stage) = (report::program(), handle.id(), &question.stage_id);
            output::note(format!("\nthe input has ended; answer with: {program} send {run} {stage} ANSWER"));
            break;
        };
        submit(client, handle, &question, &answer).await;
    }
    std::future::pending().await
}

/// An answer that is refused leaves the question open, so it is asked again.
async fn submit(client: &Client, handle: &RunHandle, question: &OpenQuestion, answer: &str) {
    match client.answer(handle.id(), &question.prompt_id, answer).await {
        Ok(_) => {}
        Err(error) if error.kind == ErrorKind::Usage => {
            output::note(Text::styled(WARN, error.help.as_ref().unwrap_or(&error.message)));
        }
        Err(error) => output::warn(&error.code, &error.message),
    }
}

/// Waits until `found` gives something for the run's open questions. A batch has none of its own.
async fn until<T>(statuses: &mut Subscriber<StatusTopic>, found: impl Fn(&[OpenQuestion]) -> Option<T>) -> T {
    loop {
        if let Ok(Some(run)) = statuses.read().await {
            if run.batch.is_some() {
                return std::future::pending().await;
            }
            if let Some(found) = found(&run.awaiting_input) {
                return found;
            }
        }
        statuses.rest().await;
    }
}

/// The person's answer, or nothing if their input has ended.
async fn ask(question: &OpenQuestion) -> Option<String> {
    let hint = match question.prompt_kind {
        "confirm" => " [yes/no]",
        "custom" => " [JSON]",
        "editor" => " [Enter opens your editor]",
        _ => "",
    };
    let mut text = Text::default();
    text.line(Text::styled(ASKS.bold(), "? ").with(BOLD, &question.message).with(DIM, hint));
    for (number, choice) in (1..).zip(&question.choices) {
        text.line(Text::styled(DIM, format!("  {number}) ")).and(choice));
    }
    output::note(text);
    loop {
        let typed = read_line().await?;
        let Some(initial) = &question.initial else { return Some(choose(&question.choices, typed)) };
        match edit(initial).await {
            Ok(edited) => return Some(edited),
            Err(error) => output::warn(Code::EditorFailed, format!("{error}; press Enter to try again")),
        }
    }
}

/// The choice with the number that was typed, unless that is itself a choice.
fn choose(choices: &[String], typed: String) -> String {
    let number = typed.trim().parse::<usize>().ok().filter(|_| !choices.contains(&typed));
    number.and_then(|number| choices.get(number.checked_sub(1)?)).cloned().unwrap_or(typed)
}

async fn edit(initial: &str) -> io::Result<String> {
    let file = tempfile::Builder::new().prefix("callboard-").suffix(".md").tempfile()?;
    std::fs::write(file.path(), initial)?;
    let mut editor = tokio::process::Command::new("/bin/sh");
    editor.args(["-c", r#"eval "exec ${VISUAL:-${EDITOR:-vi}} \"\$1\"""#, "sh"]).arg(file.path());
    // Standard output is kept for the result.
    match editor.stdout(io::stderr()).kill_on_drop(true).status().await? {
        status if status.success() => std::fs::read_to_string(file.path()),
        status => Err(io::Error::other(format!("the editor ended with {status}"))),
    }
}

/// A line from the terminal. It reads only once a line is there, so giving up on it takes no input
/// from whoever reads next.
async fn read_line() -> Option<String> {
    let _ = io::stderr().write_all(b"> ");
    let (mut line, mut buffer) = (Vec::new(), [0; 4096]);
    while !line.ends_with(b"\n") {
        let terminal =
            io::stdin().as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked).ok()?;
        terminal.readable().await.ok()?;
        let length = nix::unistd::read(io::stdin(), &mut buffer).ok().filter(|length| *length > 0)?;
        line.extend(&buffer[..length]);
    }
    Some(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']).to_owned())
}

/// Keeps the live lines from being redrawn over what is typed.
struct RedrawPause;

impl RedrawPause {
    fn new() -> Self {
        let _ = LIVE.clear();
        LIVE.set_draw_target(ProgressDrawTarget::hidden());
        Self
    }
}

impl Drop for RedrawPause {
    fn drop(&mut self) {
        LIVE.set_draw_target(ProgressDrawTarget::stderr());
    }
}
