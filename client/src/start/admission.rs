//! What every way of starting a run shares: a launch, a resume, a fork, a batch and a worker's claim.

use callboard_engine::event::{self, Event};
use callboard_engine::{Code, Error, Json, Raise, Result, check_run_id, codec};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::Launchable;
use callboard_store::{Admission, RunRow};

use crate::handle::RunHandle;

/// What became of saving a new run.
pub(crate) enum Admitted {
    New(RunHandle),
    /// This run has its id.
    IdTaken(Box<RunRow>),
}

/// A new run that has no owner, whose first frame is its launch and then `events`.
pub(crate) fn admission_of(
    launch: event::LaunchRecord,
    events: impl IntoIterator<Item = Event>,
) -> Admission {
    let (id, uid, workflow) = (launch.id.clone(), launch.uid.to_string(), launch.workflow.clone());
    let (cwd, queue) = (Some(launch.cwd.clone()), launch.options.queue.clone());
    let events: Vec<_> = [Event::Launched(Box::new(launch))].into_iter().chain(events).collect();
    Admission { id, uid, workflow, cwd, queue, owner: None, frame: codec::encode(&events) }
}

pub(crate) fn check_queue(name: &str) -> Result<()> {
    check_run_id(name).map_err(|error| {
        Error::new(Code::InvalidQueue, format!("{name:?} cannot be a queue's name"))
            .with_help(error.help.as_deref().unwrap_or_default())
    })
}

/// Refuses to repeat a launch for a queue that is not the first launch's.
pub(crate) fn check_same_queue(id: &str, first: Option<&str>, again: &event::RunOptions) -> Result<()> {
    if again.queue.is_none() || again.queue.as_deref() == first {
        return Ok(());
    }
    let first = first.map_or("no queue".into(), |queue| format!("the queue {queue}"));
    Err(Error::new(Code::RunIdTaken, format!("{id} was launched for {first}"))
        .with_help(format!("choose another id, or carry it on with `callboard resume {id}`")))
}

/// The journal keeps paths as text.
pub(crate) fn check_paths(launch: &event::LaunchRecord) -> Result<()> {
    match launch.file.iter().chain([&launch.cwd]).find(|path| path.to_str().is_none()) {
        Some(path) => Err(Error::new(Code::InvalidPath, format!("the path {} is not UTF-8", path.display()))
            .with_help("rename the folder, or launch from another")),
        None => Ok(()),
    }
}

/// The run's inputs as `workflow` now takes them. The worktree that they ask for is set up.
pub(crate) async fn prepare(workflow: &Workflow, launch: &event::LaunchRecord) -> Result<Json> {
    let inputs = workflow.resolve_inputs(&launch.inputs)?;
    workflow.set_up_worktree(&inputs, &launch.cwd).await.map(|()| inputs)
}

/// Finishes `work` even if its caller stops waiting. Between saving a claim and starting the actors, that
/// would leave a run with a live owner and nothing to run it.
pub(crate) async fn uninterrupted<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Error::wrap(Code::ExecutorFailed, error))?
}
