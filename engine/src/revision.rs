//! What becomes of a call that differs from the saved one in its place.
//!
//! | The run goes on | Stage, question or child | Tool | `once` tool |
//! |-|-|-|-|
//! | By a person's resume, after an edit or with calls to retry | Runs | Runs | Blocks |
//! | By itself, on edited code | Blocks | Blocks | Blocks |
//! | On the same code with nothing retried | Blocks | Runs | Blocks |
//! | By a resume that says to redo or to keep such calls | As it says | As it says | As it says |

use crate::NodeId;
pub use crate::format::event::OnChange;

/// Why an unfinished call that has been replaced is skipped.
pub(crate) const REPLACED: &str = "the workflow now makes another call in its place";

/// A resume that would redo more finished stages than this blocks instead.
pub const MOST_REDONE: u32 = 10;

/// The latest edit or retry, which explains why a call may differ from one that was made before it.
///
/// It lasts until the body has caught up, so that a crash in between takes back no decision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Revision {
    /// The last node that was added before it.
    pub up_to: NodeId,
    /// What the person said who has resumed the run since, if anyone has.
    pub approval: Option<OnChange>,
    /// How many finished stages it has had redone.
    pub redone: u32,
}

/// What is at stake if a changed call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stake {
    /// A repeatable tool runs again.
    Nothing,
    /// A model is paid, or a person asked, again.
    Answer,
    /// A `once` tool takes effect again.
    Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Run,
    Keep,
    Block,
}

/// The table above.
pub fn rule(revision: Option<Revision>, stake: Stake) -> Ruling {
    match (revision.map(|revision| revision.approval), stake) {
        (Some(Some(OnChange::Redo)), _) => Ruling::Run,
        (Some(Some(OnChange::Keep)), _) => Ruling::Keep,
        (_, Stake::Effect) | (Some(None), _) | (None, Stake::Answer) => Ruling::Block,
        (Some(Some(OnChange::Usual)), _) | (None, Stake::Nothing) => Ruling::Run,
    }
}

#[test]
fn each_way_of_going_on_has_its_rulings() {
    use Ruling::{Block, Keep, Run};
    let revised = |approval| Some(Revision { up_to: NodeId(1), approval, redone: 0 });
    for (revision, rulings) in [
        (revised(Some(OnChange::Usual)), [Run, Run, Block]),
        (revised(None), [Block, Block, Block]),
        (None, [Block, Run, Block]),
        (revised(Some(OnChange::Redo)), [Run, Run, Run]),
        (revised(Some(OnChange::Keep)), [Keep, Keep, Keep]),
    ] {
        let stakes = [Stake::Answer, Stake::Nothing, Stake::Effect];
        assert_eq!(stakes.map(|stake| rule(revision, stake)), rulings, "{revision:?}");
    }
}
