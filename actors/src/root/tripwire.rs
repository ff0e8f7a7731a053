//! Crashing a run at a point that a test has chosen.

use callboard_engine::conversation::Entry;
use callboard_engine::machine::Effect;
use callboard_engine::{Code, Error};
use callboard_store::Appended;
use parking_lot::Mutex;

use super::{Root, RootMessage, Stop};

/// A point in a run, by the name of a node.
#[derive(Debug, PartialEq)]
pub enum Point {
    /// A tool's result or a model's reply has come, and is not saved.
    During(String),
    /// Its outcome is saved, and the body has not seen it.
    After(String),
    AfterEveryCall,
}

/// The points that have yet to be reached.
#[derive(Default)]
pub struct Tripwire(pub Mutex<Vec<Point>>);

impl Tripwire {
    fn trips(&self, reached: &Point) -> bool {
        let mut points = self.0.lock();
        let found = points.iter().position(|point| point == reached).map(|at| points.remove(at));
        found.is_some() || (matches!(reached, Point::After(_)) && points.contains(&Point::AfterEveryCall))
    }
}

impl Root {
    pub(super) fn check_tripwire(&self, message: &RootMessage) -> Result<(), Stop> {
        let Some(tripwire) = &self.tripwire else { return Ok(()) };
        let name = |node| self.machine.tree()[node].name.to_string();
        let reached = match (message, &self.in_flight) {
            (RootMessage::ToolEnded(attempt, _), _) => vec![Point::During(name(attempt.node))],
            (RootMessage::StageReported(attempt, entries, ..), _)
                if entries.iter().any(|entry| matches!(entry, Entry::Assistant(_))) =>
            {
                vec![Point::During(name(attempt.node))]
            }
            (RootMessage::Appended(Appended::Written), Some((effects, summary))) if summary.owned => {
                let after = |effect: &Effect| match effect {
                    Effect::Deliver(node) => Some(Point::After(name(*node))),
                    _ => None,
                };
                effects.iter().filter_map(after).collect()
            }
            _ => return Ok(()),
        };
        match reached.iter().filter(|point| tripwire.trips(point)).count() {
            0 => Ok(()),
            _ => Err(Stop::Crashed(Error::new(Code::TestRestart, "the test asked for a restart"))),
        }
    }
}
