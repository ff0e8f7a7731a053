//! How a root ends, and what its caller is told.

use callboard_engine::{Code, Error, Raise, Result};
use callboard_store::retry;

use super::Root;
use crate::executor::Executor;

/// Why a root stops.
pub(super) enum Stop {
    /// It has let go of the run, and that is saved.
    Released,
    TakenOver,
    Crashed(Error),
}

impl Root {
    pub(super) async fn stop(&mut self, stop: Stop) -> Result<()> {
        self.external_agents.clear();
        self.budgets.sync_shared().await;
        let id = &self.scope.id;
        match stop {
            Stop::Released => {
                callboard_workspace::worktree::remove_settled(self.machine.tree(), self.scope.dir()).await;
                Ok(())
            }
            Stop::TakenOver => {
                Err(Error::new(Code::RunTakenOver, format!("another process has taken over run {id}"))
                    .with_help(format!("follow it with `callboard wait {id}`")))
            }
            Stop::Crashed(cause) => {
                let Executor { store, registration, .. } = &*self.executor;
                let lease = self.frames.lease();
                if let Err(error) = retry(|| store.give_back(lease, &registration.id)).await {
                    tracing::warn!(code = %error.code, "this process cannot let go of run {id}: {error}");
                }
                let mut error = Error::new(Code::RunCrashed, format!("run {id} crashed: {cause}"));
                error.errors = vec![cause];
                Err(error.with_help(format!("carry it on with `callboard resume {id}`")))
            }
        }
    }
}
