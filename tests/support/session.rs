//! A connection that stays open between statements, to hold locks as another program would.

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

use super::{RUNTIME, World, until};

/// Dropping it ends its transaction.
pub struct Session(PgConnection);

impl Session {
    /// Runs `sql`, and gives the first column of each row as text.
    pub fn run(&mut self, sql: &str) -> sqlx::Result<Vec<String>> {
        let rows = RUNTIME.block_on(sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.0))?;
        rows.iter()
            .map(|row| row.try_get_unchecked::<Option<_>, _>(0).map(Option::unwrap_or_default))
            .collect()
    }
}

impl World {
    pub fn session(&self) -> Session {
        Session(RUNTIME.block_on(PgConnection::connect(&self.database_url())).unwrap())
    }

    /// A transaction that has run `sql`, and keeps its locks.
    #[track_caller]
    pub fn holding(&self, sql: &str) -> Session {
        let mut session = self.session();
        session.run(&format!("BEGIN; {sql}")).unwrap();
        session
    }

    /// Waits until this many statements in its database wait for a lock.
    #[track_caller]
    pub fn until_lock_waits(&self, statements: usize) {
        let waiting = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        until(&format!("{statements} statements wait for a lock"), || self.sql(waiting).len() == statements);
    }
}
