//! Getting a stage's worktree ready, and saving what it changed there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::conversation::{Entry, MessageSource};
use callboard_engine::machine::StageReport;
use callboard_engine::mailbox::Boundary;
use callboard_engine::message::{Message, Part};
use callboard_engine::{Code, Error, Json, Raise, Result, prompt};
use callboard_sdk::runtime::{Runtime, StageWork};
use callboard_workspace::worktree::{Isolation, Temporary, WorktreeOwner, off_thread, unfiltered_file};

use super::{Halt, StageContext, StageSession, files};

impl StageSession {
    /// Sets up the stage's worktree, if it has one. A temporary one becomes the place of its work.
    pub(super) async fn enter_worktree(&mut self) -> Result<Option<Temporary>, Halt> {
        let work = self.context.work.clone();
        match &work.isolation {
            None => Ok(None),
            Some(Isolation::Reusable(worktree)) => {
                worktree.clone().set_up().await?;
                // Its symlinks could not be seen before it was made.
                let output = work.output.iter().filter(|output| output.starts_with(worktree.root()));
                output.chain([&work.cwd]).try_for_each(|path| worktree.confine(path))?;
                flag_unfiltered(&self.context, worktree.root()).await?;
                Ok(None)
            }
            Some(Isolation::Temporary) => {
                let worktree = self.temporary_worktree().await?;
                self.context.work = Arc::new(moved(&work, &worktree)?);
                flag_unfiltered(&self.context, worktree.root()).await?;
                Ok(Some(worktree))
            }
        }
    }

    async fn temporary_worktree(&mut self) -> Result<Temporary, Halt> {
        let (scope, work, stage) =
            (self.context.scope.clone(), self.context.work.clone(), self.context.stage);
        if self.context.attempt.node != stage {
            let message =
                format!("the stage {:?} has a temporary worktree, so it takes one prompt", work.name);
            return Err(Error::new(Code::InvalidOption, message).with_help("use a reusable worktree").into());
        }
        let (name, cwd) = (Some(work.name.to_string()), work.cwd.clone());
        let owner = WorktreeOwner { run_uid: scope.uid, run_dir: scope.dir().to_owned(), stage, name, cwd };
        let worktree = off_thread(move || Temporary::locate(owner)).await?;
        if self.context.attempt.number > 1 {
            if worktree.is_ready() {
                return Ok(worktree);
            }
            self.start_over().await?;
        }
        let wanted = Arc::new(());
        let is_wanted = Arc::downgrade(&wanted);
        let creating = off_thread(move || {
            scope.create_dir()?;
            let (base, linked) = (work.options.base_branch.as_deref(), &scope.settings().symlink_directories);
            worktree.create(base, linked, &is_wanted)
        });
        Ok(creating.await?)
    }

    /// Makes the model forget work that is gone, and keeps all that it was told. This is saved before a
    /// new worktree is made, so that no crash can leave the old conversation with the new worktree.
    async fn start_over(&mut self) -> Result<(), Halt> {
        let pages = files::conversation(&self.context.scope, self.context.stage).await?;
        let entries: Vec<_> = pages.into_iter().flat_map(|page| page.entries).collect();
        let mut latest = entries.iter().rev().take_while(|entry| !matches!(entry, Entry::StartedOver(_)));
        if !latest.any(|entry| matches!(entry, Entry::Assistant(_))) {
            return Ok(());
        }
        let told = entries.into_iter().filter_map(|entry| match entry {
            Entry::Inherited(message) => Some(message),
            Entry::User {
                content,
                source: MessageSource::Prompt(..) | MessageSource::Steer | MessageSource::FollowUp,
            } => Some(Message::User(content)),
            _ => None,
        });
        self.unsaved.push(Entry::StartedOver(told.collect()));
        let StageContext { work, stage, .. } = &self.context;
        let message = format!("{} ({stage}) starts over, as its temporary worktree is gone", work.name);
        self.context.warn(Code::WorktreeGone, &message);
        // An opening takes no nudge. The messages that it does take are loaded with the rest.
        self.report(StageReport::At(Boundary::Opening)).await?;
        (self.conversation, self.export) = Default::default();
        Ok(())
    }
}

/// The stage would take a pointer or encrypted text for the file itself.
async fn flag_unfiltered(context: &StageContext, root: &Path) -> Result<()> {
    let root = root.to_owned();
    if let Some((file, filter)) = off_thread(move || Ok(unfiltered_file(&root))).await? {
        let message = format!(
            "the worktree has files such as {} as git stores them: callboard does not run the filter {filter:?}",
            file.display()
        );
        context.flag(Code::FilterSkipped, &message);
    }
    Ok(())
}

/// `work` as it is done in `worktree`. A file to read that only the checkout has is read there.
fn moved(work: &StageWork, worktree: &Temporary) -> Result<StageWork> {
    let mut moved = work.clone();
    moved.cwd = worktree.counterpart(&work.cwd).unwrap_or(moved.cwd);
    moved.worktree = Some(worktree.root().to_owned());
    worktree.create_folder(&moved.cwd)?;
    let own = |path: &PathBuf| worktree.counterpart(path).filter(|own| own.exists()).unwrap_or(path.clone());
    let (heading, reads) = (prompt::reading_list, work.reads.as_slice());
    if let Some(Part::Text(text)) = moved.content.first_mut() {
        text.replace_range(..heading(reads).len(), &heading(&reads.iter().map(own).collect::<Vec<_>>()));
    }
    Ok(moved)
}

/// What the stage leaves behind besides its answer.
pub(super) async fn artifacts(context: &StageContext, worktree: Option<&Temporary>) -> Result<Vec<Json>> {
    let Some(mut worktree) = worktree.filter(|_| context.work.options.artifacts != Some(false)).cloned()
    else {
        return Ok(Vec::new());
    };
    let (task, patch) =
        (context.work.name.clone(), context.scope.node_dir(context.stage).with_extension("patch"));
    let stage = context.stage;
    let saving = off_thread(move || Ok((worktree.save_diff(&task, &patch)?, worktree)));
    let (diff, worktree) = saving.await?;
    if let Some(root) = worktree.kept_at() {
        let (name, root) = (&context.work.name, root.display());
        let message = format!(
            "the patch of {name} ({stage}) lacks its changes to a submodule or nested repository, which stay in {root}"
        );
        context.flag(Code::WorktreeKept, &message);
    }
    Ok(vec![diff])
}
