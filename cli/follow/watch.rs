//! Keeping `status` up to date on the screen.

use std::io::stderr;

use callboard_client::{PollInterval, Run, Subscriber, Topic};
use callboard_engine::Result;
use indicatif::ProgressBar;

use crate::output::{self, Text};
use crate::process::{Context, Interrupts, Status};

/// Shows each change of `topic` until `end` has come or the person interrupts, and then prints the last. Without
/// a terminal, or as JSON, it prints each change instead. `runs` gives the runs that a change is about.
pub(crate) async fn follow<T: Topic<Change: serde::Serialize>>(
    cx: &Context,
    topic: T,
    end: impl Future<Output = ()>,
    runs: impl Fn(&T::Change) -> &[Run],
    for_people: impl Fn(&T::Change) -> Text,
) -> Result<Status> {
    let (mut interrupts, mut end) = (Interrupts::listen()?, std::pin::pin!(end));
    let live = (!cx.json && output::is_animated(&stderr())).then(output::live_lines);
    let (mut changes, mut printed, mut is_last) = (Subscriber::new(topic, PollInterval::STATUS), None, false);
    loop {
        if let Some(change) = changes.read().await? {
            let gist = |run: &Run| (run.run_id.clone(), run.status, run.counts, run.usage);
            let state = Some(runs(&change).iter().map(gist).collect::<Vec<_>>());
            match &live {
                Some(live) if !is_last => {
                    live.set_message(for_people(&change).render(output::has_colour(&stderr())))
                }
                _ if state != printed => {
                    live.iter().for_each(ProgressBar::finish_and_clear);
                    cx.show(&change, &for_people);
                    printed = state;
                }
                _ => {}
            }
        }
        if is_last {
            return Ok(Status::Done);
        }
        is_last = tokio::select! {
            () = changes.rest() => false,
            () = &mut end => true,
            () = interrupts.next() => true,
        };
    }
}
