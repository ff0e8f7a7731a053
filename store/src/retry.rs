//! The one policy for trying a statement again: while Postgres is away or a lock is held, and never
//! after any other error. `errors.rs` tells the two apart.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use callboard_engine::{Error, Result};

const WAITS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();

/// The waits between the tries of one piece of work, for a loop that cannot use [`retry`].
#[derive(Debug, Default)]
pub struct DatabaseRetry(Option<ExponentialBackoff>);

impl DatabaseRetry {
    /// Waits until it is time for the next try, or gives `error` back if no try could succeed.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        if !error.is_database_down() {
            return Err(error);
        }
        tracing::debug!("{error}; trying again");
        let wait = self.0.get_or_insert_with(|| WAITS.build()).next().ok_or(error)?;
        tokio::time::sleep(wait).await;
        Ok(())
    }
}

/// Tries `work` until it succeeds or fails for good.
pub async fn retry<T, F: Future<Output = Result<T>>>(mut work: impl FnMut() -> F) -> Result<T> {
    let mut retry = DatabaseRetry::default();
    loop {
        match work().await {
            Ok(done) => return Ok(done),
            Err(error) => retry.after(error).await?,
        }
    }
}
