//! `callboard db`

use callboard_engine::{Code, Error, Raise, Result};
use callboard_store::private::PrivatePostgres;
use itertools::Itertools;
use serde_json::json;

use crate::output::{self, GOOD, Text, WARN};
use crate::process::{Context, Status};
use crate::report;

/// Manage the private Postgres
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard db status
  callboard db stop && callboard db start
  psql \"$(callboard db url)\"")]
pub(crate) struct Args {
    #[arg(value_enum)]
    action: Action,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Start it, installing and creating it if need be
    Start,
    /// Stop it; its runs are kept
    Stop,
    /// Say whether the database in use is up
    Status,
    /// Print the URL of the database in use, without its password
    Url,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let private = PrivatePostgres::new(&client.settings().home);
        let shared = client.settings().database_url.as_deref().map(without_password).transpose()?;
        match (self.action, shared) {
            (Action::Url, shared) => {
                let url = if let Some(url) = shared { url } else { private.start().await? };
                cx.show(&json!({"url": url}), |_| &url);
            }
            (Action::Status, Some(url)) => {
                client.runs(0).await?;
                cx.show(&json!({"private": false, "running": true, "url": url}), |_| {
                    Text::styled(GOOD.bold(), "running\n").and(report::facts([("url", url.clone())]))
                });
            }
            (action, shared) => {
                match action {
                    Action::Start => drop(private.start().await?),
                    Action::Stop => drop(private.stop().await?),
                    _ => {}
                }
                show_private(cx, &private).await?;
                if let Some(url) = shared {
                    output::note(format!("this is the private Postgres; your settings keep runs in {url}"));
                }
            }
        }
        Ok(Status::Done)
    }
}

async fn show_private(cx: &Context, private: &PrivatePostgres) -> Result<()> {
    let status = private.status().await?;
    let data = status.data_dir.display().to_string();
    let fields = json!({
        "private": true, "running": status.running, "url": status.url,
        "dataDir": data, "version": status.version, "pid": status.pid,
    });
    cx.show(&fields, |_| {
        let (style, state) = if status.running { (GOOD, "running\n") } else { (WARN, "stopped\n") };
        Text::styled(style.bold(), state).and(report::facts([
            ("url", status.url.unwrap_or_default()),
            ("data", data),
            ("version", status.version.unwrap_or_default()),
            ("pid", status.pid.map(|pid| pid.to_string()).unwrap_or_default()),
        ]))
    });
    Ok(())
}

/// A password may stand before the host or among the parameters.
pub(super) fn without_password(url: &str) -> Result<String> {
    let mut url = url::Url::parse(url).ok().filter(url::Url::has_authority).ok_or_else(|| {
        Error::new(Code::DatabaseUrlInvalid, "the database URL is not a URL")
            .with_help("write it as postgres://user:password@host:5432/database")
    })?;
    let _ = url.set_password(None);
    let parameters = url.query().unwrap_or_default().split('&');
    let query = parameters.filter(|pair| !pair.to_lowercase().contains("password=")).join("&");
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    Ok(url.into())
}
