//! The `--listen` of `worker` and `ui`.

use std::net::{Ipv4Addr, SocketAddr};

use callboard_engine::{Code, Error, Raise, Result};
use tokio::net::TcpListener;

/// Reads `[HOST:]PORT`. A port alone is on loopback.
pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
    let loopback = port.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    loopback.or_else(|_| text.parse()).map_err(|_| "give a port, or an address such as 0.0.0.0:9464")
}

pub(super) async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        Error::new(Code::ListenFailed, format!("cannot listen on {address}: {error}"))
            .with_help("give another address to --listen; port 0 takes any that is free")
    })
}
