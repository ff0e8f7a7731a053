//! Looking at the database again and again.

use std::time::Duration;

use callboard_engine::Result;

/// Waits a little longer each time, up to a bound.
pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(2), longest }
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = self.next.mul_f32(1.3).min(self.longest);
    }

    /// Waits, and then looks. It gives nothing while Postgres is away: a run outlasts a restart of
    /// Postgres, and so does waiting for it.
    pub async fn then<T>(&mut self, look: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        self.wait().await;
        match look.await {
            Err(error) if error.is_database_down() => {
                tracing::debug!("{error}");
                Ok(None)
            }
            seen => seen.map(Some),
        }
    }
}
