//! The network between callboard and a test's Postgres, which the test can break.

use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::postgres::PgConnectOptions;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::support::RUNTIME;

pub struct Relay {
    pub url: String,
    breakage: watch::Sender<Breakage>,
    doomed: Doomed,
    server: JoinHandle<()>,
}

/// How the reply that is to be lost begins.
type Doomed = Arc<Mutex<Option<&'static [u8]>>>;

const BIND_COMPLETE: &[u8] = b"2";
const COMMITTED: &[u8] = b"C\0\0\0\x0bCOMMIT";

#[derive(Clone, Copy)]
enum Breakage {
    Cut,
    BlackHole,
}

/// The Unix socket, user and database of a test's URL.
pub fn parts(url: &str) -> (String, u16, String, String) {
    let options: PgConnectOptions = url.parse().unwrap();
    let folder = options.get_socket().map_or(options.get_host().into(), |path| path.display().to_string());
    (folder, options.get_port(), options.get_username().into(), options.get_database().unwrap().into())
}

impl Relay {
    pub fn to(url: &str) -> Self {
        let (folder, port, user, database) = parts(url);
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("postgres://{user}@{}/{database}?sslmode=disable", listener.local_addr().unwrap());
        let (breakage, doomed) = (watch::Sender::new(Breakage::Cut), Doomed::default());
        let (orders, lose) = (breakage.clone(), doomed.clone());
        let server = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let socket = format!("{folder}/.s.PGSQL.{port}");
                tokio::spawn(carry(client, socket, orders.subscribe(), lose.clone()));
            }
        });
        Self { url, breakage, doomed, server }
    }

    /// Closes every connection.
    pub fn cut(&self) {
        self.breakage.send_replace(Breakage::Cut);
    }

    /// Leaves every present connection open, and passes nothing more on it.
    pub fn swallow(&self) {
        self.breakage.send_replace(Breakage::BlackHole);
    }

    /// Closes the connection of the next statement that changes or reads rows, once it has been carried out.
    pub fn lose_a_reply(&self) {
        *self.doomed.lock() = Some(BIND_COMPLETE);
    }

    /// The same for the next `COMMIT`.
    pub fn lose_a_commit(&self) {
        *self.doomed.lock() = Some(COMMITTED);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
        self.cut();
    }
}

async fn carry(
    mut client: TcpStream,
    socket: String,
    mut breakage: watch::Receiver<Breakage>,
    lose: Doomed,
) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let mut server = UnixStream::connect(socket).await?;
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        tokio::select! {
            read = client.read(&mut up) => match read? {
                0 => return Ok(()),
                length => server.write_all(&up[..length]).await?,
            },
            read = server.read(&mut down) => match read? {
                0 => return Ok(()),
                _ if lose.lock().take_if(|start| down.starts_with(start)).is_some() => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            },
            _ = breakage.changed() => break,
        }
    }
    drop(server);
    if matches!(*breakage.borrow(), Breakage::Cut) {
        return Ok(());
    }
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
