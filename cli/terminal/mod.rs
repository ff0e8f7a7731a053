//! The full-screen views: a run's graph, a stage's chat, the pickers and the form for inputs.

mod chrome;
mod drafts;
mod editor;
mod feed;
mod form;
mod graph;
mod list;
mod markdown;
mod nodes;
mod picker;
mod queue;
mod screen;
mod sheet;
mod stage;
mod text;
mod theme;
mod viewer;

use std::io::IsTerminal;

use callboard_client::{Client, Run, RunHandle, front};
use callboard_engine::{Code, Error, HasCode, Json, Raise, Result};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::Launchable;
use picker::{Picker, RunFilter};
use screen::Screen;
pub(crate) use viewer::Start;
use viewer::{ExitTo, Viewer};

use crate::inputs::Inputs;
use crate::process::{Context, Status, background};
use crate::{output, report};

/// What the journal says that the viewer's commands came through.
const VIA: &str = "viewer";

/// Whether a person is there to use a full screen.
fn is_available(cx: &Context) -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    !(cx.headless() || cx.json || background::is_background() || is_dumb)
}

/// Whether bare `resume` opens the picker, and does not print its list.
pub(crate) fn can_pick(cx: &Context) -> bool {
    is_available(cx) && std::io::stdout().is_terminal()
}

/// The run that the person wants resumed, if any. One that has ended for good opens read-only.
pub(crate) async fn pick_to_resume(cx: &Context) -> Result<Option<String>> {
    with_client(cx, async |client| {
        let mut picker = Picker::open(client, RunFilter::Stopped).await?;
        let mut screen = Screen::open()?;
        while let Some(run) = picker.choose(&mut screen).await? {
            if run.resumable {
                return Ok(Some(run.run_id));
            }
            match show(&mut screen, client, &run, Start::Graph).await {
                Ok(ExitTo::Back) => {}
                Ok(ExitTo::Quit) => break,
                Err(error) => picker.show_error(&error),
            }
        }
        Ok(None)
    })
    .await
}

/// `given`, and what the person adds if required inputs are missing from it.
pub(crate) async fn complete_inputs(cx: &Context, workflow: &Workflow, given: Json) -> Result<Json> {
    match form::Form::for_missing(workflow, &given)?.filter(|_| is_available(cx)) {
        Some(form) => form.fill(&mut Screen::open()?).await,
        None => Ok(given),
    }
}

/// All the inputs, if `given` lacks some, for a launch that another process will make.
pub(crate) async fn enter_inputs(
    cx: &Context,
    workflow: &str,
    given: &Inputs,
    may_ask: bool,
) -> Result<Option<Json>> {
    // A file may be a pipe, which that process could not read again.
    let has_files = given.file.is_some() || given.words.iter().any(|word| word.contains("=@"));
    if !may_ask || has_files || !is_available(cx) {
        return Ok(None);
    }
    let workflow = cx.client()?.workflow(workflow).await?;
    let Some(form) = form::Form::for_missing(&workflow, &given.read(&workflow)?)? else { return Ok(None) };
    form.fill(&mut Screen::open()?).await.map(Some)
}

/// Awaits `launch` and, if the workflow asks for that, shows its run until that stops or the person leaves.
pub(crate) async fn auto_attach(
    cx: &Context,
    workflow: &Workflow,
    launch: impl Future<Output = Result<RunHandle>>,
) -> Result<RunHandle> {
    let handle = launch.await?;
    if workflow.auto_attaches() && handle.runs_here() && is_available(cx) {
        let shown = with_client(cx, async |client| {
            let viewer = Viewer::open(client, handle.id(), Start::Launch).await?;
            viewer.run(&mut Screen::open()?).await
        });
        // The run has started, so an error of the viewer must not stop it.
        if let Some(error) = Box::pin(shown).await.err().filter(|error| !error.is(Code::RunIsBatch)) {
            output::warn(&error.code, &error.message);
        }
    }
    Ok(handle)
}

/// Shows a run from `start`, or a picker if no run is named.
pub(crate) async fn browse(cx: &Context, run: Option<&str>, start: Start<'_>) -> Result<Status> {
    if !is_available(cx) {
        let message = "the viewer needs a terminal, without --json or --no-input";
        return Err(Error::new(Code::NoTerminal, message)
            .with_help("`callboard status RUN --watch`, `stages`, `transcript` and `send` work anywhere"));
    }
    with_client(cx, async |client| {
        let Some(run) = run else {
            let mut picker = Picker::open(client, RunFilter::All).await?;
            return explore(&mut Screen::open()?, client, &mut picker, start).await.map(drop);
        };
        // What is wrong with the command is said before the screen is taken.
        match Viewer::open(client, run, start).await {
            Ok(viewer) => _ = viewer.run(&mut Screen::open()?).await?,
            Err(error) if error.is(Code::RunIsBatch) && !matches!(start, Start::Stage(_)) => {
                let mut rows =
                    Picker::open(client, RunFilter::Rows(front::run_id(client, run).await?)).await?;
                explore(&mut Screen::open()?, client, &mut rows, start).await?;
            }
            Err(error) => return Err(error),
        }
        if let Ok(Ok(run)) = tokio::time::timeout(viewer::LEAVE_TIMEOUT, client.status(run)).await {
            output::note(report::summary(&run));
        }
        Ok(())
    })
    .await?;
    Ok(Status::Done)
}

/// Shows each run that the person picks, until they leave the picker.
async fn explore(
    screen: &mut Screen,
    client: &Client,
    picker: &mut Picker,
    start: Start<'_>,
) -> Result<ExitTo> {
    while let Some(run) = picker.choose(screen).await? {
        match Box::pin(show(screen, client, &run, start)).await {
            Ok(ExitTo::Back) => {}
            Ok(ExitTo::Quit) => return Ok(ExitTo::Quit),
            Err(error) => picker.show_error(&error),
        }
    }
    Ok(if screen.is_quitting() { ExitTo::Quit } else { ExitTo::Back })
}

async fn show(screen: &mut Screen, client: &Client, run: &Run, start: Start<'_>) -> Result<ExitTo> {
    if run.batch.is_some() {
        let mut rows = Picker::open(client, RunFilter::Rows(run.run_id.clone())).await?;
        return explore(screen, client, &mut rows, start).await;
    }
    Viewer::open(client, &run.run_id, start).await?.run(screen).await
}

/// Runs `work` with a client whose commands the journal records as the viewer's.
async fn with_client<T>(cx: &Context, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
    let client = cx.builder().via(VIA).build()?;
    let result = work(&client).await;
    client.close().await;
    result
}
