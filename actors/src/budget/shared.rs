//! Keeps a process's account for a shared budget in step with Postgres, and so with other processes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use callboard_engine::budget::Mark;
use callboard_engine::machine::Input;
use callboard_store::{DatabaseRetry, Share, Store};
use parking_lot::Mutex;
use ractor::{ActorCell, ActorId};
use tokio::sync::watch;

use super::account::BudgetAccount;
use crate::job;
use crate::protocol::{RootMessage, RootRef};

/// How often running time is counted.
const TICK: Duration = Duration::from_millis(500);
/// How often requests that wait look for room that other processes have made.
const POLL: Duration = Duration::from_millis(50);

/// The shared budgets that this process has used.
pub struct SharedBudgets {
    synchronizers: Mutex<HashMap<String, Arc<Synchronizer>>>,
    store: Store,
    /// The id of the executor.
    executor: String,
    supervisor: ActorCell,
}

struct Synchronizer {
    account: Arc<BudgetAccount>,
    /// The runs that use it, and whether each is running.
    members: Mutex<HashMap<ActorId, (RootRef, Arc<AtomicBool>)>>,
    /// Whether one has stopped running since the last round, whose time is still to be counted.
    has_stopped: AtomicBool,
    /// How many rounds of balancing have begun, and the last that was saved.
    rounds: watch::Sender<(u64, u64)>,
}

/// A run's use of a shared budget.
pub struct Membership {
    synchronizer: Arc<Synchronizer>,
    root: ActorId,
    running: Arc<AtomicBool>,
}

impl SharedBudgets {
    pub(crate) fn new(store: Store, executor: String, supervisor: ActorCell) -> Self {
        Self { synchronizers: Mutex::default(), store, executor, supervisor }
    }

    /// Has the budget `name` split among at least this many rows.
    pub fn expect_rows(&self, name: &str, rows: usize) {
        self.synchronizer(name).account.rows.store(rows as u64, Relaxed);
    }

    fn synchronizer(&self, name: &str) -> Arc<Synchronizer> {
        let start = || {
            let (members, has_stopped, rounds) = Default::default();
            let synchronizer =
                Arc::new(Synchronizer { account: BudgetAccount::shared(name), members, has_stopped, rounds });
            let (id, executor) = (uuid::Uuid::new_v4().to_string(), self.executor.clone());
            let share = Share { budget: name.to_owned(), id, executor };
            let (serving, store) = (synchronizer.clone(), self.store.clone());
            job::spawn(&self.supervisor, |_| async move { serving.serve(store, share).await });
            synchronizer
        };
        self.synchronizers.lock().entry(name.to_owned()).or_insert_with(start).clone()
    }

    pub(super) fn join(&self, name: &str, root: &RootRef) -> Membership {
        let synchronizer = self.synchronizer(name);
        let running = Arc::new(AtomicBool::new(true));
        synchronizer.members.lock().insert(root.get_id(), (root.clone(), running.clone()));
        Membership { synchronizer, root: root.get_id(), running }
    }
}

impl Synchronizer {
    async fn serve(&self, store: Store, share: Share) {
        let Some(needed) = &self.account.sync_needed else { return };
        let (mut counted, mut retry) = (Instant::now(), DatabaseRetry::default());
        loop {
            if self.members.lock().is_empty() {
                needed.notified().await;
                counted = Instant::now();
            } else {
                let pause = if self.account.has_waiters() { POLL } else { TICK };
                let _ = tokio::time::timeout(pause, needed.notified()).await;
            }
            let ms = counted.elapsed().as_millis() as u64;
            counted += Duration::from_millis(ms);
            let runs = self.members.lock().values().any(|(_, running)| running.load(Relaxed));
            let ran = self.has_stopped.swap(false, Relaxed) || runs;
            self.rounds.send_modify(|(begun, _)| *begun += 1);
            let was_saved = self.rounds.borrow().1 > 0;
            let decide = |limits, others, is_known: bool| {
                // The budget has been deleted with its batch, and a new one has its name.
                if was_saved && !is_known {
                    self.account.start_over();
                }
                self.account.balance(limits, others)
            };
            match store.balance(&share, if ran { ms } else { 0 }, decide).await {
                Ok(()) => {
                    retry = DatabaseRetry::default();
                    self.tell_members();
                    self.rounds.send_modify(|(begun, saved)| *saved = *begun);
                }
                Err(error) => match retry.after(error).await {
                    Ok(()) => needed.notify_one(),
                    // Their requests would wait for ever.
                    Err(error) => {
                        let crash = |root: &RootRef| drop(root.cast(RootMessage::Crash(error.clone())));
                        self.members.lock().values().for_each(|(root, _)| crash(root));
                    }
                },
            }
        }
    }

    /// Time runs out for every run at once. Other limits stop a run only when it wants a model.
    fn tell_members(&self) {
        let members = self.members.lock();
        if let Some((root, _)) = members.values().next() {
            for warning in self.account.warnings() {
                let _ = root.cast(Input::Warn(warning).into());
            }
        }
        if let Some(mark) = self.out_of_time() {
            let input = || Input::OutOfTime(mark, self.account.holder.clone());
            members.values().for_each(|(root, _)| drop(root.cast(input().into())));
        }
    }

    fn out_of_time(&self) -> Option<Mark> {
        self.account.exceeded().filter(|mark| mark.grace().is_some())
    }
}

impl Membership {
    pub fn account(&self) -> &Arc<BudgetAccount> {
        &self.synchronizer.account
    }

    pub fn set_running(&self, running: bool) {
        if self.running.swap(running, Relaxed) && !running {
            self.synchronizer.has_stopped.store(true, Relaxed);
        }
    }

    /// Waits until all that the account knows now is saved, and it knows what others have saved. If
    /// Postgres is away it gives up, as the synchronizer goes on trying.
    pub async fn balance(&self) {
        let mut rounds = self.synchronizer.rounds.subscribe();
        let begun = rounds.borrow().0;
        self.synchronizer.account.sync_needed.iter().for_each(tokio::sync::Notify::notify_one);
        let _ =
            tokio::time::timeout(Duration::from_secs(5), rounds.wait_for(|(_, saved)| *saved > begun)).await;
    }

    pub fn out_of_time(&self) -> Option<Mark> {
        self.synchronizer.out_of_time()
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.synchronizer.members.lock().remove(&self.root);
    }
}
