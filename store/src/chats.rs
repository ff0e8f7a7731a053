//! What is said to a stage after it has completed.

use callboard_engine::conversation::EntryPage;
use callboard_engine::{NodeId, Result, codec};

use crate::errors::unavailable;
use crate::pool::Fetch;
use crate::{RunKey, Store};

/// One page of a chat.
#[derive(Debug)]
pub struct ChatPage {
    pub place: i64,
    /// Whether it is a message that has yet to enter the conversation.
    pub waiting: bool,
    pub page: EntryPage,
}

impl Store {
    /// A stage's chat: the conversation, and then the messages that wait.
    pub async fn chat(&self, run: RunKey, stage: NodeId) -> Result<Vec<ChatPage>> {
        let query = "SELECT place, waiting, frame FROM callboard.chat_pages WHERE run = $1 AND stage = $2 ORDER BY waiting, place";
        let query = sqlx::query_as(query).bind(run.0).bind(stage.0 as i32);
        let rows: Vec<(i64, bool, Vec<u8>)> = query.all(&self.pool).await.map_err(unavailable)?;
        rows.into_iter()
            .map(|(place, waiting, frame)| Ok(ChatPage { place, waiting, page: codec::decode(&frame)? }))
            .collect()
    }

    /// Adds a page, and gives its place. Only the holder of the stage's lock adds one that is not `waiting`.
    pub async fn add_to_chat(
        &self,
        run: RunKey,
        stage: NodeId,
        waiting: bool,
        page: &EntryPage,
    ) -> Result<i64> {
        let query = "INSERT INTO callboard.chat_pages (run, stage, waiting, frame) VALUES ($1, $2, $3, $4) RETURNING place";
        let query = sqlx::query_scalar(query)
            .bind(run.0)
            .bind(stage.0 as i32)
            .bind(waiting)
            .bind(codec::encode(page));
        query.one(&self.pool).await.map_err(unavailable)
    }

    /// Moves a waiting message to the end of the conversation.
    pub async fn admit_to_chat(&self, run: RunKey, stage: NodeId, place: i64) -> Result<()> {
        let query = "UPDATE callboard.chat_pages SET waiting = false, place = DEFAULT WHERE run = $1 AND stage = $2 AND place = $3";
        let query = sqlx::query(query).bind(run.0).bind(stage.0 as i32).bind(place);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }
}
