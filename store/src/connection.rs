//! Reaching Postgres: a small pool for reads, and dedicated connections for work that must never wait for the pool.

use std::time::Duration;

use callboard_engine::{Code, Error, Raise, Result};
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::query::QueryAs;
use sqlx::{ConnectOptions, Connection, Either, Executor, FromRow, PgConnection, Postgres};

use crate::errors::unavailable;
use crate::pool::{Peer, Pool, timed};
use crate::session::{self, ANY_LOCK_WAIT, POOL_LOCK_WAIT};

const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// A dedicated connection caches its query plans. One made while a table was tiny would scan the table for ever.
const SET_UP: &str = "SET enable_seqscan = off; SET jit = off;";

/// A database with callboard's schema in it.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) pool: Pool,
}

/// A connection that is not shared, and is made again after any failure.
#[derive(Debug)]
pub struct DedicatedConnection {
    options: PgConnectOptions,
    peer: Peer,
    lock_wait: Duration,
    connection: Option<PgConnection>,
}

impl Store {
    /// Connects, and brings the schema up to date. Also returns the connection that did so, to be reused.
    pub async fn open(url: &str, pool_size: u32) -> Result<(Self, DedicatedConnection)> {
        let mut options = parse(url)?;
        let mut connection = timed(CONNECT_WITHIN, options.connect()).await?;
        let peer = timed(CONNECT_WITHIN, Peer::of(&mut connection)).await?;
        if peer == Peer::Pooler {
            // A named statement would stay behind on whichever server connection parsed it.
            options = options.statement_cache_capacity(0);
            let _ = timed(CONNECT_WITHIN, connection.close()).await;
            connection = timed(CONNECT_WITHIN, options.connect()).await?;
        }
        crate::migrations::apply(&mut connection).await?;
        let mut dedicated = DedicatedConnection {
            options: options.clone(),
            peer,
            lock_wait: ANY_LOCK_WAIT,
            connection: None,
        };
        dedicated.connection = Some(dedicated.set_up(connection).await?);
        Ok((Self::lazy(options, peer, pool_size.max(1)), dedicated))
    }

    fn lazy(options: PgConnectOptions, peer: Peer, size: u32) -> Self {
        let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(CONNECT_WITHIN);
        let pool = match peer {
            Peer::Direct => pool.after_connect(|connection, _| {
                Box::pin(
                    async move { connection.execute(session::set_up("", POOL_LOCK_WAIT)).await.map(drop) },
                )
            }),
            Peer::Pooler => pool,
        };
        Self { pool: Pool { connections: pool.connect_lazy_with(options), peer } }
    }

    /// A new dedicated connection, which connects when it is first used.
    pub fn dedicated_connection(&self) -> DedicatedConnection {
        DedicatedConnection {
            options: self.options(),
            peer: self.pool.peer,
            lock_wait: ANY_LOCK_WAIT,
            connection: None,
        }
    }

    /// The same database with a new pool of one connection, for use in another tokio runtime.
    pub fn with_own_pool(&self) -> Self {
        Self::lazy(self.options(), self.pool.peer, 1)
    }

    /// Opens a transaction on a connection of its own.
    pub(crate) async fn begin(&self) -> Result<PgConnection> {
        let mut connection = timed(CONNECT_WITHIN, self.options().connect()).await?;
        timed(CONNECT_WITHIN, connection.execute(session::begin(ANY_LOCK_WAIT, ""))).await?;
        Ok(connection)
    }

    pub(crate) fn options(&self) -> PgConnectOptions {
        PgConnectOptions::clone(&self.pool.connections.connect_options())
    }

    /// Whether it is behind a pooler, which passes on no notifications.
    pub fn is_pooled(&self) -> bool {
        self.pool.peer == Peer::Pooler
    }

    pub async fn close(&self) {
        self.pool.connections.close().await;
    }
}

fn parse(url: &str) -> Result<PgConnectOptions> {
    // The parser's own message may quote the password.
    let options =
        url.parse::<PgConnectOptions>().ok().filter(|_| url.starts_with("postgres")).ok_or_else(|| {
            Error::new(Code::DatabaseUrlInvalid, "the database URL is not a Postgres URL")
                .with_help("write CALLBOARD_DATABASE_URL as postgres://user:password@host:5432/database")
        })?;
    // A pooler refuses `extra_float_digits`, and no float is read as text.
    Ok(options.application_name("callboard").extra_float_digits(None).disable_statement_logging())
}

impl DedicatedConnection {
    /// Runs `query`, giving up on a server that has not answered `within` that time.
    pub(crate) async fn fetch<T>(
        &mut self,
        within: Duration,
        query: QueryAs<'_, Postgres, T, PgArguments>,
    ) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, PgRow> + Send + 'static,
    {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.set_up(timed(CONNECT_WITHIN, self.options.connect()).await?).await?,
        };
        let outputs =
            self.peer.run(&mut connection, query, within, self.lock_wait).await.map_err(unavailable)?;
        self.connection = Some(connection);
        let rows = outputs.into_iter().filter_map(Either::right);
        rows.map(|row| T::from_row(&row).map_err(unavailable)).collect()
    }

    /// Makes its statements fail once they have waited this long for a lock.
    pub async fn limit_lock_wait(&mut self, lock_wait: Duration) {
        self.lock_wait = lock_wait;
        if let Some(connection) = self.connection.take() {
            self.connection = self.set_up(connection).await.ok();
        }
    }

    async fn set_up(&self, mut connection: PgConnection) -> Result<PgConnection> {
        if self.peer == Peer::Direct {
            timed(CONNECT_WITHIN, connection.execute(session::set_up(SET_UP, self.lock_wait))).await?;
        }
        Ok(connection)
    }

    pub(crate) fn is_pooled(&self) -> bool {
        self.peer == Peer::Pooler
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            let _ = timed(Duration::from_secs(1), connection.close()).await;
        }
    }
}
