//! The one policy for trying a statement again: while Postgres is away or a lock is held, and never
//! after any other error. `refusals.rs` tells the two apart.

use std::time::Duration;

use callboard_engine::{Error, Result};

const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The waits between the tries of one piece of work, for a loop that cannot use [`retry`].
#[derive(Debug, Default)]
pub struct Retry(Duration);

impl Retry {
    /// Waits until it is time for the next try, or gives `error` back if no try could succeed.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        if !error.is_database_down() {
            return Err(error);
        }
        tracing::debug!("{error}; trying again");
        self.0 = (self.0 * 2).clamp(FIRST_WAIT, LONGEST_WAIT);
        tokio::time::sleep(self.0).await;
        Ok(())
    }
}

/// Tries `work` until it succeeds or fails for good.
pub async fn retry<T, F: Future<Output = Result<T>>>(mut work: impl FnMut() -> F) -> Result<T> {
    let mut retry = Retry::default();
    loop {
        match work().await {
            Ok(done) => return Ok(done),
            Err(error) => retry.after(error).await?,
        }
    }
}
