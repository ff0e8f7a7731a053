//! Crashing a run at the points that a test has chosen.

use callboard_actors::ResultPhase;
use callboard_engine::{Code, Error, Raise, Result};
use parking_lot::Mutex;

#[derive(PartialEq)]
pub(super) enum Failpoint {
    /// The first time that a call of this name gets this far.
    At(ResultPhase, String),
    /// Whenever the outcome of any call is saved.
    AfterEveryCall,
}

/// The points that have yet to be reached.
#[derive(Default)]
pub(super) struct Failpoints(Mutex<Vec<Failpoint>>);

impl Failpoints {
    pub fn add(&self, point: Failpoint) {
        self.0.lock().push(point);
    }

    /// Fails if a point is set for this step of the call `name`.
    pub fn check(&self, step: ResultPhase, name: &str) -> Result<()> {
        let (mut points, here) = (self.0.lock(), Failpoint::At(step, name.to_owned()));
        let found = points.iter().position(|point| *point == here).map(|at| points.remove(at));
        if found.is_some() || (step == ResultPhase::Saved && points.contains(&Failpoint::AfterEveryCall)) {
            return Err(Error::new(Code::TestRestart, "the test asked for a restart"));
        }
        Ok(())
    }

    /// The name of a call whose point was never reached.
    pub fn missed(&self) -> Option<String> {
        self.0.lock().iter().find_map(|point| match point {
            Failpoint::At(_, name) => Some(name.clone()),
            Failpoint::AfterEveryCall => None,
        })
    }
}
