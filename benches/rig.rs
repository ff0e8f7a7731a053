//! The Postgres that everything is measured on.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use callboard::{App, Client, Settings};
use callboard_store::private::PrivatePostgres;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::process::Command;

use crate::processes::cpu_seconds;

/// A throw-away private Postgres, with the settings that users get.
pub struct Rig {
    pub url: String,
    pub version: String,
    postgres: PrivatePostgres,
    folder: tempfile::TempDir,
}

/// An empty database and project folder.
#[derive(Clone)]
pub struct Database {
    pub url: String,
    pub model_url: String,
    pub project: PathBuf,
    home: PathBuf,
}

impl Rig {
    pub async fn start() -> Self {
        // Not in /tmp, which may be in memory, where a flush costs nothing.
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        let folder =
            tempfile::Builder::new().prefix("callboard-").permissions(mode).tempdir_in("/var/tmp").unwrap();
        let postgres = PrivatePostgres::new(&folder.path().join("home"));
        let url = postgres.start().await.unwrap();
        for setting in ["fsync", "synchronous_commit"] {
            assert_eq!(sql(&url, &format!("SHOW {setting}")).await, "on", "{setting}");
        }
        Self { version: sql(&url, "SHOW server_version").await, url, postgres, folder }
    }

    pub async fn database(&self) -> Database {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let name = format!("bench_{}", DATABASES.fetch_add(1, Ordering::Relaxed));
        sql(&self.url, &format!("CREATE DATABASE {name}")).await;
        // Otherwise the next measurement would share the disk with this copy.
        sql(&self.url, "CHECKPOINT").await;
        let (project, home) = (self.folder.path().join(&name), self.folder.path().join("home"));
        std::fs::create_dir(&project).unwrap();
        Database { url: format!("{}&dbname={name}", self.url), model_url: String::new(), project, home }
    }

    /// The processor time of Postgres's present processes.
    pub async fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.postgres.status().await.unwrap().pid.unwrap())
    }

    pub async fn stop(&self) {
        self.postgres.stop().await.unwrap();
        let _ = std::fs::remove_dir_all(self.folder.path());
    }
}

impl Database {
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .current_dir(&self.project)
            .env("CALLBOARD_HOME", &self.home)
            .env("CALLBOARD_TRUST", "1")
            .env("CALLBOARD_DATABASE_URL", &self.url);
        command
            .env("OPENAI_BASE_URL", &self.model_url)
            .env_remove("OPENAI_API_KEY")
            .env("CALLBOARD_MODEL", "openai/mock")
    }

    pub fn client(&self) -> Client {
        self.client_of(App::new())
    }

    pub fn client_of(&self, app: App) -> Client {
        let mut settings = Settings::from_env().unwrap();
        (settings.home, settings.database_url) = (self.home.clone(), Some(self.url.clone()));
        app.into_client().settings(settings).cwd(&self.project).build().unwrap()
    }
}

/// The first value that `statement` gives, as text.
pub async fn sql(url: &str, statement: &str) -> String {
    use sqlx::Executor;
    let mut connection = PgConnection::connect(url).await.unwrap();
    let rows = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(statement))).await.unwrap();
    connection.close().await.unwrap();
    rows.first().map(|row| row.try_get_unchecked(0).unwrap()).unwrap_or_default()
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
