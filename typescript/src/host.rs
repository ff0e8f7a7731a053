//! One Node process, and the traffic with it.

mod commands;
mod processes;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use callboard_engine::{Code, Error, Json, Raise, Result};
use callboard_sdk::{ProcessGroup, Workflow, console};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::{Notify, SemaphorePermit, mpsc, oneshot};

use self::commands::Commands;
use crate::errors::{Thrown, admission_closed};
use crate::install::Installation;
use crate::queries;
use crate::snapshot::CodeSnapshot;
use crate::wire::{HostReply, HostReport, reply};

/// Moves our pipe and socket to descriptors 3 and 4. The author's code gets an empty stdin, and prints to our stderr.
const REDIRECT: &str = r#"exec "$@" 3<&0 4<&1 0</dev/null 1>&2"#;
/// How many seconds a host with nothing to do is kept for the next run.
const IDLE_SECONDS: u32 = 30;

static HOSTS: Mutex<Vec<Weak<Host>>> = Mutex::new(Vec::new());

/// Kills the commands that unfinished runs have started. Call it before this process exits: an exit does not
/// wait for the background task that kills them, and by itself ends only what is in a host's process group.
pub fn kill_commands() {
    HOSTS.lock().iter().filter_map(Weak::upgrade).for_each(|host| host.commands.kill_unfinished());
}

/// A report for a run, with the way to answer it if it is a query.
pub(crate) type RoutedReport = (HostReport, Option<oneshot::Sender<Result<HostReply>>>);

pub(crate) struct Host {
    pub builtins: Arc<[Workflow]>,
    snapshot: Arc<CodeSnapshot>,
    commands: Commands,
    state: Mutex<HostState>,
    has_orders: Notify,
    must_stop: Notify,
}

#[derive(Default)]
struct HostState {
    orders: Vec<u8>,
    last_id: u32,
    runs: HashMap<u32, mpsc::UnboundedSender<RoutedReport>>,
    tickets: HashMap<u32, oneshot::Sender<HostReport>>,
    idle_seconds: u32,
    /// Work was cut off here, and its JavaScript may still be running.
    has_abandoned_work: bool,
    /// No further run will come.
    is_retired: bool,
    /// How each run that is known to have crashed did so, by its id.
    culprits: HashMap<String, String>,
    /// One of the culprits called `process.exit`.
    exited_by_culprit: bool,
    uncaught_error: Option<String>,
    /// How it died.
    exit_cause: Option<String>,
}

/// Whose fault it was that a run lost its place in a host.
pub(crate) enum Blame {
    ThisRun,
    Another,
    Unknown,
}

/// A run's place in a host. The receiver closes if the host dies, or the run throws outside a promise.
pub(crate) struct HostedRun {
    pub host: Arc<Host>,
    pub run: u32,
    pub reports: mpsc::UnboundedReceiver<RoutedReport>,
    /// Whether the body has come to an end of its own.
    pub is_done: bool,
}

/// An order that awaits its report, with its id. Dropping it early aborts the function in the host.
struct Ticket<'a>(&'a Host, u32);

impl Host {
    /// `permit` is held for as long as the process lives.
    pub fn start(
        installation: &Installation,
        cwd: &Path,
        builtins: Arc<[Workflow]>,
        snapshot: Arc<CodeSnapshot>,
        permit: Option<SemaphorePermit<'static>>,
    ) -> Result<Arc<Self>> {
        // Orders go by pipe, as a socket would wake us again whenever the host has read one.
        let ((orders, their_orders), (reports, their_reports)) = (pipe::pipe()?, socket_pair()?);
        let their_orders = their_orders.into_blocking_fd()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", REDIRECT, "callboard-host"]).arg(&installation.node).arg(installation.script());
        command.stderr(console::stream()?);
        let started = ProcessGroup::spawn(command.current_dir(cwd).stdin(their_orders).stdout(their_reports));
        let (group, child) = started.map_err(|error| {
            Error::new(Code::HostFailed, format!("cannot start Node in {}: {error}", cwd.display()))
                .with_help("check that the folder is still there")
        })?;
        let (commands, state, has_orders, must_stop) = Default::default();
        let host = Arc::new(Self { builtins, snapshot, commands, state, has_orders, must_stop });
        let mut hosts = HOSTS.lock();
        hosts.retain(|host| host.strong_count() > 0);
        hosts.push(Arc::downgrade(&host));
        let serving = host.clone().serve(group, child, orders, reports);
        tokio::spawn(async move {
            serving.await;
            drop(permit);
        });
        Ok(host)
    }

    /// Whether to give it a further run.
    pub fn is_usable(&self) -> bool {
        let mut state = self.state.lock();
        state.idle_seconds = 0;
        state.exit_cause.is_none() && !(state.has_abandoned_work && state.runs.is_empty())
    }

    /// How it died.
    pub fn exit_cause(&self) -> String {
        self.state.lock().exit_cause.clone().unwrap_or_default()
    }

    /// Why the run of this id has lost its place.
    pub fn blame(&self, run_id: &str) -> (Blame, String) {
        let mut state = self.state.lock();
        let others = if state.exited_by_culprit { Blame::Another } else { Blame::Unknown };
        let own = state.culprits.remove(run_id).map(|cause| (Blame::ThisRun, cause));
        own.unwrap_or_else(|| (others, state.exit_cause.clone().unwrap_or_default()))
    }

    /// Ends it once it has been idle for a moment, in which aborted functions may tidy up.
    pub fn retire(&self) {
        self.state.lock().is_retired = true;
    }

    pub fn stop(&self, reason: &str) {
        self.state.lock().exit_cause.get_or_insert_with(|| reason.into());
        self.must_stop.notify_one();
    }

    pub fn add_run(self: &Arc<Self>) -> HostedRun {
        let (sender, reports) = mpsc::unbounded_channel();
        let mut state = self.state.lock();
        let run = state.new_id();
        if state.exit_cause.is_none() {
            state.runs.insert(run, sender);
        }
        HostedRun { host: self.clone(), run, reports, is_done: false }
    }

    /// Queues an order. All that are ready leave in one write.
    pub fn order(&self, order: &impl Serialize) {
        let mut state = self.state.lock();
        if state.exit_cause.is_some() {
            return;
        }
        if state.orders.is_empty() {
            self.has_orders.notify_one();
        }
        serde_json::to_writer(&mut state.orders, order).expect("orders are JSON");
        state.orders.push(b'\n');
    }

    /// Has the host do what `order` says, and gives its `gave` or `threw` report, or nothing if it dies.
    pub async fn ask<T: Serialize>(&self, order: impl FnOnce(u32) -> T) -> Option<HostReport> {
        let (sender, report) = oneshot::channel();
        let ticket = {
            let mut state = self.state.lock();
            if state.exit_cause.is_some() {
                return None;
            }
            let id = state.new_id();
            state.tickets.insert(id, sender);
            Ticket(self, id)
        };
        self.order(&order(ticket.1));
        report.await.ok()
    }

    /// Calls a function that a run's body has passed to `ctx`. If the host dies, this never ends: the run has
    /// crashed and is replayed, so no result may be saved for the call.
    pub async fn invoke(&self, run: u32, function: u32, argument: impl Serialize) -> Result<Json> {
        match self.ask(|ticket| ("invoke", ticket, run, function, argument)).await {
            Some(report) if report.kind == "gave" => report.value("a tool's result"),
            Some(report) => Err(report.details::<Thrown>()?.into_tool_error()),
            None => std::future::pending().await,
        }
    }

    async fn serve(
        self: Arc<Self>,
        group: ProcessGroup,
        mut child: Child,
        orders: pipe::Sender,
        reports: UnixStream,
    ) {
        tokio::select! {
            () = self.read_reports(reports) => {}
            () = self.write_orders(orders) => {}
            () = self.wait_until_idle() => {}
            () = self.commands.keep_killing_strays() => {}
            () = self.must_stop.notified() => {}
        }
        // Kill them before the host: only while it is their parent can a detached command be told from a daemon.
        self.commands.kill_strays().await;
        // A host that has closed its socket is about to exit. Wait a moment for its status, which best says why.
        let status = tokio::time::timeout(Duration::from_millis(100), child.wait()).await;
        drop(group);
        let status =
            status.ok().and_then(Result::ok).map_or("it hung up".into(), |status| status.to_string());
        let mut state = self.state.lock();
        state.exit_cause = state.exit_cause.take().or(state.uncaught_error.take()).or(Some(status));
        (state.runs, state.tickets, state.orders) = Default::default();
    }

    async fn write_orders(&self, mut pipe: pipe::Sender) {
        loop {
            self.has_orders.notified().await;
            // The first order wakes this task at once. Let other tasks queue theirs, so that one write takes all.
            if self.state.lock().has_several_senders() {
                futures_lite::future::yield_now().await;
            }
            let orders = std::mem::take(&mut self.state.lock().orders);
            if pipe.write_all(&orders).await.is_err() {
                // The reader ends the host, once it has its last reports.
                return std::future::pending().await;
            }
        }
    }

    async fn read_reports(&self, socket: UnixStream) {
        let mut socket = BufReader::with_capacity(1 << 16, socket);
        let mut line = Vec::new();
        while socket.read_until(b'\n', &mut line).await.is_ok()
            && let Some(report) = HostReport::parse(&line)
        {
            line.clear();
            line.shrink_to(1 << 16);
            if !report.kind.starts_with('?') {
                self.deliver((report, None));
                continue;
            }
            let mut answer = serde_json::to_vec(&self.answer(report).await).expect("answers are JSON");
            answer.push(b'\n');
            let _ = socket.write_all(&answer).await;
        }
    }

    async fn answer(&self, query: HostReport) -> Result<HostReply> {
        if query.run == 0 {
            return match query.kind.as_str() {
                "?source" => reply(&&*self.snapshot.text(&query.details::<PathBuf>()?)?),
                "?import" => {
                    let (importer, specifier, found): (PathBuf, _, _) = query.details()?;
                    reply(&self.snapshot.import(&importer, specifier, found))
                }
                "?data" => {
                    let (module, file): (PathBuf, PathBuf) = query.details()?;
                    self.snapshot.note_data(&module, file);
                    reply(&())
                }
                "?starting" => reply(&self.commands.may_start(&query.details::<String>()?)),
                "?cutOff" => reply(&self.commands.is_cut_off(&query.details::<String>()?)),
                _ => queries::answer(&query, &self.builtins).await,
            };
        }
        let (sender, answer) = oneshot::channel();
        self.deliver((query, Some(sender)));
        answer.await.unwrap_or_else(|_| Err(admission_closed()))
    }

    fn deliver(&self, (report, reply): RoutedReport) {
        let mut state = self.state.lock();
        if let Some(run) = state.runs.get(&report.run) {
            let _ = run.send((report, reply));
        } else if report.kind == "dying" {
            state.uncaught_error =
                report.details::<Thrown>().ok().map(|thrown| format!("uncaught {}", thrown.summary()));
        } else if report.kind == "started" {
            self.commands.started();
        } else if report.kind == "uncaught" || report.kind == "exiting" {
            state.exited_by_culprit |= report.kind == "exiting";
            if let Ok((run_id, thrown)) = report.details::<(String, Thrown)>()
                && state.runs.remove(&report.id).is_some()
            {
                state.culprits.insert(run_id, format!("{} {}", report.kind, thrown.summary()));
            }
        } else if report.run == 0
            && let Some(waiter) = state.tickets.remove(&report.id)
        {
            self.commands.finished(report.id);
            let _ = waiter.send(report);
        }
    }

    async fn wait_until_idle(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let mut state = self.state.lock();
            let is_idle = state.runs.is_empty() && state.tickets.is_empty();
            state.idle_seconds = if is_idle { state.idle_seconds + 1 } else { 0 };
            if state.idle_seconds
                > if state.has_abandoned_work || state.is_retired { 1 } else { IDLE_SECONDS }
            {
                state.exit_cause = Some("it was idle".into());
                return;
            }
        }
    }
}

impl HostState {
    fn has_several_senders(&self) -> bool {
        self.runs.len() > 1 || self.tickets.len() > 1
    }

    fn new_id(&mut self) -> u32 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }
}

impl Drop for HostedRun {
    fn drop(&mut self) {
        self.host.order(&("close", self.run, admission_closed()));
        let mut state = self.host.state.lock();
        state.runs.remove(&self.run);
        state.has_abandoned_work |= !self.is_done;
        if self.is_done {
            self.host.commands.finished(self.run);
        } else {
            self.host.commands.cut_off(self.run);
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if state.tickets.remove(&self.1).is_some() {
            state.has_abandoned_work = true;
            drop(state);
            self.0.order(&("abort", self.1));
            self.0.commands.cut_off(self.1);
        }
    }
}

/// Our end, and the host's, which blocks.
fn socket_pair() -> std::io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}
