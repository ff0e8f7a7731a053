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
pub(crate) struct CodeSnapshot(Mutex<HashMap<PathBuf, SourceFile>>);

struct SourceFile {
    text: Arc<str>,
    /// The file that each specifier leads to.
    imports: BTreeMap<String, PathBuf>,
    /// The files that its top level reads, such as prompts, with their hashes.
    data: Vec<(PathBuf, Digest)>,
}

impl CodeSnapshot {
    /// The text of `file` as it was when this was first asked.
    pub fn text(&self, file: &Path) -> Result<Arc<str>> {
        let mut files = self.0.lock();
        if !files.contains_key(file) {
            let source = SourceFile { text: read(file)?.into(), imports: BTreeMap::new(), data: Vec::new() };
            files.insert(file.into(), source);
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

    /// Makes `file`, which the top level of `module` reads, part of the module's version.
    pub fn note_data(&self, module: &Path, file: PathBuf) {
        let mut files = self.0.lock();
        let data = files.get_mut(module).map(|module| &mut module.data);
        if let Some(data) = data.filter(|data| data.iter().all(|(known, _)| *known != file)) {
            data.extend(hash(&file).map(|digest| (file, digest)));
        }
    }

    /// The hash of `entry` and all that it imports. It holds no path, so it moves with the project.
    pub fn version(&self, entry: &Path) -> Digest {
        let (modules, files) = (self.reached_from(entry), self.0.lock());
        let texts = modules.iter().map(|(_, text)| text.clone());
        let data = modules.iter().flat_map(|(module, _)| &files[module].data);
        let parts: Vec<Arc<str>> = texts.chain(data.map(|(_, digest)| digest.to_string().into())).collect();
        Digest::of(parts.iter().map(|part| part.as_bytes()))
    }

    /// Whether `entry` and all that it imports are still like this on the disk.
    pub fn is_current(&self, entry: &Path) -> bool {
        self.reached_from(entry).iter().all(|(module, text)| {
            let data = self.0.lock()[module].data.clone();
            read(module).is_ok_and(|now| *now == **text)
                && data.iter().all(|(file, digest)| hash(file) == Some(*digest))
        })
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

fn hash(file: &Path) -> Option<Digest> {
    file.is_file().then(|| std::fs::read(file).ok())?.map(|bytes| Digest::of([bytes]))
}

fn read(file: &Path) -> Result<String> {
    let (name, bytes) = (file.display(), std::fs::read(file));
    let bytes = bytes.map_err(|error| Error::msg(format!("cannot read {name}: {error}")))?;
    let text =
        str::from_utf8(&bytes).map_err(|_| Error::msg(format!("{name} is not UTF-8; save it as UTF-8")))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
