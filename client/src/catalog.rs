//! Finding workflows by name or by file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_engine::{Code, Error, Raise, Result, normalize_name, text};
use callboard_sdk::{Diagnostic, Listing, Source, Workflow};
use parking_lot::Mutex;

/// The [`Source::code_files`] of a catalog. They are kept for a moment, as each row of a batch asks for them.
pub(crate) struct CodeFiles {
    catalog: WorkflowCatalog,
    known: Mutex<Option<(PathBuf, Instant, Vec<PathBuf>)>>,
}

impl CodeFiles {
    const KEPT_FOR: Duration = Duration::from_secs(1);

    pub fn new(catalog: WorkflowCatalog) -> Self {
        Self { catalog, known: Mutex::default() }
    }

    pub fn of(&self, cwd: &Path) -> Vec<PathBuf> {
        let mut known = self.known.lock();
        known.take_if(|(folder, at, _)| folder != cwd || at.elapsed() > Self::KEPT_FOR);
        let find = || self.catalog.0.iter().flat_map(|source| source.code_files(cwd)).collect();
        known.get_or_insert_with(|| (cwd.to_owned(), Instant::now(), find())).2.clone()
    }
}

/// Sources in order of precedence: the first to supply a name wins.
#[derive(Clone, Default)]
pub(crate) struct WorkflowCatalog(pub Vec<Arc<dyn Source>>);

impl WorkflowCatalog {
    pub async fn list(&self, cwd: &Path) -> Listing {
        let mut all = Listing::default();
        for source in &self.0 {
            let listing = source.list(cwd).await;
            all.diagnostics.extend(listing.diagnostics);
            for workflow in listing.workflows {
                if all.workflows.iter().any(|earlier| earlier.name() == workflow.name()) {
                    let message = format!("{} is defined more than once; the first is used", workflow.name());
                    all.diagnostics.push(Diagnostic::new(Code::DuplicateName, message, workflow.file()));
                } else {
                    all.workflows.push(workflow);
                }
            }
        }
        all
    }

    /// The workflow that a person means by a name or a file's path.
    pub async fn find(&self, target: &str, cwd: &Path) -> Result<Workflow> {
        let file = cwd.join(target);
        if target.contains('/') || (target.contains('.') && file.is_file()) {
            return self.load(&file, None, cwd).await;
        }
        let name = normalize_name(target);
        for source in &self.0 {
            if let Some(workflow) = source.find(&name, cwd).await? {
                return Ok(workflow);
            }
        }
        let known = self.list(cwd).await;
        let near = text::nearest(&name, known.workflows.iter().map(Workflow::name));
        let guess = near.map(|near| format!("did you mean {near}? ")).unwrap_or_default();
        let passed_over = if known.diagnostics.is_empty() { "" } else { ", and the files that did not load" };
        Err(Error::new(Code::WorkflowNotFound, format!("there is no workflow {target:?}"))
            .with_help(format!("{guess}`callboard list` shows the workflows of this project{passed_over}")))
    }

    pub async fn load(&self, file: &Path, name: Option<&str>, cwd: &Path) -> Result<Workflow> {
        for source in self.0.iter().filter(|_| file.is_file()) {
            if let Some(workflow) = source.load(file, name, cwd).await? {
                return Ok(workflow);
            }
        }
        let problem = if file.is_file() { "is not a workflow file" } else { "is not there" };
        let help = match name {
            Some(_) => {
                "put the file back, or link that path to its new place; if the whole project has moved, run this command in its new folder"
            }
            None => "give the path of a .ts or .js workflow file, or a name from `callboard list`",
        };
        Err(Error::new(Code::WorkflowNotFound, format!("{} {problem}", file.display())).with_help(help))
    }
}
