//! What the bodies of one root run know of it, and what they need of the runtime besides their calls.

use std::collections::HashSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::conversation::EntryPage;
use callboard_engine::event::LaterOption;
use callboard_engine::fork::Relocation;
use callboard_engine::mask::Mask;
use callboard_engine::tree::Tree;
use callboard_engine::{Digest, NodeId, Result};
use callboard_workspace::WritableFolders;
use callboard_workspace::run_files::{run_dir, transcript_path};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::former_locations::FormerLocations;
use crate::model::{Candidate, ModelChoice, ModelInfo};
use crate::sandbox::Sandbox;

/// The runtime of one root run, as its bodies see it. Nothing asked here is saved.
pub trait Runtime: Deref<Target = RunInfo> + Send + Sync {
    /// The run's folder, made on first need so that a run without files leaves none.
    fn create_dir(&self) -> Result<&Path>;

    /// Reads and writes files where a stage may have left a link.
    fn writable_folders(&self) -> &Arc<WritableFolders>;

    /// Says that a stage with this option works in `folder`.
    fn note_stage(&self, option: Option<&Sandbox>, folder: &Path);

    /// The models to try for `choice`, in order.
    fn candidates(&self, choice: &ModelChoice, default: Option<&str>) -> Result<Vec<Candidate>>;

    /// The known models of the providers that are set up.
    fn models(&self) -> Vec<ModelInfo>;

    /// A model's window in tokens, asking its server if need be.
    fn find_window<'a>(&'a self, model: &'a Candidate) -> BoxFuture<'a, Option<u64>>;

    /// A stage's saved conversation.
    fn conversation(&self, stage: NodeId) -> BoxFuture<'_, Result<Vec<EntryPage>>>;

    /// The same, but it blocks: a body that awaited it would look idle, and be handed its results out of order.
    fn conversation_now(&self, stage: NodeId) -> Result<Vec<EntryPage>>;
}

/// The settings that hold for a run that does not set its own.
#[derive(Clone)]
pub struct RunDefaults {
    pub model: Option<String>,
    pub concurrency: u32,
    pub max_depth: u32,
}

/// The facts about a root run that its bodies share.
pub struct RunInfo {
    pub id: String,
    pub uid: Digest,
    /// Whether there is nobody to answer questions.
    pub headless: bool,
    /// The output files that this replay has written.
    pub restored: Mutex<HashSet<PathBuf>>,
    /// Takes the run's folder out of the texts that identify its calls.
    pub anonymous: Relocation,
    /// The same, as it would have been in each folder that the run has left and in each run that it was forked from.
    pub former: FormerLocations,
    /// How many finished stages the latest revision has had redone.
    pub redone: Mutex<u32>,
    /// Whether its bodies are only replayed, to see what they would ask.
    pub is_rehearsal: bool,
    /// Whether it is a row of a batch, or a fork of one.
    pub is_row: bool,
    pub default_concurrency: u32,
    pub max_depth: u32,
    default_model: Option<String>,
    secrets: Mask,
    cwd: PathBuf,
    dir: PathBuf,
}

impl RunInfo {
    pub fn new(tree: &Tree, headless: bool, defaults: &RunDefaults, secrets: &Mask) -> Self {
        let (launch, dir) = (&tree.launch, run_dir(&tree.launch));
        Self {
            id: launch.id.clone(),
            uid: launch.uid,
            headless,
            restored: Mutex::default(),
            anonymous: Relocation::anonymous(&dir),
            former: FormerLocations::of(tree, &launch.id),
            redone: tree.revision(NodeId::ROOT).map_or(0, |revision| revision.redone).into(),
            is_rehearsal: false,
            is_row: launch.options.later.contains(&LaterOption::ForkOfRow),
            default_concurrency: defaults.concurrency,
            max_depth: defaults.max_depth,
            default_model: launch.options.model.clone().or_else(|| defaults.model.clone()),
            secrets: secrets.clone(),
            cwd: launch.cwd.clone(),
            dir,
        }
    }

    /// Makes it that of bodies that are only replayed, and know their run as `id`.
    pub fn rehearse_as(&mut self, tree: &Tree, id: &str) {
        (self.is_rehearsal, self.id, self.former) = (true, id.into(), FormerLocations::of(tree, id));
    }

    /// These finished stages were counted as redone, and are needed after all.
    pub fn count_reinstated(&self, stages: u32) {
        let mut redone = self.redone.lock();
        *redone = redone.saturating_sub(stages);
    }

    /// What stands for the path of an output in the journal, and in that of a fork.
    pub fn output_hash(&self, path: &Path) -> Digest {
        Digest::of([&*self.anonymous.text(&path.to_string_lossy())])
    }

    /// The credentials of this process.
    pub fn secrets(&self) -> &Mask {
        &self.secrets
    }

    /// The folder that the run was launched in, or has moved to.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// The model of stages that name none.
    pub fn default_model(&self) -> Option<&str> {
        self.default_model.as_deref()
    }

    pub fn transcript_path(&self, stage: NodeId) -> PathBuf {
        transcript_path(&self.dir, stage)
    }

    /// The same, for a stage that may have named a folder for it.
    pub fn transcript_path_in(&self, dir: Option<&Path>, stage: NodeId) -> PathBuf {
        dir.map_or_else(|| self.transcript_path(stage), |dir| dir.join(self.transcript_name(stage)))
    }

    /// The stage of this run whose transcript `file` is.
    pub fn stage_of_transcript(&self, file: &Path) -> Option<NodeId> {
        let stage = file.file_stem()?.to_str()?.rsplit('.').next()?.parse().ok()?;
        let is_ours = self.transcript_path(stage) == file || file.ends_with(self.transcript_name(stage));
        (stage != NodeId::ROOT && is_ours).then_some(stage)
    }

    /// The name of a transcript file in a folder that other runs may share.
    fn transcript_name(&self, stage: NodeId) -> String {
        format!("{}.{stage}.jsonl", self.id)
    }

    /// The run's folder, which may not exist.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder for the files of one stage or child run.
    pub fn node_dir(&self, node: NodeId) -> PathBuf {
        self.dir.join(node.to_string())
    }
}
