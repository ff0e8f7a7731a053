//! The private Postgres: real servers in temporary homes.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use callboard_store::private::{PrivatePostgres, ServerStatus};
use futures::executor::block_on;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, geteuid, getsid};
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;

/// A home whose server is stopped, and whose data is removed, however the test ends.
struct Home {
    path: PathBuf,
    postgres: PrivatePostgres,
    parent: TempDir,
}

impl Home {
    fn new(name: &str) -> Self {
        Self::under(0o755, name)
    }

    fn under(parent_mode: u32, name: &str) -> Self {
        let parent = tempfile::tempdir().unwrap();
        fs::set_permissions(&parent, Permissions::from_mode(parent_mode)).unwrap();
        let path = parent.path().join(name);
        Self { postgres: PrivatePostgres::new(&path), path, parent }
    }

    async fn start(&self) -> String {
        self.postgres.start().await.unwrap()
    }

    async fn status(&self) -> ServerStatus {
        self.postgres.status().await.unwrap()
    }

    async fn pid(&self) -> Pid {
        Pid::from_raw(self.status().await.pid.unwrap().cast_signed())
    }

    /// Another process that starts this home's server: `program` is this test binary, or runs it.
    fn starter(&self, mut program: Command) -> Command {
        program.args(["--exact", "private::starter", "--ignored", "--nocapture"]);
        program.env("STARTER_HOME", &self.path).stdout(Stdio::piped());
        program
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        block_on(self.postgres.stop()).unwrap();
        if let Ok(elsewhere) = fs::read_link(self.path.join("postgres/elsewhere")) {
            fs::remove_dir_all(elsewhere).unwrap();
        }
    }
}

fn this_binary() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

#[tokio::test]
#[ignore = "the other process of the tests that need one"]
async fn starter() {
    if let Some(home) = std::env::var_os("STARTER_HOME") {
        println!("\nurl={}", PrivatePostgres::new(Path::new(&home)).start().await.unwrap());
    }
}

/// Reads a starter's output to its end, which never comes if the server holds the pipe.
fn url_from(starter: std::process::Child) -> String {
    let output = String::from_utf8(starter.wait_with_output().unwrap().stdout).unwrap();
    output.lines().find_map(|line| line.strip_prefix("url=")).expect(&output).to_owned()
}

async fn ask(url: &str, query: &'static str) -> String {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::query_scalar(query).fetch_one(&mut connection).await.unwrap()
}

async fn save_a_note(url: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::query("CREATE TABLE notes AS SELECT 'kept' AS note").execute(&mut connection).await.unwrap();
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition().await {
        assert!(Instant::now() < deadline, "the condition never held");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

#[tokio::test]
async fn it_is_durable_closed_to_others_and_keeps_its_data_across_a_stop() {
    let home = Home::new("my home");
    let before = home.status().await;
    assert_eq!((before.running, before.url, before.version, before.pid), (false, None, None, None));
    assert!(!home.postgres.stop().await.unwrap());
    assert!(!home.path.exists(), "looking made the home");

    let url = home.start().await;
    assert_eq!(ask(&url, "SHOW fsync").await, "on");
    assert_eq!(ask(&url, "SHOW synchronous_commit").await, "on");
    assert_eq!(ask(&url, "SHOW listen_addresses").await, "");
    let status = home.status().await;
    assert_eq!(status.url.as_ref(), Some(&url));
    assert!(ask(&url, "SHOW server_version_num").await.starts_with(&status.version.unwrap()));
    for folder in [status.data_dir, ask(&url, "SHOW unix_socket_directories").await.into()] {
        assert_eq!(fs::metadata(folder).unwrap().mode() & 0o777, 0o700);
    }

    save_a_note(&url).await;
    assert!(home.postgres.stop().await.unwrap());
    assert!(!home.status().await.running);
    assert!(!home.postgres.stop().await.unwrap());
    assert_eq!(home.start().await, url);
    assert_eq!(ask(&url, "SELECT note FROM notes").await, "kept");
}

#[tokio::test]
async fn racing_first_commands_share_one_server() {
    let home = Home::new("home");
    let starters: Vec<_> = (0..6).map(|_| home.starter(this_binary()).spawn().unwrap()).collect();
    let mut urls = futures::future::join_all((0..6).map(|_| home.start())).await;
    urls.extend(starters.into_iter().map(url_from));
    assert!(urls.iter().all(|url| *url == urls[0]), "{urls:?}");
    assert_eq!(ask(&urls[0], "SELECT 'up'").await, "up");
    assert!(!home.path.join("postgres/server.log.old").exists(), "it was started twice");
}

#[tokio::test]
async fn odd_and_long_paths_work_for_sqlx_and_psql() {
    for name in ["it's 100% é?#&+", &format!("a, \"b\" $HOME/{}", "long ".repeat(40))] {
        let home = Home::new(name);
        let url = home.start().await;
        let options = ask(&url, "SELECT pg_read_file('postmaster.opts')").await;
        let psql = Path::new(options.split_once(" \"-D\"").unwrap().0).with_file_name("psql");
        let output = Command::new(psql).args([&url, "-XAtc", "SELECT 6 * 7"]).output().unwrap();
        assert_eq!(output.stdout, b"42\n", "{output:?}");
    }
}

#[tokio::test]
async fn a_killed_server_comes_back_even_if_its_pid_now_names_another_process() {
    let home = Home::new("home");
    let url = home.start().await;
    save_a_note(&url).await;
    let _session = PgConnection::connect(&url).await.unwrap();
    kill(home.pid().await, Signal::SIGKILL).unwrap();
    eventually(async || !home.status().await.running).await;
    assert_eq!(home.start().await, url);

    let pid = home.pid().await;
    kill(pid, Signal::SIGKILL).unwrap();
    eventually(async || !home.status().await.running).await;
    let data = home.status().await.data_dir;
    let owner = fs::metadata(&data).unwrap();
    let mut bystander =
        Command::new("cat").uid(owner.uid()).stdin(Stdio::piped()).current_dir("/").spawn().unwrap();
    let file = data.join("postmaster.pid");
    let stale = fs::read_to_string(&file).unwrap();
    fs::write(&file, stale.replacen(&pid.to_string(), &bystander.id().to_string(), 1)).unwrap();

    assert_eq!(home.start().await, url);
    assert_eq!(ask(&url, "SELECT note FROM notes").await, "kept");
    assert!(bystander.wait().unwrap().success(), "the bystander was signalled");
}

#[tokio::test]
async fn a_server_that_lost_its_socket_is_restarted() {
    let home = Home::new("home");
    let url = home.start().await;
    fs::remove_dir_all(ask(&url, "SHOW unix_socket_directories").await).unwrap();
    assert_eq!(ask(&home.start().await, "SELECT 'up'").await, "up");
}

#[tokio::test]
async fn a_command_killed_during_initdb_leaves_nothing_in_the_way() {
    let home = Home::new("home");
    let mut starter = home.starter(this_binary()).spawn().unwrap();
    eventually(async || {
        let data = home.status().await.data_dir;
        let mut folders = fs::read_dir(data.parent().unwrap()).into_iter().flatten().flatten();
        folders.any(|folder| folder.path().join("PG_VERSION").exists())
    })
    .await;
    starter.kill().unwrap();
    starter.wait().unwrap();
    assert_eq!(ask(&home.start().await, "SELECT 'up'").await, "up");
}

#[tokio::test]
async fn the_server_takes_no_session_pipe_or_secret_from_its_starter() {
    let home = Home::new("home");
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"exec "$0" "$@" 7>&1"#]).arg(std::env::current_exe().unwrap());
    shell.env("OPENAI_API_KEY", "sk-secret").env("PGPORT", "1");
    let url = url_from(home.starter(shell).spawn().unwrap());

    let pid = home.pid().await;
    assert_eq!(getsid(Some(pid)), Ok(pid));
    let mut connection = PgConnection::connect(&url).await.unwrap();
    let copy = "CREATE TABLE env (line text); COPY env FROM PROGRAM 'env'";
    sqlx::raw_sql(copy).execute(&mut connection).await.unwrap();
    let environment = ask(&url, "SELECT string_agg(line, ' ') FROM env").await;
    assert!(environment.contains("PATH=") && !environment.contains("sk-secret"), "{environment}");
}

#[tokio::test]
async fn a_home_in_a_closed_folder_works_and_starts_empty_once_deleted() {
    let home = Home::under(0o700, "home");
    save_a_note(&home.start().await).await;
    assert_eq!(fs::metadata(&home.parent).unwrap().mode() & 0o777, 0o700);

    // The old server stays up, as it would after `rm -r`; `old` stops it when the test ends.
    let old = Home::under(0o700, "old");
    fs::rename(&home.path, &old.path).unwrap();
    let url = home.start().await;
    let tables = "SELECT count(*)::text FROM pg_tables WHERE tablename = 'notes'";
    assert_eq!(ask(&url, tables).await, "0");
    drop(old);
    assert_eq!(ask(&url, tables).await, "0");
}

#[tokio::test]
async fn an_ordinary_user_keeps_the_data_in_the_home() {
    let home = Home::under(0o700, "home");
    let mut program = this_binary();
    let mut uid = geteuid().as_raw();
    if geteuid().is_root() {
        // `cp` and not `fs::copy`: a child forked by another test could keep the copy open.
        let copy = home.parent.path().join("tests");
        assert!(Command::new("cp").arg(program.get_program()).arg(&copy).status().unwrap().success());
        let nobody = User::from_name("nobody").unwrap().unwrap();
        uid = nobody.uid.as_raw();
        for path in [home.parent.path(), &copy] {
            chown(path, Some(uid), None).unwrap();
        }
        program = Command::new(copy);
        program.uid(uid).gid(nobody.gid.as_raw()).current_dir("/");
    }
    let url = url_from(home.starter(program).spawn().unwrap());
    let data = PathBuf::from(ask(&url, "SHOW data_directory").await);
    assert!(data.starts_with(&home.path));
    assert_eq!(fs::metadata(data).unwrap().uid(), uid);
}

#[tokio::test]
async fn data_of_another_major_version_is_left_alone() {
    let home = Home::new("home");
    home.start().await;
    home.postgres.stop().await.unwrap();
    let version = home.status().await.data_dir.join("PG_VERSION");
    fs::write(&version, "99\n").unwrap();

    let mut starter = home.starter(this_binary());
    let output = starter.env("PATH", "").env_remove("MAMBA_EXE").env_remove("CONDA_EXE").output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.contains("POSTGRES_NOT_INSTALLED: Postgres 99"), "{error}");
    assert!(error.contains("install it with `"), "{error}");
    assert_eq!(fs::read_to_string(version).unwrap(), "99\n");
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let home = Home::new("home");
    home.start().await;
    home.postgres.stop().await.unwrap();
    fs::write(home.status().await.data_dir.join("postgresql.auto.conf"), "no_such_setting = 1\n").unwrap();
    let error = home.postgres.start().await.unwrap_err();
    assert_eq!(error.code, "PRIVATE_POSTGRES_FAILED");
    assert!(error.message.contains("no_such_setting"), "{error:?}");
}

#[tokio::test]
async fn a_home_that_cannot_be_used_is_refused() {
    let (file, broken) = (Home::new("file"), Home::new("line\nbreak"));
    fs::write(&file.path, "").unwrap();
    for (home, cause) in [(file, "could not create"), (broken, "line break")] {
        let error = home.postgres.start().await.unwrap_err();
        assert_eq!(error.code, "PRIVATE_POSTGRES_FAILED");
        assert!(error.message.contains(cause), "{error:?}");
    }
}
