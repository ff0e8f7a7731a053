//! Where workflows are defined.

use std::path::{Path, PathBuf};

use callboard_engine::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;

use crate::ctx::Workflow;

/// A place where workflows are defined.
pub trait Source: Send + Sync {
    /// All that it has for the project that `cwd` is in.
    fn list<'a>(&'a self, cwd: &'a Path) -> BoxFuture<'a, Listing>;

    /// Its workflow of this normalised name.
    fn find<'a>(&'a self, name: &'a str, cwd: &'a Path) -> BoxFuture<'a, Result<Option<Workflow>>> {
        async move { Ok(self.list(cwd).await.workflows.into_iter().find(|found| found.name() == name)) }
            .boxed()
    }

    /// The files in the project of `cwd` that listing its workflows would run. No confined stage may write them.
    fn code_files(&self, _cwd: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The workflow in `file`, if it reads such files: the one of this name, or else the first.
    fn load<'a>(
        &'a self,
        _file: &'a Path,
        _name: Option<&'a str>,
        _cwd: &'a Path,
    ) -> BoxFuture<'a, Result<Option<Workflow>>> {
        async { Ok(None) }.boxed()
    }
}

/// The workflows that were found, and what went wrong on the way.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// In order of precedence.
    pub workflows: Vec<Workflow>,
    /// One for each file or definition that was passed over.
    pub diagnostics: Vec<Diagnostic>,
}

/// Why a file or a definition was passed over.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// A stable name that scripts may match.
    pub code: String,
    /// What is wrong.
    pub message: String,
    /// Where.
    pub file: Option<PathBuf>,
}

impl Diagnostic {
    /// A diagnostic about `file`.
    pub fn new(code: impl AsRef<str>, message: impl Into<String>, file: Option<&Path>) -> Self {
        Self { code: code.as_ref().to_owned(), message: message.into(), file: file.map(Path::to_owned) }
    }
}

impl Source for Vec<Workflow> {
    fn list<'a>(&'a self, _cwd: &'a Path) -> BoxFuture<'a, Listing> {
        async { Listing { workflows: self.clone(), diagnostics: Vec::new() } }.boxed()
    }
}
