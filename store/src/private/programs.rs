//! Finds the Postgres programs, or installs them.

use std::cmp::Reverse;
use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use callboard_engine::{Code, Error, Raise, Result};

use super::account::{Account, SYSTEM_FOLDER, create_traversable_folder, detach, is_root};
use super::{IoContext, last_lines, lock};

const OLDEST_MAJOR: u32 = 14;
const MAJOR_TO_INSTALL: u32 = 17;
/// Written last into an install of ours, so that an interrupted one is never used.
const COMPLETE: &str = ".complete";

/// Where packages put the programs off `PATH`: a folder, and how the names in it begin.
const PACKAGE_FOLDERS: [(&str, &str); 7] = [
    ("/usr/lib/postgresql", ""),                      // Debian, Ubuntu
    ("/usr", "pgsql-"),                               // Red Hat
    ("/usr/lib", "postgresql"),                       // SUSE
    ("/opt/homebrew/opt", "postgresql"),              // Homebrew on Apple silicon
    ("/usr/local/opt", "postgresql"),                 // Homebrew on Intel
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql"), // Homebrew on Linux
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

/// A folder with an `initdb` and a `postgres` that the server's user can run.
pub(super) struct Programs {
    bin: PathBuf,
    major: u32,
}

impl Programs {
    /// Programs of the `required` major version, or of any supported one for a new cluster.
    pub(super) fn find_or_install(account: Account, required: Option<u32>) -> Result<Self> {
        let suits = |found: &Self| required.map_or(found.major >= OLDEST_MAJOR, |major| found.major == major);
        let probe = |bin: PathBuf| Self::probe(account, bin).filter(suits);
        let newest_packaged = || package_folders().filter_map(probe).min_by_key(|found| Reverse(found.major));
        if let Some(found) = search_path().into_iter().find_map(probe).or_else(newest_packaged) {
            return Ok(found);
        }
        let prefix = install(required)?;
        probe(prefix.join("bin"))
            .ok_or_else(|| not_installed(required, &format!("the one in {} does not run", prefix.display())))
    }

    pub(super) fn path(&self, program: &str) -> PathBuf {
        self.bin.join(program)
    }

    fn probe(account: Account, bin: PathBuf) -> Option<Self> {
        // Client-only packages have one of the two.
        if !(bin.join("initdb").is_file() && bin.join("postgres").is_file()) {
            return None;
        }
        let output = account.command(bin.join("postgres")).arg("--version").output().ok()?;
        Some(Self { major: major_version(&String::from_utf8_lossy(&output.stdout))?, bin })
    }
}

fn major_version(banner: &str) -> Option<u32> {
    let (_, version) = banner.split_once("(PostgreSQL) ")?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

fn package_folders() -> impl Iterator<Item = PathBuf> {
    PACKAGE_FOLDERS.into_iter().flat_map(|(parent, start)| {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries
            .filter(move |entry| entry.file_name().to_string_lossy().starts_with(start))
            .map(|entry| entry.path().join("bin"))
    })
}

/// Installs conda-forge's build, once for all of this user's homes, and returns its prefix.
fn install(required: Option<u32>) -> Result<PathBuf> {
    let major = required.unwrap_or(MAJOR_TO_INSTALL);
    let folder =
        if is_root() { Some(SYSTEM_FOLDER.into()) } else { dirs::cache_dir().map(|d| d.join("callboard")) };
    let folder = folder.ok_or_else(|| not_installed(required, "there is no home folder to install it in"))?;
    let prefix = folder.join(format!("postgresql-{major}"));
    let complete = prefix.join(COMPLETE);
    if complete.exists() {
        return Ok(prefix);
    }
    let installer = find_installer()
        .ok_or_else(|| not_installed(required, "there is no micromamba, mamba or conda to install it"))?;
    create_traversable_folder(&folder).doing("create", &folder)?;
    let installing = lock(&folder.join("install.lock"))?;
    if complete.exists() {
        return Ok(prefix);
    }

    tracing::warn!("installing Postgres {major} from conda-forge into {}", prefix.display());
    fs::remove_dir_all(&prefix).ok();
    let mut command = Command::new(&installer);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"]);
    command.arg(&prefix).arg(format!("postgresql={major}"));
    // It keeps the rest of the environment, which may name its proxies, mirrors and certificates.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.ends_with("_API_KEY") || name.starts_with("CALLBOARD_")) {
            command.env_remove(name);
        }
    }
    // The installer shares the lock, in case it outlives this process.
    command.stdin(installing.try_clone().doing("share the lock on", &folder)?);
    detach(&mut command);
    let output = command.output().doing("run", &installer)?;
    if !output.status.success() {
        let said = last_lines(&[output.stdout, output.stderr].concat());
        return Err(not_installed(required, &format!("{} failed: {said}", installer.display())));
    }
    fs::write(&complete, "").doing("write", &complete)?;
    Ok(prefix)
}

fn find_installer() -> Option<PathBuf> {
    let folders = search_path();
    let on_path = ["micromamba", "mamba", "conda"]
        .into_iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    // Their shell hooks define a function and one of these, and may leave `PATH` alone.
    let hooked = ["MAMBA_EXE", "CONDA_EXE"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    on_path.chain(hooked).find(|program| program.is_file())
}

fn not_installed(required: Option<u32>, and: &str) -> Error {
    let wanted = match required {
        Some(major) => format!("Postgres {major}, which made this home's database,"),
        None => format!("Postgres {OLDEST_MAJOR} or later"),
    };
    let system = if cfg!(target_os = "macos") { "ID=macos".to_owned() } else { os_release() };
    let install = install_command(&system, required);
    Error::new(Code::PostgresNotInstalled, format!("{wanted} is not installed, and {and}"))
        .with_help(format!("install it with `{install}`, or set CALLBOARD_DATABASE_URL to another Postgres"))
}

fn os_release() -> String {
    fs::read_to_string("/etc/os-release").unwrap_or_default()
}

fn install_command(os_release: &str, required: Option<u32>) -> String {
    let versioned = |joint: &str| required.map_or(String::new(), |major| format!("{joint}{major}"));
    let major = required.unwrap_or(MAJOR_TO_INSTALL);
    os_release
        .lines()
        .filter_map(|line| line.strip_prefix("ID=").or_else(|| line.strip_prefix("ID_LIKE=")))
        .flat_map(|names| names.trim_matches('"').split(' '))
        .find_map(|family| match family {
            "macos" => Some(format!("brew install postgresql@{major}")),
            "debian" | "ubuntu" => Some(format!("sudo apt-get install postgresql{}", versioned("-"))),
            "fedora" | "rhel" => Some(format!("sudo dnf install postgresql{}-server", versioned(""))),
            "suse" => Some(format!("sudo zypper install postgresql{}-server", versioned(""))),
            "alpine" => Some(format!("sudo apk add postgresql{}", versioned(""))),
            "arch" if required.is_none() => Some("sudo pacman -S postgresql".to_owned()),
            _ => None,
        })
        .unwrap_or_else(|| format!("conda install -c conda-forge postgresql={major}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_major_version_of_releases_and_previews() {
        assert_eq!(major_version("postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)\n"), Some(15));
        assert_eq!(major_version("postgres (PostgreSQL) 18beta1\n"), Some(18));
        assert_eq!(major_version(""), None);
    }

    #[test]
    fn the_install_command_fits_the_system() {
        for (os_release, required, command) in [
            ("ID=linuxmint\nID_LIKE=\"ubuntu debian\"", None, "sudo apt-get install postgresql"),
            ("VERSION_ID=12\nID=debian", Some(15), "sudo apt-get install postgresql-15"),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", None, "sudo dnf install postgresql-server"),
            ("ID=macos", Some(16), "brew install postgresql@16"),
            ("", Some(14), "conda install -c conda-forge postgresql=14"),
        ] {
            assert_eq!(install_command(os_release, required), command);
        }
    }
}
