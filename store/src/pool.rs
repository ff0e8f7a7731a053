//! Running one statement, on Postgres itself or behind a pooler, without ever waiting for good.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgQueryResult, PgRow};
use sqlx::query::{Query, QueryAs, QueryScalar};
use sqlx::{Either, Execute, Executor, FromRow, PgConnection, PgPool, Postgres};

use crate::errors::unavailable;
use crate::session::{self, POOL_LOCK_WAIT};

/// How long a server may send nothing in answer to a read.
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Frees the rows of a process that freezes before it commits.
const BOUND_IDLING: &str = "SET LOCAL idle_in_transaction_session_timeout = '5s'";

type Output = Either<PgQueryResult, PgRow>;

/// What a connection leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Direct,
    /// A pooler, which may give each transaction to another server connection.
    Pooler,
}

/// The connections that reads share.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub connections: PgPool,
    pub peer: Peer,
}

/// A connection in the middle of a statement. It is closed, not reused, if the statement is given up.
struct BusyConnection(Option<PoolConnection<Postgres>>);

/// A transaction on one of the pool's connections. Dropping it closes that, and saves nothing.
pub(crate) struct PooledTransaction(BusyConnection);

impl Peer {
    pub async fn of(connection: &mut PgConnection) -> sqlx::Result<Self> {
        // NULL resets `application_name` to the value that the session started with. On a direct connection that
        // is ours. A pooler starts the session itself, and sets our name only afterwards.
        let first_name = sqlx::raw_sql("SELECT set_config('application_name', NULL, true) = 'callboard'");
        let is_ours: Option<bool> = sqlx::Row::try_get(&connection.fetch_one(first_name).await?, 0)?;
        Ok(if is_ours == Some(true) { Self::Direct } else { Self::Pooler })
    }

    /// Runs `query` as one transaction. After an error the connection must not be used again.
    pub async fn run<'q>(
        self,
        connection: &mut PgConnection,
        query: impl Execute<'q, Postgres> + 'q,
        silence: Duration,
        lock_wait: Duration,
    ) -> sqlx::Result<Vec<Output>> {
        if self == Self::Pooler {
            // A pooler may change servers between parsing a statement and running it, except in a transaction.
            within(silence, connection.execute(session::begin(lock_wait, BOUND_IDLING))).await?;
        }
        let (mut outputs, mut stream) = (Vec::new(), connection.fetch_many(query));
        while let Some(output) = within(silence, stream.try_next()).await? {
            outputs.push(output);
        }
        drop(stream);
        if self == Self::Pooler {
            within(silence, connection.execute(sqlx::raw_sql("COMMIT"))).await?;
        }
        Ok(outputs)
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let silent = || sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(silent()))
}

impl Pool {
    async fn run<'q>(&self, query: impl Execute<'q, Postgres> + 'q) -> sqlx::Result<Vec<Output>> {
        let mut busy = BusyConnection(None);
        let connection = busy.0.insert(self.connections.acquire().await?);
        let outputs = self.peer.run(connection, query, LONGEST_SILENCE, POOL_LOCK_WAIT).await?;
        drop(busy.0.take());
        Ok(outputs)
    }

    pub async fn begin(&self) -> sqlx::Result<PooledTransaction> {
        let mut transaction = PooledTransaction(BusyConnection(Some(self.connections.acquire().await?)));
        within(LONGEST_SILENCE, transaction.connection().execute(session::begin(POOL_LOCK_WAIT, ""))).await?;
        Ok(transaction)
    }
}

impl PooledTransaction {
    pub fn connection(&mut self) -> &mut PgConnection {
        self.0.0.as_mut().expect("only a commit takes the connection")
    }

    pub async fn commit(mut self) -> sqlx::Result<()> {
        within(LONGEST_SILENCE, self.connection().execute(sqlx::raw_sql("COMMIT"))).await?;
        drop(self.0.0.take());
        Ok(())
    }
}

impl Drop for BusyConnection {
    fn drop(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}

/// A query that can be run on the [`Pool`].
///
/// The pool is no `sqlx::Executor`: which methods that needs depends on the features that a user's own
/// program turns on.
pub(crate) trait Fetch<'q>: Execute<'q, Postgres> + 'q {
    type Row: Send + 'q;

    fn decode(row: PgRow) -> sqlx::Result<Self::Row>;

    fn all(self, pool: &'q Pool) -> BoxFuture<'q, sqlx::Result<Vec<Self::Row>>> {
        let decode = |outputs: Vec<Output>| outputs.into_iter().filter_map(Either::right).map(Self::decode);
        pool.run(self).map(move |outputs| decode(outputs?).collect()).boxed()
    }

    fn optional(self, pool: &'q Pool) -> BoxFuture<'q, sqlx::Result<Option<Self::Row>>> {
        self.all(pool).map_ok(|rows| rows.into_iter().next()).boxed()
    }

    fn one(self, pool: &'q Pool) -> BoxFuture<'q, sqlx::Result<Self::Row>> {
        self.optional(pool).map(|row| row?.ok_or(sqlx::Error::RowNotFound)).boxed()
    }

    fn run(self, pool: &'q Pool) -> BoxFuture<'q, sqlx::Result<PgQueryResult>> {
        let outcome = |outputs: Vec<Output>| outputs.into_iter().find_map(Either::left).unwrap_or_default();
        pool.run(self).map_ok(outcome).boxed()
    }
}

impl<'q> Fetch<'q> for Query<'q, Postgres, PgArguments> {
    type Row = PgRow;

    fn decode(row: PgRow) -> sqlx::Result<PgRow> {
        Ok(row)
    }
}

impl<'q, T: for<'r> FromRow<'r, PgRow> + Send + 'q> Fetch<'q> for QueryAs<'q, Postgres, T, PgArguments> {
    type Row = T;

    fn decode(row: PgRow) -> sqlx::Result<T> {
        T::from_row(&row)
    }
}

impl<'q, T: Send + 'q> Fetch<'q> for QueryScalar<'q, Postgres, T, PgArguments>
where
    (T,): for<'r> FromRow<'r, PgRow>,
{
    type Row = T;

    fn decode(row: PgRow) -> sqlx::Result<T> {
        <(T,)>::from_row(&row).map(|(value,)| value)
    }
}

pub(crate) async fn timed<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> callboard_engine::Result<T> {
    within(limit, work).await.map_err(unavailable)
}
