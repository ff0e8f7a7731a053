//! The settings under which callboard's statements run, whatever the server's own are.

use std::time::Duration;

use sqlx::{AssertSqlSafe, RawSql};

/// How long a statement on the pool waits for a lock. It is less than the silence after which the server
/// is given up, so that a lock is not taken for an outage.
pub(crate) const POOL_LOCK_WAIT: Duration = Duration::from_secs(20);

/// Postgres's way to say that a statement waits for as long as a lock is held.
pub(crate) const ANY_LOCK_WAIT: Duration = Duration::ZERO;

/// Sets up a connection that leads straight to Postgres, after running `first`.
pub(crate) fn set_up(first: &str, lock_wait: Duration) -> RawSql {
    sqlx::raw_sql(AssertSqlSafe(format!("{first}{}", settings(lock_wait, false))))
}

/// Opens a transaction that has the same settings, and then runs `rest`.
pub(crate) fn begin(lock_wait: Duration, rest: &str) -> RawSql {
    sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; {}; {rest}", settings(lock_wait, true))))
}

/// Every commit waits for the disk, unless its statement says otherwise. A server that waits for more or
/// for other things is left to do so. `on` is set too, so that reloading its settings cannot turn that off.
fn settings(lock_wait: Duration, is_local: bool) -> String {
    format!(
        "SELECT set_config('lock_timeout', '{}', {is_local}),
            CASE WHEN current_setting('synchronous_commit') IN ('off', 'on')
                THEN set_config('synchronous_commit', 'on', {is_local}) END",
        lock_wait.as_millis()
    )
}
