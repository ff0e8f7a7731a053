//! One attempt at a `ctx.tool`.

use std::sync::Arc;

use callboard_engine::machine::{Attempt, Input};
use callboard_engine::{CallKey, Code, Error, Raise, text};
use callboard_sdk::runtime::{ToolWork, contain};

use crate::protocol::RootRef;
use crate::scope::RunScope;

pub(crate) async fn attempt(
    root: RootRef,
    scope: Arc<RunScope>,
    attempt: Attempt,
    key: CallKey,
    work: ToolWork,
) {
    let mut result = contain("the tool", async {
        let running = work.attempt(attempt.number, key);
        let Some(limit) = work.timeout else { return running.await };
        tokio::time::timeout(limit, running).await.unwrap_or_else(|_| {
            let mut error =
                Error::new(Code::ToolTimeout, format!("the tool timed out after {} ms", limit.as_millis()));
            error.name = Some("TimeoutError".into());
            Err(error)
        })
    })
    .await;
    if let Err(error) = &mut result {
        text::redact(error, &|text| scope.services.agent.mask(text));
    }
    let _ = root.cast(Input::ToolEnded(attempt, result).into());
}
