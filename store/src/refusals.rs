//! Statements that Postgres will never accept, so that trying them again would only hold up others.

use callboard_engine::{Error, Result};

use crate::{Append, Appended, Line};

const DATABASE_REFUSED: &str = "DATABASE_REFUSED";
const DATABASE_SCHEMA_MISMATCH: &str = "DATABASE_SCHEMA_MISMATCH";

/// The SQLSTATEs that blame the data: a bad value, a constraint, a size limit, a trigger, a corrupt page.
/// A full disk, a missing privilege or a read-only server can be put right while work in flight waits.
const FOR_GOOD: [&str; 6] = ["22", "23", "54", "P0", "XX001", "XX002"];

/// Those of a schema, table, column, function or type that is missing, in the way or of another type.
const OTHER_SCHEMA: [&str; 9] =
    ["3F000", "42P01", "42703", "42883", "42704", "42804", "42P07", "42723", "42710"];

const DISK_FULL: &str = "53100";

/// The error to give if Postgres is up, and it is the statement that failed.
pub(crate) fn refusal(error: &sqlx::Error) -> Option<Error> {
    if matches!(error, sqlx::Error::ColumnDecode { .. } | sqlx::Error::ColumnNotFound(_)) {
        return Some(other_schema(error));
    }
    let error = error.as_database_error()?;
    let (state, cause) = (error.code()?, error.message());
    if OTHER_SCHEMA.contains(&&*state) {
        return Some(other_schema(cause));
    }
    if state == DISK_FULL {
        return Some(Error::database_down(cause).with_help(
            "free some space on the database's disk; `callboard db status` shows where the private one is",
        ));
    }
    FOR_GOOD.iter().any(|class| state.starts_with(class)).then(|| {
        let message = format!("Postgres refused a statement: {cause} (SQLSTATE {state})");
        Error::environment(DATABASE_REFUSED, message).with_help(
            "see the server's log, and look for damage, triggers or constraints in the schema `callboard`",
        )
    })
}

pub(crate) fn other_schema(cause: impl std::fmt::Display) -> Error {
    let message =
        format!("the schema `callboard` in this database is not the one that this build expects: {cause}");
    Error::environment(DATABASE_SCHEMA_MISMATCH, message).with_help(
        "use the build that made it, or undo the changes made to it; for a fresh start, set \
         CALLBOARD_DATABASE_URL or CALLBOARD_HOME to another place",
    )
}

impl Line {
    /// Like [`Self::append`], but frames that Postgres refuses cost only their own run.
    pub async fn append_or_isolate(&mut self, batch: &[&Append]) -> Result<Vec<Appended>> {
        let (mut verdicts, mut parts) = (Vec::new(), vec![batch]);
        while let Some(part) = parts.pop() {
            match self.append(part).await {
                Ok(written) => verdicts.extend(written),
                Err(error) if ![DATABASE_REFUSED, DATABASE_SCHEMA_MISMATCH].contains(&&*error.code) => {
                    return Err(error);
                }
                Err(error) if part.len() == 1 => verdicts.push(Appended::Refused(error)),
                Err(_) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
            }
        }
        Ok(verdicts)
    }
}
