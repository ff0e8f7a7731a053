//! How the process that starts a run hears of it.

use std::sync::Arc;

use callboard_engine::Result;
use callboard_engine::tree::Tree;
use futures::future::BoxFuture;

use crate::protocol::RootRef;
use crate::scope::RunScope;

/// Follows one run for as long as this process owns it. The run's root waits for each call.
pub trait RunObserver: Send {
    /// The root is up, and has not started the body yet.
    fn starting<'a>(&'a mut self, root: &'a RootRef, scope: &'a Arc<RunScope>) -> BoxFuture<'a, ()>;

    /// An event that is a notice has been saved.
    fn notice_saved(&self);

    /// The root has let go of the run and left it like this, or has lost it.
    fn stopped<'a>(&'a mut self, left: Result<&'a Tree>) -> BoxFuture<'a, ()>;
}
