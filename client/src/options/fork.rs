//! The options of a fork.

use callboard_engine::event::RunOptions;

use super::resume::Resume;

/// What [`Client::fork`](crate::Client::fork) does again. It also does whatever the original run had yet to do.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Fork {
    pub(crate) from: Vec<String>,
    pub(crate) failed: bool,
    pub(crate) changed: bool,
    pub(crate) id: Option<String>,
    pub(crate) queue: Option<String>,
    pub(crate) resume: Resume,
}

impl Fork {
    /// A fork that redoes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Redoes this node, or those that match this glob, and what follows.
    pub fn from(mut self, stage: impl Into<String>) -> Self {
        self.from.push(stage.into());
        self
    }

    /// With `true`, redoes every node that failed, and what follows.
    pub fn failed(self, failed: bool) -> Self {
        Self { failed, ..self }
    }

    /// With `true`, redoes every stage whose prompt or model would now differ, and what follows. To find
    /// them the workflow's body is replayed, and no model or tool is called.
    pub fn changed(self, changed: bool) -> Self {
        Self { changed, ..self }
    }

    /// Gives the new run this id. Forking again with it gives a handle on that run.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Runs the fork with these options in place of the original's, as a resume would.
    pub fn with(self, resume: Resume) -> Self {
        Self { resume, ..self }
    }

    /// Leaves the fork to the workers of this queue. Without it a fork runs here, wherever the original ran.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    /// What it takes over of the original's options.
    pub(crate) fn inherits(&self, options: &RunOptions) -> RunOptions {
        RunOptions { shared_budget: None, queue: self.queue.clone(), ..options.clone() }
    }
}
