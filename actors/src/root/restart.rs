//! Replaying a run in place after the process of one of its bodies has died.

use callboard_engine::machine::Input;

use super::{Root, RootMessage};

/// How far a restart has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Restart {
    /// Requests of the old bodies may still come.
    Stopping,
    Ready,
}

impl Root {
    pub(super) fn begin_restart(&mut self) {
        self.restart = Some(Restart::Stopping);
        self.feed(Input::Restart);
        let (bodies, me) = (std::mem::take(&mut self.bodies), self.me.clone());
        bodies.values().for_each(|body| body.kill());
        (self.asked, self.subagent_work, self.external_agents) = Default::default();
        tokio::spawn(async move {
            for body in bodies.values() {
                let _ = body.kill_and_wait(None).await;
            }
            let _ = me.cast(RootMessage::BodiesStopped);
        });
    }

    /// Call it only when the whole tree is saved, as the new body is handed the tree's results. For the
    /// same reason a paused run waits for its resume.
    pub(super) fn finish_restart(&mut self) {
        if self.restart == Some(Restart::Ready) && !self.machine.tree().held {
            self.restart = None;
            self.start_body(&self.me.get_cell(), self.entry.clone());
        }
    }
}
