//! Waiting for the next change, and how often to read for it.
//!
//! A subscriber polls. A notification would add work to every commit, would not pass a pooler in transaction
//! mode, and would not come when an owner dies.

use std::time::{Duration, Instant};

use callboard_engine::Result;
use tokio::time::{Sleep, sleep};

/// Something that changes, and remembers how much of that it has given.
pub trait Topic {
    /// What a subscriber is given.
    type Change;

    /// Reads once. It gives nothing if nothing has changed since the last read.
    fn read(&mut self) -> impl Future<Output = Result<Option<Self::Change>>> + Send;
}

/// How long a subscriber rests between reads.
///
/// It rests for a gap, which grows with each read from its first length to its longest. If a multiple of the
/// last read's duration is longer, it rests for that, so that following a huge run or batch does not slow it.
#[derive(Clone, Copy, Debug)]
pub struct PollInterval {
    gap: Duration,
    longest_gap: Duration,
    read_multiple: u32,
    longest_rest: Duration,
}

impl PollInterval {
    /// For an owner's answer to a command.
    pub(crate) const REPLY: Self = Self::new(2, 50, 0, 0);
    /// For the next frames of a journal, or for an owner that is about to let go.
    pub(crate) const SOON: Self = Self::new(2, 100, 0, 0);
    /// For the end of a run.
    pub(crate) const RUN_END: Self = Self::new(2, 200, 0, 0);
    /// For the end of a batch, which takes counting its rows.
    pub(crate) const BATCH_END: Self = Self::new(2, 200, 6, 6_000);
    /// For open questions, and the progress of a run in this process.
    pub const PROGRESS: Self = Self::new(100, 100, 10, 5_000);
    /// For the progress of a run in another process.
    pub const REMOTE_PROGRESS: Self = Self::new(1_000, 1_000, 10, 5_000);
    /// For a run's graph on the screen.
    pub const VIEWER: Self = Self::new(150, 150, 3, 2_000);
    /// For `status --watch`.
    pub const STATUS: Self = Self::new(250, 250, 5, 60_000);
    /// For a list of runs on the screen.
    pub const LIST: Self = Self::new(500, 500, 10, 5_000);

    const fn new(gap_ms: u64, longest_gap_ms: u64, read_multiple: u32, longest_rest_ms: u64) -> Self {
        Self {
            gap: Duration::from_millis(gap_ms),
            longest_gap: Duration::from_millis(longest_gap_ms),
            read_multiple,
            longest_rest: Duration::from_millis(longest_rest_ms),
        }
    }

    fn next_rest(&mut self, last_read: Duration) -> Duration {
        let rest = self.gap.max((last_read * self.read_multiple).min(self.longest_rest));
        self.gap = self.gap.mul_f32(1.3).min(self.longest_gap);
        rest
    }
}

/// Reads a topic again and again.
pub struct Subscriber<T> {
    /// What it follows.
    pub topic: T,
    pace: PollInterval,
    last_read: Duration,
}

impl<T: Topic> Subscriber<T> {
    /// Follows `topic` from where that has got to.
    pub fn new(topic: T, pace: PollInterval) -> Self {
        Self { topic, pace, last_read: Duration::ZERO }
    }

    /// Waits for the next change. A run outlasts a restart of Postgres, and so does this.
    pub async fn next(&mut self) -> Result<T::Change> {
        loop {
            match self.poll().await {
                Ok(Some(change)) => return Ok(change),
                Ok(None) => {}
                Err(error) if error.is_database_down() => tracing::debug!("{error}"),
                Err(error) => return Err(error),
            }
        }
    }

    /// Rests, and reads once. This is for callers that have a deadline, or that report an outage.
    pub async fn poll(&mut self) -> Result<Option<T::Change>> {
        self.rest().await;
        self.read().await
    }

    /// Ends when the next read is due. A screen races this against its keys, which then never cut a read short.
    pub fn rest(&mut self) -> Sleep {
        sleep(self.pace.next_rest(self.last_read))
    }

    /// Reads at once.
    pub async fn read(&mut self) -> Result<Option<T::Change>> {
        let began = Instant::now();
        let change = self.topic.read().await;
        self.last_read = began.elapsed();
        change
    }
}
