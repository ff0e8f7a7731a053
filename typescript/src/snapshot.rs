//! The code that a pool's hosts run. `host/sources.ts` asks for it, in place of reading the disk.
//!
//! A file is read once, and an import is resolved once, so every host gets the same code, and a version
//! is the hash of the very text that runs. Installed packages are not part of it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::{Digest, Error, Result};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Snapshot(Mutex<HashMap<PathBuf, File>>);

struct File {
    text: Arc<str>,
    /// The file that each specifier leads to.
    imports: BTreeMap<String, PathBuf>,
}

impl Snapshot {
    /// The text of `file` as it was when this was first asked.
    pub fn text(&self, file: &Path) -> Result<Arc<str>> {
        let mut files = self.0.lock();
        if !files.contains_key(file) {
            files.insert(file.into(), File { text: read(file)?.into(), imports: BTreeMap::new() });
        }
        Ok(files[file].text.clone())
    }

    /// The file that `specifier` first led to from `importer`. `found` is where it leads now.
    pub fn import(&self, importer: &Path, specifier: String, found: Option<PathBuf>) -> Option<PathBuf> {
        let mut files = self.0.lock();
        let imports = &mut files.get_mut(importer)?.imports;
        match found {
            Some(found) => Some(imports.entry(specifier).or_insert(found).clone()),
            None => imports.get(&specifier).cloned(),
        }
    }

    /// The hash of `entry` and all that it imports. It holds no path, so it moves with the project.
    pub fn version(&self, entry: &Path) -> Digest {
        Digest::of(self.reached_from(entry).iter().map(|(_, text)| text.as_bytes()))
    }

    /// Whether `entry` and all that it imports are still like this on the disk.
    pub fn is_current(&self, entry: &Path) -> bool {
        self.reached_from(entry).iter().all(|(file, text)| read(file).is_ok_and(|now| *now == **text))
    }

    /// `entry` and all that it imports: breadth first, in the order of their specifiers.
    pub fn reached_from(&self, entry: &Path) -> Vec<(PathBuf, Arc<str>)> {
        let (files, mut paths, mut next) = (self.0.lock(), vec![entry.to_owned()], 0);
        while let Some(path) = paths.get(next) {
            for target in files.get(path).into_iter().flat_map(|file| file.imports.values()) {
                if !paths.contains(target) {
                    paths.push(target.clone());
                }
            }
            next += 1;
        }
        paths.into_iter().filter_map(|path| files.get(&path).map(|file| (path, file.text.clone()))).collect()
    }
}

fn read(file: &Path) -> Result<String> {
    let (name, bytes) = (file.display(), std::fs::read(file));
    let bytes = bytes.map_err(|error| Error::msg(format!("cannot read {name}: {error}")))?;
    let text =
        str::from_utf8(&bytes).map_err(|_| Error::msg(format!("{name} is not UTF-8; save it as UTF-8")))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
