//! `callboard ui`

use std::net::{Ipv4Addr, SocketAddr};

use callboard_engine::{Code, Result};
use serde_json::json;

use super::listen::{address, bind};
use crate::output;
use crate::process::{Context, Interrupts, Status};
use crate::web::{self, Guard};

/// The same port each time keeps links to runs working.
const USUAL_PORT: u16 = 7417;

/// Serve a web page that shows and steers runs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard ui
  callboard ui --listen 8080 --allow-host runs.example.com")]
pub(crate) struct Args {
    /// Where to serve it; a port alone is on loopback [default: 7417, or any free port]
    #[arg(long, value_name = "[HOST:]PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Also answer to this host name, such as a proxy's
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let (client, mut interrupts) = (cx.builder().via("web").build()?, Interrupts::listen()?);
        // A database that is away is an error now, rather than a page that shows nothing.
        client.runs(0).await?;
        let listener = match bind(self.listen.unwrap_or((Ipv4Addr::LOCALHOST, USUAL_PORT).into())).await {
            Err(_) if self.listen.is_none() => bind((Ipv4Addr::LOCALHOST, 0).into()).await?,
            bound => bound?,
        };
        let bound = listener.local_addr()?;
        let guard = Guard::new(bound, self.allow_host);
        let url = guard.url();
        cx.show(&json!({"url": url}), |_| url.clone());
        output::note("Open that address. Whoever has it can steer your runs, and so run commands as you.");
        if !bound.ip().is_loopback() {
            let message = format!("other machines can reach {bound}, and nothing is encrypted");
            output::warn(Code::UiExposed, message);
        }
        tokio::select! {
            served = axum::serve(listener, web::routes(client.clone(), guard)) => served?,
            () = interrupts.next() => {}
        }
        client.close().await;
        Ok(Status::Done)
    }
}
