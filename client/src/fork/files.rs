//! Giving a fork its own copy of a run's folder.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use callboard_engine::event::{LaunchRecord, Outcome};
use callboard_engine::fork::{Plan, Relocation};
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Digest, Error, ErrorKind, NodeId, Raise, Result, limits};
use callboard_sdk::runtime::changed_at;
use callboard_workspace::beneath;
use callboard_workspace::run_files::{UNUSED_COPY, run_dir, run_dir_in};

use crate::Client;

/// A folder that is removed again, unless it is kept.
pub(crate) struct NewFolder(Option<PathBuf>);

/// What of a run's folder belongs to results that the fork does not have.
struct Stale {
    /// The transcripts and folders of nodes.
    paths: HashSet<PathBuf>,
    /// Answers, as their output files hold them.
    contents: HashSet<Digest>,
    /// When the run was first claimed. Files from before that are copies.
    copied_by: u64,
}

/// How a run's folder becomes its fork's.
pub(super) struct Move {
    from: PathBuf,
    to: PathBuf,
    /// From every place where the folder has been.
    pub paths: Relocation,
}

impl Client {
    pub(super) fn folder_move(&self, origin: &Tree, fork: &LaunchRecord) -> Move {
        let to = run_dir(fork);
        let from = |cwd| Relocation::new(&run_dir_in(cwd, &origin.launch), &to);
        let paths =
            origin.former_cwds.iter().fold(from(&origin.launch.cwd), |rest, cwd| from(cwd).then(rest));
        Move { from: run_dir(&self.relocated(&origin.launch)), to, paths }
    }
}

impl NewFolder {
    /// Copies the folder of the run `tree`, leaving out what `plan` does again.
    pub(super) async fn copy(tree: &Tree, plan: &Plan<'_>, Move { from, to, paths }: Move) -> Result<Self> {
        let stale = Stale::of(tree, plan, &from);
        let copying = tokio::task::spawn_blocking(move || {
            if to.exists() && remove_unused_copy(&to).is_err() {
                // It may hold what someone wants to keep of a deleted run, and must not be mixed with this one.
                return Err(Error::new(Code::RunIdTaken, format!("the folder {} exists", to.display()))
                    .with_help("choose another id, or remove that folder"));
            }
            let folder = Self(Some(to.clone()));
            if from.is_dir() {
                let marked = fs::create_dir_all(&to).and_then(|()| fs::write(to.join(UNUSED_COPY), ""));
                marked.and_then(|()| copy_folder(&from, &from, &to, &stale, &paths)).map_err(|error| {
                    Error::new(Code::RunDirFailed, format!("cannot copy {}: {error}", from.display()))
                        .with_kind(ErrorKind::Environment)
                        .with_help("make it readable, and make room beside it")
                })?;
            }
            Ok(folder)
        });
        copying.await.map_err(|error| Error::wrap(Code::RunDirFailed, error))?
    }

    pub fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(|folder| remove_unused_copy(folder));
    }
}

impl Stale {
    fn of(tree: &Tree, plan: &Plan, folder: &Path) -> Self {
        let answers = |reused: bool| {
            tree.nodes().filter(move |(id, _)| plan.reuses(*id) == reused).filter_map(|(_, node)| {
                let Some(Outcome::Answer(answer)) = &node.outcome else { return None };
                Some(Digest::of([answer.whole()]))
            })
        };
        let mut contents: HashSet<_> = answers(false).collect();
        answers(true).for_each(|answer| _ = contents.remove(&answer));
        let own = |id: NodeId| {
            [folder.join(id.to_string()), callboard_workspace::run_files::transcript_path(folder, id)]
        };
        let paths = tree.nodes().map(|(id, _)| id).filter(|&id| !plan.keeps(id)).flat_map(own).collect();
        let claims = tree.stops().filter(|&(from, _)| from >= tree.launch.at).map(|(_, to)| to);
        Self { paths, contents, copied_by: claims.min().unwrap_or(0) }
    }
}

/// Removes a folder that is empty or that no run has used. Its mark goes last, so this too can be repeated.
fn remove_unused_copy(folder: &Path) -> io::Result<()> {
    let mark = folder.join(UNUSED_COPY);
    if mark.is_file() {
        for entry in fs::read_dir(folder)? {
            match entry? {
                entry if entry.file_type()?.is_dir() => fs::remove_dir_all(entry.path())?,
                entry if entry.path() != mark => fs::remove_file(entry.path())?,
                _ => {}
            }
        }
        fs::remove_file(mark)?;
    }
    fs::remove_dir(folder)
}

/// `from` is in the run's folder `base`, where a stage that is still going may turn anything into a link.
fn copy_folder(base: &Path, from: &Path, to: &Path, stale: &Stale, moved: &Relocation) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        let copied = if stale.paths.contains(&source) {
            Ok(())
        } else if kind.is_symlink() {
            fs::read_link(&source).and_then(|link| {
                let link =
                    link.to_str().map_or_else(|| link.clone(), |text| moved.text(text).as_ref().into());
                std::os::unix::fs::symlink(link, target)
            })
        } else if kind.is_file() {
            beneath::open(base, &source).and_then(|file| copy_file(file, &target, stale, moved))
        // A copy of a git worktree would share the original's branch and index.
        } else if kind.is_dir() && !source.join(".git").is_file() {
            copy_folder(base, &source, &target, stale, moved)
        } else {
            Ok(())
        };
        // A run that is still going may remove a file at any time.
        copied.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

fn copy_file(mut from: fs::File, to: &Path, stale: &Stale, moved: &Relocation) -> io::Result<()> {
    let (metadata, mut start) = (from.metadata()?, Vec::new());
    let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    // A copy that an earlier fork made has the time that counts already.
    let written_at = if changed_at(&metadata) <= stale.copied_by { modified } else { changed_at(&metadata) };
    let is_small = metadata.len() <= limits::VALUE_BYTES as u64;
    if is_small {
        from.read_to_end(&mut start)?;
    }
    let text = str::from_utf8(&start).ok().filter(|text| is_small && !text.contains('\0'));
    if text.is_some_and(|text| stale.contents.contains(&Digest::of([text]))) {
        return Ok(());
    }
    let mut copy = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(to)?;
    match text {
        Some(text) => copy.write_all(moved.text(text).as_bytes())?,
        None => drop(io::copy(&mut start.as_slice().chain(from), &mut copy)?),
    }
    // Its time says which call wrote it.
    copy.set_modified(UNIX_EPOCH + Duration::from_millis(written_at))?;
    copy.set_permissions(metadata.permissions())
}
