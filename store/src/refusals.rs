//! Statements that Postgres will never accept, so that trying them again would only hold up others.

use callboard_engine::{Error, Result};

use crate::{Append, Appended, Line};

const DATABASE_REFUSED: &str = "DATABASE_REFUSED";

/// The SQLSTATEs that blame the data: a bad value, a constraint, a size limit, a trigger, a corrupt page.
/// A full disk, a missing privilege or a read-only server can be put right while work in flight waits.
const FOR_GOOD: [&str; 6] = ["22", "23", "54", "P0", "XX001", "XX002"];

/// The error to give if Postgres has refused a statement for what it holds.
pub(crate) fn refusal(error: &sqlx::Error) -> Option<Error> {
    let error = error.as_database_error()?;
    let state = error.code().filter(|state| FOR_GOOD.iter().any(|class| state.starts_with(class)))?;
    let message = format!("Postgres refused a statement: {} (SQLSTATE {state})", error.message());
    Some(Error::environment(DATABASE_REFUSED, message).with_help(
        "see the server's log, and look for damage, triggers or constraints in the schema `callboard`",
    ))
}

impl Line {
    /// Like [`Self::append`], but frames that Postgres refuses cost only their own run.
    pub async fn append_or_isolate(&mut self, batch: &[&Append]) -> Result<Vec<Appended>> {
        let (mut verdicts, mut parts) = (Vec::new(), vec![batch]);
        while let Some(part) = parts.pop() {
            match self.append(part).await {
                Ok(written) => verdicts.extend(written),
                Err(error) if error.code != DATABASE_REFUSED => return Err(error),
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
