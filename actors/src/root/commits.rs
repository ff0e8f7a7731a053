//! Saving what the machine has decided.
//!
//! One frame is in flight at a time, and all that happens meanwhile shares the next. The root never
//! waits for it, so a pause or a cancel always gets through.

use callboard_engine::codec;
use callboard_engine::machine::Effect;
use callboard_store::Appended;

use super::{Root, Stop};
use crate::services::ResultPhase;
use crate::telemetry::Observed;

impl Root {
    pub(super) fn flush(&mut self) -> Result<(), Stop> {
        while self.in_flight.is_none() && self.due.is_empty() {
            let Some((commit, summary)) = self.machine.take_commit(self.now) else {
                if !self.machine.is_owned() {
                    return Err(Stop::Released);
                }
                self.finish_restart();
                return Ok(());
            };
            self.perform_immediate();
            if commit.events.is_empty() && commit.pages.is_empty() {
                self.perform(commit.effects);
            } else {
                self.executor.append(self.frames.next(&commit, summary), self.me.clone());
                self.observed =
                    Observed::of(&commit.events, self.machine.tree(), self.scope.services.exporter.is_some());
                self.in_flight = Some((commit.effects, summary));
            }
        }
        Ok(())
    }

    pub(super) fn appended(&mut self, verdict: Appended) -> Result<(), Stop> {
        let Some((effects, summary)) = self.in_flight.take() else { return Ok(()) };
        match verdict {
            Appended::Written => {
                let delivered = effects.iter().filter_map(|effect| match effect {
                    Effect::Deliver(node) if summary.owned => Some(*node),
                    _ => None,
                });
                self.call_step_hook(ResultPhase::Saved, delivered)?;
                self.frames.written();
                let services = &self.scope.services;
                std::mem::take(&mut self.observed).publish(&services.meter, services.exporter.as_ref());
                self.perform(effects);
            }
            Appended::Behind { head } => {
                let lost = || Stop::Crashed(codec::damaged("Postgres has lost frames that it had flushed"));
                self.executor
                    .append(self.frames.again_after(head, summary).ok_or_else(lost)?, self.me.clone());
                self.in_flight = Some((effects, summary));
            }
            Appended::Fenced => return Err(Stop::TakenOver),
            Appended::Refused(cause) => return Err(Stop::Crashed(cause)),
        }
        Ok(())
    }
}
