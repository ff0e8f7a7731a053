//! What stages are doing right now, passed from their owner to watchers. None of it is saved.

use callboard_engine::{NodeId, Result};
use sqlx::postgres::PgListener;

use crate::errors::unavailable;
use crate::pool::Fetch;
use crate::{RunKey, Store, inbox};

/// What the owner of one run broadcasts.
pub struct ActivityFeed {
    store: Store,
    run: RunKey,
    listener: PgListener,
}

fn channel(run: RunKey) -> String {
    format!("callboard_activity_{}", run.0)
}

impl Store {
    /// Sends each of `messages` to the run's feeds. Each must be under 8,000 bytes, and unlike the others.
    pub async fn broadcast(&self, run: RunKey, messages: &[String]) -> Result<()> {
        let query = sqlx::query("SELECT pg_notify($1, message) FROM unnest($2::text[]) AS message");
        query.bind(channel(run)).bind(messages).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    pub async fn feed(&self, run: RunKey) -> Result<ActivityFeed> {
        Ok(ActivityFeed {
            store: self.clone(),
            run,
            listener: self.listen(&channel(run)).await.map_err(unavailable)?,
        })
    }
}

impl ActivityFeed {
    /// Asks the run's owner to broadcast `stage` for a while. It says whether the run could do more.
    pub async fn request(&mut self, stage: NodeId) -> Result<bool> {
        let query = sqlx::query_scalar(include_str!("../sql/watch.sql"));
        let query = query.bind(self.run.0).bind(stage.0 as i32).bind(inbox::CHANNEL);
        Ok(query.optional(&self.store.pool).await.map_err(unavailable)? == Some(true))
    }

    /// The next message. Those sent while the connection is down are lost.
    pub async fn next(&mut self) -> Result<String> {
        Ok(self.listener.recv().await.map_err(unavailable)?.payload().to_owned())
    }
}
