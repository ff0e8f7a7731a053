//! Creating and upgrading the schema, safely when many processes start at once.

use std::time::Duration;

use callboard_engine::{Code, Digest, Error, Raise, Result};
use sqlx::{Executor, PgConnection, Row};

use crate::errors::{other_schema, unavailable};
use crate::lock_file::holder_is_dead;
use crate::pool::{timed, within};

struct Migration {
    sql: &'static str,
    /// Whether the builds before it cannot work with its schema. It then waits for their leases to end.
    breaking: bool,
}

/// A released migration never changes.
const MIGRATIONS: &[Migration] = &[
    Migration { sql: include_str!("../migrations/1_runs.sql"), breaking: false },
    Migration { sql: include_str!("../migrations/2_upgrades.sql"), breaking: true },
];

const TIMEOUT: Duration = Duration::from_secs(60);

/// The level is named so that each statement sees what was committed while an earlier one waited for a lock.
const PREPARE: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL client_min_messages = warning;
    SELECT pg_advisory_xact_lock(hashtext('callboard migrations'));
    DO $$ BEGIN
        -- Asked first, because IF NOT EXISTS still needs the right to create schemas.
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'callboard') THEN CREATE SCHEMA callboard; END IF;
    END $$;
    CREATE TABLE IF NOT EXISTS callboard.migrations (
        version integer PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT now()
    )";

/// Nobody takes a lease from here until the commit. A deadlock with a reader of both tables ends this
/// statement or the reader's, before anything has changed.
const LOCK_OUT_EXECUTORS: &str = "LOCK callboard.runs, callboard.batches, callboard.executors";
const DEADLOCK: &str = "40P01";

const RECORD: &str = "
    INSERT INTO callboard.migrations (version, checksum, breaking)
    SELECT version, checksum, breaking
    FROM unnest($1::text[], $2::boolean[]) WITH ORDINALITY AS known (checksum, breaking, version)
    ON CONFLICT (version) DO UPDATE SET checksum = excluded.checksum, breaking = excluded.breaking";

impl Migration {
    fn checksum(&self) -> String {
        Digest::of(self.sql.lines()).to_string()
    }
}

pub(crate) async fn apply(connection: &mut PgConnection) -> Result<()> {
    match within(TIMEOUT, recorded(connection)).await {
        Ok(recorded) if pending(&recorded)?.is_empty() => return Ok(()),
        Ok(_) | Err(sqlx::Error::Database(_)) => {}
        Err(error) => return Err(unavailable(error)),
    }
    let pending = begin(connection).await?;
    for migration in pending {
        timed(TIMEOUT, connection.execute(sqlx::raw_sql(migration.sql))).await?;
    }
    if !pending.is_empty() {
        let (checksums, breaking): (Vec<_>, Vec<_>) =
            MIGRATIONS.iter().map(|migration| (migration.checksum(), migration.breaking)).unzip();
        timed(TIMEOUT, connection.execute(sqlx::query(RECORD).bind(checksums).bind(breaking))).await?;
    }
    timed(TIMEOUT, connection.execute(sqlx::raw_sql("COMMIT"))).await.map(drop)
}

/// Opens the transaction in which the migrations that it gives can be applied.
async fn begin(connection: &mut PgConnection) -> Result<&'static [Migration]> {
    loop {
        timed(TIMEOUT, connection.execute(sqlx::raw_sql(PREPARE))).await?;
        let recorded = timed(TIMEOUT, recorded(connection)).await?;
        let pending = pending(&recorded)?;
        if recorded.is_empty() || !pending.iter().any(|migration| migration.breaking) {
            return Ok(pending);
        }
        // Also before the lock, so that a refusal does not hold up the processes that it names.
        check_no_leases(connection).await?;
        match within(TIMEOUT, connection.execute(sqlx::raw_sql(LOCK_OUT_EXECUTORS))).await {
            Ok(_) => return check_no_leases(connection).await.map(|()| pending),
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(DEADLOCK) => {
                timed(TIMEOUT, connection.execute(sqlx::raw_sql("ROLLBACK"))).await?;
            }
            Err(error) => return Err(unavailable(error)),
        }
    }
}

/// The checksum of each migration that the database has had, and whether it is breaking.
async fn recorded(connection: &mut PgConnection) -> sqlx::Result<Vec<(Option<String>, bool)>> {
    // Not prepared, so that it also works behind a pooler. The first migration has neither column.
    let rows =
        connection.fetch_all(sqlx::raw_sql("SELECT * FROM callboard.migrations ORDER BY version")).await?;
    Ok(rows
        .iter()
        .map(|row| (row.try_get("checksum").ok(), row.try_get("breaking").unwrap_or(true)))
        .collect())
}

/// The migrations that the database lacks, unless it has had one that this build cannot work with.
fn pending(recorded: &[(Option<String>, bool)]) -> Result<&'static [Migration]> {
    for (place, (checksum, breaking)) in recorded.iter().enumerate() {
        let version = place + 1;
        match MIGRATIONS.get(place) {
            Some(known) if checksum.as_ref().is_some_and(|checksum| *checksum != known.checksum()) => {
                return Err(other_schema(format!("its migration {version} has another checksum")));
            }
            None if *breaking => {
                let message = format!("a newer callboard has upgraded this database (migration {version})");
                return Err(Error::new(Code::DatabaseSchemaNewer, message)
                    .with_help("upgrade callboard on this machine"));
            }
            _ => {}
        }
    }
    Ok(MIGRATIONS.get(recorded.len()..).unwrap_or_default())
}

async fn check_no_leases(connection: &mut PgConnection) -> Result<()> {
    // By position, as the column of an executor's name has been renamed.
    let leases = "SELECT process, lock_file FROM callboard.executors AS leases (id, process)
        WHERE lease_until > clock_timestamp() ORDER BY process";
    let leases: Vec<(String, String)> = timed(TIMEOUT, sqlx::query_as(leases).fetch_all(connection)).await?;
    let live = leases.into_iter().filter(|(_, lock_file)| !holder_is_dead(lock_file.as_ref()));
    let names: Vec<_> = live.map(|(name, _)| name).collect();
    if names.is_empty() {
        return Ok(());
    }
    let message =
        format!("the database cannot be upgraded while an older callboard runs on {}", names.join(", "));
    Err(Error::new(Code::UpgradeBlocked, message).with_help(
        "stop each of them with Ctrl-C or `kill PID`, which leaves its runs resumable, and repeat this command; \
         one that has died on another machine counts until its lease runs out",
    ))
}
