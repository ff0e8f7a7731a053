//! What a call may have been saved as, in the run's former folders and in the runs that it was forked from.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use callboard_engine::fork::{Occurrences, Relocation};
use callboard_engine::tree::Tree;
use callboard_workspace::run_files::{run_dir, run_dir_in};

/// The ways to rewrite a call's paths and ids into those that it was saved with.
///
/// A fork's id can also be an ordinary word, so it counts as the id only once a body has read it.
pub struct FormerLocations {
    is_id_read: AtomicBool,
    until_read: Vec<Relocation>,
    once_read: Vec<Relocation>,
    /// Those of `once_read` between two ids that a person chose, which an edit could also have exchanged.
    renamed: Vec<Relocation>,
}

impl FormerLocations {
    /// For a run that its body knows as `id`.
    pub fn of(tree: &Tree, id: &str) -> Self {
        let launch = &tree.launch;
        let as_it_was = |cwd: &PathBuf| {
            Relocation::new(&launch.cwd, cwd).then(Relocation::anonymous(&run_dir_in(cwd, launch)))
        };
        let moved: Vec<_> = tree.former_cwds.iter().map(as_it_was).collect();
        let (mut until_read, mut once_read, mut renamed) = (moved.clone(), moved.clone(), Vec::new());
        for origin in tree.origins.iter().filter(|origin| *origin != id) {
            let folders = std::iter::once(Relocation::anonymous(&run_dir(launch))).chain(moved.clone());
            for folder in folders {
                let [prefix, word] = [Occurrences::Prefix, Occurrences::Word]
                    .map(|mention| folder.clone().then(Relocation::of_id(id, origin, mention)));
                until_read.push(prefix.clone());
                if is_generated(id) || is_generated(origin) {
                    once_read.push(word);
                } else {
                    once_read.push(prefix);
                    renamed.push(word);
                }
            }
        }
        Self { is_id_read: false.into(), until_read, once_read, renamed }
    }

    /// What turns a present call into each that it may have been saved as.
    pub fn certain(&self) -> &[Relocation] {
        if self.is_id_read.load(Ordering::Relaxed) { &self.once_read } else { &self.until_read }
    }

    /// The same, for those whose match has to be marked.
    pub fn renamed(&self) -> &[Relocation] {
        if self.is_id_read.load(Ordering::Relaxed) { &self.renamed } else { &[] }
    }

    pub fn note_id_read(&self) {
        self.is_id_read.store(true, Ordering::Relaxed);
    }
}

/// Whether it has a UUID's last group in it, or a row's hash, and so cannot be an ordinary word.
fn is_generated(id: &str) -> bool {
    id.split(|c: char| !c.is_ascii_hexdigit())
        .any(|digits| digits.len() >= 12 && digits.contains(char::is_alphabetic))
        || uuid::Uuid::try_parse(id).is_ok()
}
