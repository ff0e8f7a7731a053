//! The folders in which runs were launched, from which their projects follow.

use std::path::{Path, PathBuf};

use callboard_engine::event::LaunchRecord;
use callboard_engine::tree::Tree;
use callboard_engine::{Result, codec};

use crate::errors::unavailable;
use crate::parameters::{column, text};
use crate::pool::Fetch;
use crate::{RunKey, RunRow, Store};

/// How many launches are read at once to find their folders.
const PAGE: i64 = 200;

/// Gives the rows `$1` of a table the folders `$2`. One that is locked is left for the next time.
macro_rules! save_folders {
    ($table:literal) => {
        concat!(
            "WITH free AS (SELECT key FROM callboard.",
            $table,
            " WHERE key = ANY ($1) AND cwd IS NULL FOR NO KEY UPDATE SKIP LOCKED) UPDATE callboard.",
            $table,
            " AS saved SET cwd = found.cwd FROM unnest($1::bigint[], $2::text[]) AS found (key, cwd), free
            WHERE saved.key = found.key AND free.key = found.key"
        )
    };
}

/// A folder in which runs or batches were launched.
#[derive(Debug)]
pub struct LaunchFolder {
    pub cwd: String,
    /// The workflow and id of one of those runs that is likely to have files.
    pub sample: Option<(String, String)>,
}

impl Store {
    pub async fn folders(&self) -> Result<Vec<LaunchFolder>> {
        let read = async || {
            let query = sqlx::query_as::<_, (Option<String>, Option<String>, Option<String>)>(include_str!(
                "../sql/folders.sql"
            ));
            query.all(&self.pool).await.map_err(unavailable)
        };
        let mut rows = read().await?;
        if rows.iter().any(|(cwd, ..)| cwd.is_none()) {
            self.fill_in_folders().await?;
            rows = read().await?;
        }
        Ok(rows
            .into_iter()
            .filter_map(|(cwd, workflow, id)| Some(LaunchFolder { cwd: cwd?, sample: workflow.zip(id) }))
            .collect())
    }

    /// Format 1 kept the folder only inside the launch, where SQL cannot read it.
    async fn fill_in_folders(&self) -> Result<()> {
        let runs = "SELECT key, frame FROM callboard.runs JOIN callboard.journal ON run = key AND stream = 0 AND seq = 0
            WHERE cwd IS NULL AND batch IS NULL AND key > $1 ORDER BY key LIMIT $2";
        self.fill_in(save_folders!("runs"), runs, |frame| Ok(Tree::load([frame])?.launch)).await?;
        let batches = "SELECT key, launch_frame FROM callboard.batches WHERE cwd IS NULL AND key > $1 ORDER BY key LIMIT $2";
        self.fill_in(save_folders!("batches"), batches, codec::decode).await
    }

    async fn fill_in(
        &self,
        update: &'static str,
        select: &'static str,
        decode: fn(&[u8]) -> Result<LaunchRecord>,
    ) -> Result<()> {
        let mut after = 0_i64;
        loop {
            let frames = sqlx::query_as(select).bind(after).bind(PAGE).all(&self.pool).await;
            let frames: Vec<(i64, Vec<u8>)> = frames.map_err(unavailable)?;
            let Some((last, _)) = frames.last() else { return Ok(()) };
            after = *last;
            // One that cannot be read is in no project.
            let cwds = column(&frames, |(_, frame)| {
                text(&decode(frame).map_or_else(|_| PathBuf::new(), |launch| launch.cwd))
            });
            let query = sqlx::query(update).bind(column(&frames, |(key, _)| *key)).bind(cwds);
            query.run(&self.pool).await.map_err(unavailable)?;
        }
    }

    /// Saves that the project of a run that is in no batch has moved.
    pub async fn move_run(&self, run: RunKey, cwd: &Path) -> Result<()> {
        let query = sqlx::query("UPDATE callboard.runs SET cwd = $2 WHERE key = $1 AND batch IS NULL");
        query.bind(run.0).bind(text(cwd)).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// The run as it was launched, before any move or resume.
    pub async fn load_as_launched(&self, run: &RunRow) -> Result<Tree> {
        let mut at_launch = run.clone();
        at_launch.head = 0;
        self.load(&at_launch).await
    }
}
