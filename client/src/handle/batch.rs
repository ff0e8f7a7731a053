//! What the task that starts a batch's rows shares with the batch's handles.

use std::collections::HashSet;

use callboard_engine::Result;
use callboard_engine::event::Warning;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Run;

const MOST_WARNINGS: usize = 100;

/// A batch that this process owns, as its handle sees it.
#[derive(Default)]
pub(crate) struct OwnedBatch {
    pub quit: watch::Sender<bool>,
    pub ended: watch::Sender<Option<Result<()>>>,
    /// Each once, in the order that they came.
    warnings: Mutex<(Vec<Warning>, HashSet<Warning>)>,
}

impl OwnedBatch {
    pub fn quit(&self) {
        self.quit.send_replace(true);
    }

    pub async fn ended(&self) -> Result<()> {
        let ended = self.ended.subscribe().wait_for(Option::is_some).await.map(|ended| ended.clone());
        ended.ok().flatten().unwrap_or(Ok(()))
    }

    /// `batch`, with all that it has warned of here.
    pub fn with_warnings(&self, mut batch: Run) -> Run {
        self.warn(std::mem::take(&mut batch.warnings));
        batch.warnings.clone_from(&self.warnings.lock().0);
        batch
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = Warning>) {
        let (all, known) = &mut *self.warnings.lock();
        for warning in warnings {
            // Past the limit, the first warning of each code is still kept.
            let is_new_code =
                || all.len() < 10 * MOST_WARNINGS && all.iter().all(|own| own.code != warning.code);
            if (all.len() < MOST_WARNINGS || is_new_code()) && known.insert(warning.clone()) {
                all.push(warning);
            }
        }
    }
}
