//! The private Postgres on disk.
//!
//! ```text
//! HOME/postgres/
//!   control.lock   held by whoever is starting or stopping the server
//!   alive.lock     held by the server's own processes
//!   server.log     since the last start; `server.log.old` is the one before
//!   data/          appears only when it is complete
//!   socket-ID/     unless that path cannot hold a socket: then /tmp/callboard-ID
//!   elsewhere      a link to the folder that has those last two, if the server cannot enter HOME
//! ```

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use callboard_engine::Result;
use uuid::Uuid;

use super::account::{Account, SYSTEM_FOLDER, create_traversable_folder, is_root};
use super::programs::Programs;
use super::{IoContext, failed, last_lines, lock};

pub(super) const SUPERUSER: &str = "callboard";
/// A socket's path holds 103 bytes on macOS, of which `/.s.PGSQL.5432` takes 14.
const LONGEST_SOCKET_FOLDER: usize = 89;
const UNFINISHED: &str = "unfinished-";

pub(super) struct Cluster {
    folder: PathBuf,
}

impl Cluster {
    pub(super) fn of(home: &Path) -> Self {
        Self { folder: home.join("postgres") }
    }

    pub(super) fn data(&self) -> PathBuf {
        self.base().join("data")
    }

    pub(super) fn log(&self) -> PathBuf {
        self.folder.join("server.log")
    }

    pub(super) fn alive_lock(&self) -> PathBuf {
        self.folder.join("alive.lock")
    }

    fn link(&self) -> PathBuf {
        self.folder.join("elsewhere")
    }

    /// The folder that the server's user works in.
    fn base(&self) -> PathBuf {
        fs::read_link(self.link()).unwrap_or_else(|_| self.folder.clone())
    }

    /// Waits until no other process is starting or stopping this server.
    pub(super) fn take_control(&self) -> Result<File> {
        // Postgres keeps its folder's path on one line of `postmaster.pid`.
        if self.folder.as_os_str().as_encoded_bytes().contains(&b'\n') {
            return Err(failed(format!("Postgres cannot use {:?}, which has a line break", self.folder)));
        }
        create_traversable_folder(&self.folder).doing("create", &self.folder)?;
        lock(&self.folder.join("control.lock"))
    }

    /// The major version that made the data, or `None` before there is any.
    pub(super) fn major_version(&self) -> Result<Option<u32>> {
        let data = self.data();
        if !fs::exists(&data).doing("read", &data)? {
            return Ok(None);
        }
        let file = data.join("PG_VERSION");
        let text = fs::read_to_string(&file).doing("read", &file)?;
        text.trim().parse().map(Some).map_err(io::Error::other).doing("understand", &file)
    }

    /// Runs `initdb` in a folder of its own and renames that, so a kill leaves all of it or none.
    pub(super) fn create(&self, account: Account, programs: &Programs) -> Result<()> {
        let base = self.choose_base(account)?;
        remove_unfinished(&base);
        let unfinished = base.join(format!("{UNFINISHED}{}", Uuid::new_v4().simple()));
        account.create_folder(&unfinished).doing("create", &unfinished)?;
        let initdb = programs.path("initdb");
        let output = account
            .command(&initdb)
            .args(["--username", SUPERUSER, "--encoding=UTF8", "--locale=C"])
            .args(["--auth-local=trust", "--auth-host=reject", "--pgdata"])
            .arg(&unfinished)
            .output()
            .doing("run", &initdb)?;
        if !output.status.success() {
            return Err(failed(format!("initdb failed ({}): {}", output.status, last_lines(&output.stderr))));
        }
        fs::rename(&unfinished, self.data()).doing("rename", &unfinished)?;
        // A new name survives a power cut only once the folder that lists it is flushed.
        for folder in base.ancestors().chain(self.folder.ancestors()) {
            File::open(folder).and_then(|folder| folder.sync_all()).ok();
        }
        Ok(())
    }

    fn choose_base(&self, account: Account) -> Result<PathBuf> {
        let link = self.link();
        if is_root() && !link.is_symlink() && !account.can_enter(&self.folder) {
            // A random name, so that a home that is deleted and made again starts empty.
            let base = Path::new(SYSTEM_FOLDER).join(Uuid::new_v4().simple().to_string());
            symlink(base, &link).doing("create", &link)?;
        }
        let base = self.base();
        if base != self.folder {
            create_traversable_folder(Path::new(SYSTEM_FOLDER)).doing("create", Path::new(SYSTEM_FOLDER))?;
            create_traversable_folder(&base).doing("create", &base)?;
            // Tells whoever finds this folder which home it belongs to.
            symlink(&self.folder, base.join("made-for")).ok();
        }
        Ok(base)
    }

    /// Makes an empty, closed folder for the socket. Call it only while no server runs.
    pub(super) fn create_socket_folder(&self, account: Account) -> Result<PathBuf> {
        // The same after a restart, so the URL is too. Different for new data at an old path,
        // because the server of a deleted home removes its socket when it notices and exits.
        let data = fs::metadata(self.data()).doing("read", &self.data())?;
        let id = format!("{:x}-{:x}", data.dev(), data.ino());
        let usual = [self.base().join(format!("socket-{id}")), PathBuf::from(format!("/tmp/callboard-{id}"))];
        for folder in usual.into_iter().filter(|folder| can_hold_socket(folder)) {
            if fs::symlink_metadata(&folder).is_ok_and(|found| account.owns_privately(&found)) {
                fs::remove_dir_all(&folder).doing("clear", &folder)?;
            }
            match account.create_folder(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {} // Another user's.
                created => return created.doing("create", &folder).map(|()| folder),
            }
        }
        let folder = PathBuf::from(format!("/tmp/callboard-{}", Uuid::new_v4().simple()));
        account.create_folder(&folder).doing("create", &folder)?;
        Ok(folder)
    }
}

/// The server and its clients read the folder's path as a list, with commas and quotes.
fn can_hold_socket(folder: &Path) -> bool {
    folder.to_str().is_some_and(|path| path.len() <= LONGEST_SOCKET_FOLDER && !path.contains([',', '"']))
}

/// The `initdb` of a killed command may still be writing. Losing its folder makes it give up.
fn remove_unfinished(base: &Path) {
    for entry in fs::read_dir(base).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
