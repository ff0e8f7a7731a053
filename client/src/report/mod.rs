//! Reporting on the runs that this process owns: their notices, their status files and how they end.

pub(crate) mod status_file;

use std::sync::Arc;

use callboard_actors::{Executor, RootRef, RunObserver, RunScope, RunStart};
use callboard_engine::Result;
use callboard_engine::tree::Tree;
use callboard_store::Lease;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;

use self::status_file::StatusFile;
use crate::client::Client;
use crate::notices::Notifier;
use crate::view::Run;

struct Reporter {
    lease: Lease,
    head: i64,
    notifier: Option<Arc<Notifier>>,
    /// The name of this process, if it is to keep a status file.
    status_owner: Option<String>,
    status_file: Option<StatusFile>,
    done: Option<oneshot::Sender<Result<Run>>>,
}

impl Client {
    /// Starts a run's actors. The receiver gets the run as it is when this process is done with it.
    pub(crate) fn start_run(
        &self,
        executor: &Arc<Executor>,
        start: RunStart,
    ) -> (RootRef, oneshot::Receiver<Result<Run>>) {
        let (done, finished) = oneshot::channel();
        let reporter = Reporter {
            lease: start.lease,
            head: start.head,
            notifier: self.0.notifier.get().cloned(),
            status_owner: self.settings().status_file.then(|| executor.registration.name.clone()),
            status_file: None,
            done: Some(done),
        };
        (executor.start_run(start, Box::new(reporter)), finished)
    }
}

impl RunObserver for Reporter {
    fn starting<'a>(&'a mut self, root: &'a RootRef, scope: &'a Arc<RunScope>) -> BoxFuture<'a, ()> {
        async move {
            if let Some(notifier) = &self.notifier {
                notifier.subscribe(self.lease, self.head).await;
            }
            self.status_file = self.status_owner.as_ref().map(|owner| StatusFile::keep(root, scope, owner));
        }
        .boxed()
    }

    fn notice_saved(&self) {
        self.notifier.iter().for_each(|notifier| notifier.mark_due(self.lease.key));
    }

    fn stopped<'a>(&'a mut self, left: Result<&'a Tree>) -> BoxFuture<'a, ()> {
        let left = left.map(|tree| Run::of(tree, None));
        async move {
            if let (Ok(run), Some(file)) = (&left, self.status_file.take()) {
                file.close(run).await;
            }
            if let Some(done) = self.done.take() {
                let _ = done.send(left);
            }
        }
        .boxed()
    }
}
