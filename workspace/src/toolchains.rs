//! What every stage may read besides its project: the system, and installed tools.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::locate::real;

const SYSTEM: &str = "/bin /etc /gnu/store /home/linuxbrew /lib /lib32 /lib64 /nix/store /opt /sbin /snap /sys /usr \
    /run/current-system /var/cache/fontconfig /var/cache/man /var/lib/dpkg /etc/resolv.conf \
    /Applications /Library /System /private/var/db/timezone /private/var/select";

/// Below the home folder. None of these holds a login, which is why some are not whole folders.
const IN_HOME: &str = ".asdf .bun/bin .cache/ms-playwright .cache/node/corepack .cache/puppeteer .cargo/bin \
    .cargo/config .cargo/config.toml .deno/bin .ghcup .local/lib .local/share/fnm .local/share/mise \
    .local/share/pipx .local/share/pnpm .local/share/uv/python .local/share/uv/tools .nvm .pyenv .rbenv .rustup \
    .rvm .sdkman/candidates .tool-versions .volta anaconda3 miniconda3 miniforge3";

/// Fetched dependencies, below the home folder.
const CACHES: &str = ".cargo/git .cargo/registry .m2/repository go/pkg/mod";

/// Variables that name the folder of a toolchain.
pub(crate) const VARIABLES: [&str; 9] = [
    "CONDA_PREFIX",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PLAYWRIGHT_BROWSERS_PATH",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "RUSTUP_HOME",
    "VIRTUAL_ENV",
];

/// What a program in a folder of `PATH` needs from beside that folder.
const BESIDE_BIN: [&str; 5] = ["include", "lib", "lib64", "libexec", "pyvenv.cfg"];

pub(crate) static INSTALLED: LazyLock<Installed> = LazyLock::new(Installed::find);

/// Only what exists, looked up once a process.
pub(crate) struct Installed {
    pub home: Option<PathBuf>,
    /// Real paths.
    pub system: Vec<PathBuf>,
    pub toolchains: Vec<Toolchain>,
    /// The folders of `PATH`, some of which may be relative.
    pub path: Vec<PathBuf>,
    pub cargo_home: Option<PathBuf>,
}

pub(crate) struct Toolchain {
    pub given: PathBuf,
    pub real: PathBuf,
    pub is_cache: bool,
}

impl Installed {
    fn find() -> Self {
        let home = dirs::home_dir().map(|home| real(&home));
        let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cargo_home = variable("CARGO_HOME").or_else(|| Some(home.as_ref()?.join(".cargo")));
        let in_home = |name: &str| match name.strip_prefix(".cargo/") {
            Some(name) => Some(cargo_home.as_ref()?.join(name)),
            None => Some(home.as_ref()?.join(name)),
        };
        let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let absolute = path.iter().filter(|dir| dir.is_absolute());
        let beside = absolute.clone().filter(|dir| dir.ends_with("bin"));
        let tools = (IN_HOME.split(' ').filter_map(in_home))
            .chain(VARIABLES.into_iter().filter_map(variable))
            .chain(absolute.cloned())
            .chain(beside.flat_map(|bin| BESIDE_BIN.map(|name| bin.with_file_name(name))));
        let caches = CACHES.split(' ').filter_map(in_home);
        let mut system: Vec<PathBuf> = SYSTEM.split(' ').filter_map(|dir| existing(dir.as_ref())).collect();
        system.sort();
        system.dedup_by(|inner, outer| inner.starts_with(outer));
        let is_above_home = |dir: &Path| home.as_ref().is_some_and(|home| home.starts_with(dir));
        let toolchains = (tools.map(|dir| (dir, false)).chain(caches.map(|dir| (dir, true))))
            .filter_map(|(given, is_cache)| Some(Toolchain { real: existing(&given)?, given, is_cache }))
            .filter(|found| !is_above_home(&found.real))
            .collect();
        Self { home, system, toolchains, path, cargo_home }
    }
}

fn existing(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| real.to_str().is_some())
}
