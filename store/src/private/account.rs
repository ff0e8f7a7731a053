//! The user that Postgres runs as, and how its programs are cut loose from their caller.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use callboard_engine::Result;
use nix::libc;
use nix::unistd::{User, getegid, geteuid};

use super::failed;

/// Root's home is closed to the server's user, so root's data and programs go here.
pub(super) const SYSTEM_FOLDER: &str = "/var/lib/callboard";

/// The caller, unless that is root, which Postgres refuses to run as.
#[derive(Clone, Copy)]
pub(super) struct Account {
    uid: u32,
    gid: u32,
}

impl Account {
    /// The user for the cluster in `data`. Once a cluster exists, its owner keeps it.
    pub(super) fn for_data(data: &Path) -> Result<Self> {
        if !is_root() {
            return Ok(Self { uid: geteuid().as_raw(), gid: getegid().as_raw() });
        }
        if let Ok(data) = fs::metadata(data) {
            return Ok(Self { uid: data.uid(), gid: data.gid() });
        }
        ["postgres", "nobody"]
            .into_iter()
            .find_map(|name| User::from_name(name).ok()?)
            .map(|user| Self { uid: user.uid.as_raw(), gid: user.gid.as_raw() })
            .ok_or_else(|| {
                failed("Postgres cannot run as root, and there is no user `postgres` or `nobody`")
                    .with_help("add one with `useradd --system postgres`, or run callboard as another user")
            })
    }

    /// A detached command of this user, with none of the caller's secrets or `PG*` settings.
    pub(super) fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
        command.env_clear().envs(kept).env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        if is_root() {
            command.uid(self.uid).gid(self.gid);
        }
        detach(&mut command);
        command
    }

    /// Asks as that user, because modes, groups and access lists all have a say.
    pub(super) fn can_enter(self, folder: &Path) -> bool {
        let entered = self.command("/bin/sh").args(["-c", r#"cd "$0""#]).arg(folder).output();
        entered.is_ok_and(|output| output.status.success())
    }

    /// Makes a new folder that only this user can enter.
    pub(super) fn create_folder(self, folder: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(folder)?;
        if is_root() { lchown(folder, Some(self.uid), Some(self.gid)) } else { Ok(()) }
    }

    pub(super) fn owns_privately(self, folder: &Metadata) -> bool {
        folder.is_dir() && folder.uid() == self.uid && folder.mode() & 0o077 == 0
    }
}

pub(super) fn is_root() -> bool {
    geteuid().is_root()
}

/// Gives the command its own session, so that Ctrl-C and a closed terminal pass it by, and none of
/// the descriptors that the caller inherited, so that no reader of a pipe waits for the server.
#[expect(unsafe_code, reason = "std has no stable way to do either")]
pub(super) fn detach(command: &mut Command) {
    let inherited: Vec<RawFd> = fs::read_dir("/dev/fd")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&descriptor| descriptor > libc::STDERR_FILENO)
        .collect();
    // SAFETY: between fork and exec, the closure allocates nothing and makes only calls that are
    // async-signal-safe. On a descriptor that has closed since, `fcntl` fails harmlessly.
    unsafe {
        command.pre_exec(move || {
            for &descriptor in &inherited {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            // What root installs must be readable by the server's user. Postgres sets its own mask.
            libc::umask(0o022);
            nix::unistd::setsid()?;
            Ok(())
        });
    }
}

/// Makes a folder that the server's user can pass through, and nobody else can list.
pub(super) fn create_traversable_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o711).create(folder)?;
    // Again, because the caller's umask may have closed it.
    fs::set_permissions(folder, Permissions::from_mode(0o711))
}
