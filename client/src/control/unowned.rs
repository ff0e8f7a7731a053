//! Changing a run that has no live owner: a command, a resume, a claim.
//!
//! The process gives inputs to a machine of its own, and then saves the events as one frame. The statement that
//! writes it checks that nobody has changed the run since it was read, so a caller that loses reads it again.

use callboard_actors::RunStart;
use callboard_engine::event::Event;
use callboard_engine::machine::{Environment, Input, RunMachine, Summary};
use callboard_engine::tree::Tree;
use callboard_engine::{Json, Result, codec};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{RunPlace, check_answer, now, wording};
use callboard_store::{Claimant, Lease, RunRow, Store};

/// A run as it was read, with changes that are not saved yet. They all have the same time.
pub(crate) struct UnownedRun {
    machine: RunMachine,
    now: u64,
}

/// What came of [`UnownedRun::save`].
pub(crate) enum SaveOutcome {
    /// The inputs changed nothing.
    Nothing,
    /// Another process changed the run first, so nothing was written.
    Overtaken,
    Written(Lease),
}

impl UnownedRun {
    pub fn new(tree: Tree) -> Self {
        Self::at(tree, now())
    }

    pub fn at(tree: Tree, now: u64) -> Self {
        let environment = Environment { wording, check_answer, ..Environment::default() };
        Self { machine: RunMachine::new(tree, now).with_environment(environment), now }
    }

    pub fn tree(&self) -> &Tree {
        self.machine.tree()
    }

    pub fn handle(&mut self, input: Input) -> Result<()> {
        self.machine.handle(self.now, input)
    }

    /// The events of the inputs so far, for a caller that saves them with a statement of its own.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.machine.take_commit(self.now).map(|(commit, _)| commit.events).unwrap_or_default()
    }

    /// Adds the events to the journal of `row`. If they claim the run, it is for `claimant`.
    pub async fn save(
        &mut self,
        store: &Store,
        row: &RunRow,
        claimant: Option<Claimant<'_>>,
    ) -> Result<SaveOutcome> {
        let events = self.take_events();
        if events.is_empty() {
            return Ok(SaveOutcome::Nothing);
        }
        let lease = store.claim(row, claimant, &codec::encode(&events), &Summary::of(self.tree())).await?;
        Ok(lease.map_or(SaveOutcome::Overtaken, SaveOutcome::Written))
    }

    /// What the run's actors start from, once a claim is saved. `row` is the run before that, unless it is new.
    pub fn into_start(
        self,
        lease: Lease,
        row: Option<&RunRow>,
        workflow: Workflow,
        inputs: Json,
    ) -> RunStart {
        let (head, is_row) = row.map_or((0, false), |row| (row.head + 1, row.batch.is_some()));
        let place = RunPlace::root(&self.tree().launch, inputs);
        RunStart { machine: self.machine, lease, head, workflow, place, headless: false, is_row }
    }
}
