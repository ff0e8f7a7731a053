//! Killing the commands of a run or a call that is cut off, and no others of its host.
//!
//! `host/commands.ts` sets a variable, the mark, in each command's environment, and its descendants inherit it.
//! They stay in the host's process group, and so also end with the host.

use std::collections::HashSet;
use std::time::Duration;

use nix::unistd::Pid;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::processes::{self, Process};

const MARK: &str = "CALLBOARD_CALL";
/// How soon to look again for a command that was announced before it was cut off.
const AGAIN: Duration = Duration::from_millis(50);

/// Runs and calls are named by their numbers in the host, which no two of them share.
#[derive(Default)]
pub(super) struct Commands {
    state: Mutex<State>,
    has_strays: Notify,
}

#[derive(Default)]
struct State {
    /// The id of the Node process, once it has started a command.
    host: Option<Pid>,
    /// The runs and calls under way that have started a command.
    owners: HashSet<u32>,
    cut_off: HashSet<u32>,
    /// The owners of the command that the host has announced, and may not have started yet.
    starting: Vec<u32>,
    must_kill: bool,
}

impl Commands {
    pub fn is_cut_off(&self, mark: &str) -> bool {
        parse(mark).is_some_and(|(_, owners)| self.state.lock().any_cut_off(&owners))
    }

    /// Notes that a command is about to start, unless one of its owners has been cut off.
    pub fn may_start(&self, mark: &str) -> bool {
        let mut state = self.state.lock();
        let Some((host, owners)) = parse(mark).filter(|(_, owners)| !state.any_cut_off(owners)) else {
            return false;
        };
        state.owners.extend(&owners);
        (state.host, state.starting) = (Some(host), owners);
        true
    }

    pub fn started(&self) {
        let mut state = self.state.lock();
        let owners = std::mem::take(&mut state.starting);
        self.kill_if(state.any_cut_off(&owners), &mut state);
    }

    /// What a call leaves running, such as a server, still belongs to its run.
    pub fn finished(&self, owner: u32) {
        self.state.lock().owners.remove(&owner);
    }

    pub fn cut_off(&self, owner: u32) {
        let mut state = self.state.lock();
        state.cut_off.insert(owner);
        self.kill_if(state.owners.remove(&owner), &mut state);
    }

    fn kill_if(&self, has_strays: bool, state: &mut State) {
        if has_strays {
            state.must_kill = true;
            self.has_strays.notify_one();
        }
    }

    /// Never ends. One scan of the machine's processes serves every run and call cut off since the last scan.
    pub async fn keep_killing_strays(&self) {
        loop {
            self.has_strays.notified().await;
            self.kill_strays().await;
            while self.state.lock().awaits_stray() {
                let _ = tokio::time::timeout(AGAIN, self.has_strays.notified()).await;
                self.kill_strays().await;
            }
        }
    }

    pub async fn kill_strays(&self) {
        let is_due = {
            let mut state = self.state.lock();
            std::mem::take(&mut state.must_kill) || state.awaits_stray()
        };
        if let Some(is_stray) = is_due.then(|| self.strays()).flatten() {
            let _ = tokio::task::spawn_blocking(|| processes::kill_families(is_stray)).await;
        }
    }

    /// Cuts off all that are under way, and blocks until their commands are killed.
    pub fn kill_unfinished(&self) {
        let owners = std::mem::take(&mut self.state.lock().owners);
        self.state.lock().cut_off.extend(owners);
        self.strays().into_iter().for_each(processes::kill_families);
    }

    /// A daemon that a command has left, such as a database server, is meant to outlive it, and is no stray.
    fn strays(&self) -> Option<impl Fn(&Process) -> bool + use<>> {
        let state = self.state.lock();
        let (host, cut_off) = (state.host.filter(|_| !state.cut_off.is_empty())?, state.cut_off.clone());
        Some(move |process: &Process| {
            (process.parent == host || !process.is_detached())
                && process.variable(MARK).as_deref().and_then(parse).is_some_and(|(its_host, owners)| {
                    its_host == host && owners.iter().any(|owner| cut_off.contains(owner))
                })
        })
    }
}

impl State {
    fn any_cut_off(&self, owners: &[u32]) -> bool {
        owners.iter().any(|owner| self.cut_off.contains(owner))
    }

    fn awaits_stray(&self) -> bool {
        self.any_cut_off(&self.starting)
    }
}

/// A mark is the host's process id and the numbers of the command's owners, with `/` between them.
fn parse(mark: &str) -> Option<(Pid, Vec<u32>)> {
    let (host, owners) = mark.split_once('/')?;
    Some((Pid::from_raw(host.parse().ok()?), owners.split('/').filter_map(|id| id.parse().ok()).collect()))
}
