//! What a stage reads before it starts, and writes when it has its answer.

use std::path::Path;

use callboard_engine::conversation::{Conversation, EntryPage, before_turn};
use callboard_engine::message::Message;
use callboard_engine::{Code, Error, NodeId, Raise, Result};
use callboard_sdk::runtime::{Runtime, write_output};
use callboard_sdk::transcript;
use callboard_store::retry;

use super::StageContext;
use crate::scope::RunScope;

/// A stage's saved conversation. If Postgres is away, it waits.
pub(super) async fn conversation(scope: &RunScope, stage: NodeId) -> Result<Vec<EntryPage>> {
    retry(|| scope.store.conversation(scope.key, stage)).await
}

/// The messages behind a transcript file: from the journal if it is this run's, or else from the file.
pub(super) async fn inherit(scope: &RunScope, file: &Path, before: Option<NodeId>) -> Result<Vec<Message>> {
    if let Some(stage) = scope.stage_of_transcript(file) {
        let mut forked = Conversation::default();
        before_turn(conversation(scope, stage).await?, |turn| before.is_some_and(|first| turn >= first))
            .into_iter()
            .flat_map(|page| page.entries)
            .for_each(|entry| forked.push(entry));
        return Ok(forked.messages().to_vec());
    }
    let (folders, path) = (scope.sandbox().folders.clone(), file.to_owned());
    let reading = tokio::task::spawn_blocking(move || folders.read_to_string(&path)).await;
    let read = reading.unwrap_or_else(|panic| Err(panic.into())).map_err(Error::from);
    read.and_then(|text| transcript::import(&text)).map_err(|error| {
        Error::new(Code::ForkFailed, format!("cannot fork from {}: {error}", file.display()))
            .with_help("fork from the session file of an earlier result")
    })
}

/// Writes the answer's file, if it has one, and the transcript's.
pub(super) async fn write(context: &StageContext, answer: String, transcript: String) -> Result<()> {
    let (scope, work, stage) = (context.scope.clone(), context.work.clone(), context.stage);
    let writing = tokio::task::spawn_blocking(move || {
        // The transcript is only an export, which `callboard transcript` can make again.
        let (folders, file) = (&scope.sandbox().folders, work.transcript_path(&scope, stage));
        let exported =
            scope.create_dir().and_then(|_| Ok(folders.write_private(&file, transcript.as_bytes())?));
        exported.unwrap_or_else(|error| tracing::debug!("no transcript file for {stage}: {error}"));
        work.output_path(&scope, stage).iter().try_for_each(|path| write_output(folders, path, &answer))
    });
    writing.await.map_err(|error| Error::wrap(Code::OutputFailed, error))?
}
