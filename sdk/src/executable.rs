//! The version of the workflows that are compiled into this program.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{fs, io};

use callboard_engine::Digest;

/// A hash of this program's file. Reading it takes as long as a short run, so `home` keeps the hash.
pub fn digest(home: &Path) -> Digest {
    static DIGEST: OnceLock<Digest> = OnceLock::new();
    *DIGEST.get_or_init(|| {
        // A program that cannot be read counts as changed each time, which is the safe side.
        hash(&home.join("executables")).unwrap_or_else(|_| Digest::of([uuid::Uuid::new_v4()]))
    })
}

fn hash(cache: &Path) -> io::Result<Digest> {
    // On Linux this is the running program even after an upgrade has replaced its file.
    let mut program =
        fs::File::open("/proc/self/exe").or_else(|_| fs::File::open(std::env::current_exe()?))?;
    let about = program.metadata()?;
    let stamp = (about.len(), about.ctime(), about.ctime_nsec());
    let entry = cache.join(format!("{}-{}", about.dev(), about.ino()));
    if let Ok(Ok((known, digest))) =
        fs::read(&entry).map(|json| serde_json::from_slice::<((u64, i64, i64), Digest)>(&json))
        && known == stamp
    {
        return Ok(digest);
    }
    let digest = Digest::of([blake3::Hasher::new().update_reader(&mut program)?.finalize().as_bytes()]);
    let json = serde_json::to_vec(&(stamp, digest))?;
    let _ = fs::create_dir_all(cache).and_then(|()| fs::write(entry, json));
    Ok(digest)
}
