//! Sorting sqlx's errors: an outage or a lock, which a retry can mend, or a statement that Postgres will never accept.

use callboard_engine::error::{database_down, database_locked};
use callboard_engine::{Code, Error, HasCode, Raise, describe};
use sqlx::postgres::PgDatabaseError;

/// The SQLSTATEs that blame the data: a bad value, a constraint, a size limit, a trigger, a corrupt page.
/// A full disk, a missing privilege or a read-only server can be put right while work in flight waits.
const PERMANENT: [&str; 6] = ["22", "23", "54", "P0", "XX001", "XX002"];

/// Those of a schema, table, column, function or type that is missing, in the way or of another type.
const OTHER_SCHEMA: [&str; 9] =
    ["3F000", "42P01", "42703", "42883", "42704", "42804", "42P07", "42723", "42710"];

/// Those that blame the server's state. A trigger that raises any other has refused the data.
const TRANSIENT: [&str; 7] = ["08", "25", "40", "53", "55P03", "57", "58"];

/// A lock that was not got in time, and a deadlock.
const LOCKED: [&str; 2] = ["55P03", "40P01"];

const DISK_FULL: &str = "53100";

/// The error to give if Postgres is up, and it is the statement that failed.
fn refusal(error: &sqlx::Error) -> Option<Error> {
    if matches!(error, sqlx::Error::ColumnDecode { .. } | sqlx::Error::ColumnNotFound(_)) {
        return Some(other_schema(error));
    }
    let error = error.as_database_error()?;
    let (state, cause) = (error.code()?, error.message());
    if OTHER_SCHEMA.contains(&&*state) {
        return Some(other_schema(cause));
    }
    if LOCKED.contains(&&*state) {
        return Some(database_locked());
    }
    if state == DISK_FULL {
        return Some(database_down(cause).with_help(
            "free some space on the database's disk; `callboard db status` shows where the private one is",
        ));
    }
    let is_in = |classes: &[&str]| classes.iter().any(|class| state.starts_with(class));
    let is_raised = error.try_downcast_ref().and_then(PgDatabaseError::routine) == Some("exec_stmt_raise");
    (is_in(&PERMANENT) || (is_raised && !is_in(&TRANSIENT)))
        .then(|| refused(format!("{cause} (SQLSTATE {state})")))
}

pub(crate) fn other_schema(cause: impl std::fmt::Display) -> Error {
    let message =
        format!("the schema `callboard` in this database is not the one that this build expects: {cause}");
    Error::new(Code::DatabaseSchemaMismatch, message).with_help(
        "use the build that made it, or undo the changes made to it; for a fresh start, set \
         CALLBOARD_DATABASE_URL or CALLBOARD_HOME to another place",
    )
}

/// Whether Postgres refused a statement for its data, so that the same statement may work on other rows.
pub fn is_refusal(error: &Error) -> bool {
    error.is(Code::DatabaseRefused)
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::DatabaseRefused, format!("Postgres refused a statement: {cause}")).with_help(
        "see the server's log, and look for damage, triggers or constraints in the schema `callboard`",
    )
}

/// For a write that met all its conditions and changed nothing, as when a trigger returns NULL.
pub(crate) fn skipped() -> Error {
    refused("it left the run's row as it was")
}

/// Our error for one of sqlx's: a refusal, or else that the database is down.
pub(crate) fn unavailable(error: sqlx::Error) -> Error {
    if let Some(refusal) = refusal(&error) {
        return refusal;
    }
    let cause = match &error {
        sqlx::Error::Decode(cause) if let Some(unreadable) = cause.downcast_ref::<Error>() => {
            return unreadable.clone();
        }
        sqlx::Error::Database(refusal) => refusal.message().to_owned(),
        sqlx::Error::Io(cause) => describe(cause),
        sqlx::Error::PoolTimedOut => "no connection could be made in time".to_owned(),
        other => describe(other),
    };
    database_down(cause).with_help(
        "check that the server in CALLBOARD_DATABASE_URL is up and takes this login; \
         for the private one, see `callboard db status`",
    )
}
