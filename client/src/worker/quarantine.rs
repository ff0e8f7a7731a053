//! Keeps a run that kills its workers from getting its neighbours blocked with it.
//!
//! All the runs of a worker crash together, so their counts cannot tell which is to blame. A run whose
//! count is high therefore shares a worker with no other that has crashed, until it saves something.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// The crashes in a row, with nothing saved, that make a run a suspect.
const SUSPECT: u32 = 3;

#[derive(Default)]
pub(super) struct Quarantine(Arc<RwLock<()>>);

/// Permission to run on this worker.
pub(super) enum Pass {
    Clean,
    Crashed { _shared: OwnedRwLockReadGuard<()> },
    Suspect { _alone: OwnedRwLockWriteGuard<()> },
}

impl Quarantine {
    pub fn try_enter(&self, crashes: u32) -> Option<Pass> {
        match crashes {
            0 => Some(Pass::Clean),
            1..SUSPECT => self.0.clone().try_read_owned().ok().map(|_shared| Pass::Crashed { _shared }),
            _ => self.0.clone().try_write_owned().ok().map(|_alone| Pass::Suspect { _alone }),
        }
    }
}

impl Pass {
    /// Whether it may keep another run out.
    pub fn restricts(&self) -> bool {
        !matches!(self, Self::Clean)
    }
}
