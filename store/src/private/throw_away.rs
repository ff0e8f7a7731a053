//! A server for tests, which goes away with the process that started it.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use callboard_engine::Result;
use tokio::sync::OnceCell;

use super::{IoContext, PrivatePostgres, failed};

/// Stops the server and removes its folders once its input closes, however this process ends.
const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _; kill -QUIT "$1"; while kill -0 "$1"; do sleep 0.1; done; rm -rf "$2" "$3""#;

/// The URL of this process's throw-away server, which is started on first need.
pub async fn throw_away_server() -> Result<&'static str> {
    static SERVER: OnceCell<(String, Child)> = OnceCell::const_new();
    Ok(&SERVER.get_or_try_init(start).await?.0)
}

async fn start() -> Result<(String, Child)> {
    // Open, so that the server's user can enter it when this process is root's.
    let open = PermissionsExt::from_mode(0o755);
    let home = tempfile::Builder::new().prefix("callboard-").permissions(open).tempdir();
    let home = home.doing("create a folder in", &std::env::temp_dir())?;
    let postgres = PrivatePostgres::new(home.path());
    let url = postgres.start().await?;
    let status = postgres.status().await?;
    let pid = status.pid.ok_or_else(|| failed("the throw-away Postgres stopped at once"))?;
    let mut janitor = Command::new("/bin/sh");
    janitor.args(["-c", JANITOR, "janitor", &pid.to_string()]).arg(home.keep()).arg(&status.data_dir);
    janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok((url, janitor.spawn().doing("start a shell to remove", &status.data_dir)?))
}
