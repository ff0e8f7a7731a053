//! The limit on open files.

use std::sync::Once;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Each stream takes a socket and each process a few pipes, and the usual soft limit is 1,024 or 256.
pub fn raise_limit() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
        // macOS may refuse anything above 10,240, whatever the hard limit says.
        let mut wanted = [hard.min(1 << 20), hard.min(10_240)].into_iter().filter(|limit| *limit > soft);
        wanted.find(|limit| setrlimit(Resource::RLIMIT_NOFILE, *limit, hard).is_ok());
    });
}
