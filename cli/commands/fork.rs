//! `callboard fork`

use std::pin::pin;
use std::time::Duration;

use callboard_client::{Fork, ForkPlan, Redo};
use callboard_engine::Result;
use callboard_engine::fork::Reason;
use itertools::Itertools;

use super::run::RunFlags;
use crate::control::builder::IfSome;
use crate::control::detach;
use crate::follow::foreground;
use crate::output::table::{cell, styled, table};
use crate::output::{self, DIM, Text, units};
use crate::process::{Context, Status, background};
use crate::report;

/// How long the command works in silence.
const NOTE_AFTER: Duration = Duration::from_secs(2);

/// Redo part of a run in a new one, reusing the rest
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true).multiple(true),
    after_help = "Examples:
  callboard fork 3f2a9c1e --from synthesize --model openai/gpt-5
  callboard fork 3f2a9c1e --changed --dry-run"
)]
pub(crate) struct Args {
    /// A run's or a batch's id, or the start of one
    run: String,
    /// Redo this stage, or those that match this glob, and what follows
    #[arg(long, value_name = "STAGE", group = "what")]
    from: Vec<String>,
    /// Redo what failed, and what follows
    #[arg(long, group = "what")]
    failed: bool,
    /// Redo the stages whose prompt or model now differs, and what follows
    #[arg(long, group = "what")]
    changed: bool,
    /// Only show what would be redone; no model or tool is called
    #[arg(long)]
    dry_run: bool,
    /// The new run's id; repeating the command then prints, awaits or resumes that run
    #[arg(long)]
    id: Option<String>,
    /// Return once the fork is saved, and go on in a background process
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
    /// Return once the fork is saved, and leave it to the workers of this queue
    #[arg(long, value_name = "Q")]
    queue: Option<String>,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        if self.detach && self.queue.is_none() && !background::enter_background() {
            return detach::repeat(cx, None).await;
        }
        let (client, resume) = (cx.client()?, self.flags.resume().headless(cx.headless()));
        let fork = self.from.iter().fold(Fork::new(), Fork::from).failed(self.failed).changed(self.changed);
        let fork = fork.with(resume).if_some(self.id, Fork::id).if_some(self.queue.as_ref(), Fork::queue);
        if !self.dry_run {
            let start = with_note_if_slow(client.fork(&self.run, fork));
            return match self.queue {
                Some(_) => foreground::drive_if_here(cx, start).await,
                None => foreground::drive(cx, start).await,
            };
        }
        let plans = with_note_if_slow(client.plan_fork(&self.run, &fork)).await?;
        match &plans[..] {
            [plan] => cx.show(plan, by_node),
            _ if cx.json => plans.iter().for_each(output::json),
            _ => output::print(by_name(&plans)),
        }
        output::note(summary(&plans));
        if let Some(projection) = report::projection(&client.status(&self.run).await?) {
            output::note(projection);
        }
        Ok(Status::Done)
    }
}

/// Says what is going on if `work` takes a while, as it does for thousands of rows.
async fn with_note_if_slow<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Ok(done) = tokio::time::timeout(NOTE_AFTER, &mut work).await {
        return done;
    }
    output::note("working out what to reuse; no model or tool has been called yet");
    work.await
}

fn by_node(plan: &ForkPlan) -> Text {
    let row =
        |node: &Redo| [styled(DIM, &node.id), cell(&node.name), cell(node.kind), cell(why(node.reason))];
    table(["ID", "REDO", "KIND", "BECAUSE"], plan.redo.iter().map(row))
}

/// A batch's rows have much the same nodes, so they are counted.
fn by_name(plans: &[ForkPlan]) -> Text {
    let redone = plans.iter().flat_map(|plan| &plan.redo);
    let counts = redone.counts_by(|node| (&node.name, why(node.reason)));
    let rows = counts.into_iter().sorted().map(|((name, why), times)| [cell(name), cell(times), cell(why)]);
    table(["REDO", "TIMES", "BECAUSE"], rows)
}

fn summary(plans: &[ForkPlan]) -> String {
    let redone: usize = plans.iter().map(|plan| plan.redo.len()).sum();
    let reused: usize = plans.iter().map(|plan| plan.reused).sum();
    let usage = units::total(plans.iter().map(|plan| plan.usage));
    let spent = units::spending(&usage).map(|spent| format!("; last time those took {spent}"));
    let remaining: Vec<_> = plans.iter().filter_map(|plan| plan.remaining).collect();
    let in_all = units::spending(&units::total(remaining.iter().copied().chain([usage])));
    let in_all = in_all.filter(|_| !remaining.is_empty()).map(|in_all| {
        format!("\nwith the {} rows that have not completed, it would take about {in_all}", remaining.len())
    });
    let (spent, in_all) = (spent.unwrap_or_default(), in_all.unwrap_or_default());
    format!("a fork would reuse {reused} and redo {redone}{spent}{in_all}")
}

fn why(reason: Reason) -> &'static str {
    match reason {
        Reason::Named => "you named it",
        Reason::Failed => "it failed",
        Reason::PromptChanged => "its prompt changed",
        Reason::ModelChanged => "its model changed",
        Reason::FileChanged => "a file that it reads has changed",
        Reason::Follows => "it follows one that is redone",
        Reason::NotReached => "the workflow calls it no more, or after a new call",
        _ => "it is unfinished",
    }
}
