//! Keeping `status` up to date on the screen.

use std::io::stderr;
use std::time::{Duration, Instant};

use callboard_client::Run;
use callboard_engine::Result;
use indicatif::ProgressBar;

use crate::output::{self, Text};
use crate::process::context::Context;
use crate::process::exit::Status;
use crate::process::interrupt::Interrupts;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Shows what `look` gives until `end` has come or the person interrupts, and then prints it. Without a
/// terminal, or as JSON, it prints each change instead.
pub(crate) async fn follow<V: serde::Serialize + ?Sized>(
    cx: &Context,
    look: impl AsyncFn() -> Result<Vec<Run>>,
    end: impl Future<Output = ()>,
    part: impl Fn(&[Run]) -> &V,
    for_people: impl Fn(&V) -> Text,
) -> Result<Status> {
    let (mut interrupts, mut end) = (Interrupts::listen()?, std::pin::pin!(end));
    let live = (!cx.json && output::is_animated(&stderr())).then(output::live_lines);
    let (mut printed, mut is_last) = (None, false);
    loop {
        let asked = Instant::now();
        let runs = look().await?;
        let state = Some(
            runs.iter()
                .map(|run| (run.run_id.clone(), run.status, run.counts, run.usage))
                .collect::<Vec<_>>(),
        );
        match &live {
            Some(live) if !is_last => {
                live.set_message(for_people(part(&runs)).render(output::has_colour(&stderr())))
            }
            _ if state != printed => {
                live.iter().for_each(ProgressBar::finish_and_clear);
                cx.show(part(&runs), &for_people);
                printed = state;
            }
            _ => {}
        }
        if is_last {
            return Ok(Status::Done);
        }
        is_last = tokio::select! {
            () = tokio::time::sleep((asked.elapsed() * 5).max(LOOK_EVERY)) => false,
            () = &mut end => true,
            () = interrupts.next() => true,
        };
    }
}
