//! The fault test: a fleet under every kind of harm, judged by records that are kept outside it.
//!
//! `cargo test --test main -- --ignored --nocapture a_thousand_faults` runs the long form.

mod checker;
mod fleet;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use callboard::view::Role;
use callboard::{Client, Delivery, RunStatus};
use callboard_client::front;
use fleet::{Fault, Fleet, WORKERS};
use parking_lot::Mutex;

use super::queued;
use crate::support::{Gate, RUNTIME, Reply, World, until};

/// The faults in their proportions. Each round is shuffled.
const ROUND: [(Fault, usize); 6] = [
    (Fault::Kill, 9),
    (Fault::Freeze, 3),
    (Fault::Terminate, 6),
    (Fault::Cut, 10),
    (Fault::LoseReply, 11),
    (Fault::CrashPostgres, 1),
];
const BETWEEN_FAULTS: Duration = Duration::from_millis(100);

/// What goes on beside the faults: launches, and steering.
#[derive(Default)]
struct Traffic {
    /// How many runs should have been launched by now.
    due: AtomicUsize,
    is_over: AtomicBool,
    /// The run whose stage last asked the model.
    talking: Mutex<Option<String>>,
    /// Each message, with its run and whether it was acknowledged.
    sent: Mutex<Vec<(String, String, bool)>>,
}

impl Traffic {
    /// Scripts a model that takes a moment, and never says the same twice.
    fn begin(world: &World) -> Arc<Self> {
        let traffic = Arc::<Self>::default();
        let heard = traffic.clone();
        world.model.script(move |request| {
            // Each message earns its stage another turn, so the steering has to leave it in the end.
            if request.turn() < 3 {
                *heard.talking.lock() = Some(request.prompt());
            }
            let gate = Gate::default();
            let reply = Reply::text(fastrand::u64(..).to_string()).held_by(&gate);
            RUNTIME.spawn(async move {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..250))).await;
                gate.open();
            });
            reply
        });
        traffic
    }

    async fn launch(self: Arc<Self>, client: Client, runs: usize) {
        for number in 0..runs {
            while self.due.load(SeqCst) <= number || client.launch(queued("ordeal", number)).await.is_err() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }

    async fn steer(self: Arc<Self>, client: Client) {
        while !self.is_over.load(SeqCst) {
            tokio::time::sleep(Duration::from_millis(120)).await;
            let Some(run) = self.talking.lock().take() else { continue };
            let text = format!("steer {}", fastrand::u64(..));
            let sent = client.send(&run, "talk", &text, Delivery::Steer).await;
            self.sent.lock().push((run, text, sent.is_ok_and(|sent| sent[0].status == "ok")));
        }
    }
}

fn endure(runs: usize, rounds: usize) {
    let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("SEED={seed} repeats this order of faults");
    let (world, mut random, began) = (fleet::world(), fastrand::Rng::with_seed(seed), Instant::now());
    let (client, traffic, mut fleet) = (world.client(), Traffic::begin(&world), Fleet::new(&world));
    let launching = RUNTIME.spawn(traffic.clone().launch(client.clone(), runs));
    let steering = [(); 3].map(|()| RUNTIME.spawn(traffic.clone().steer(client.clone())));
    let mut plan: Vec<_> = ROUND.iter().flat_map(|&(fault, share)| vec![fault; share * rounds]).collect();
    random.shuffle(&mut plan);
    let mut done = BTreeMap::<Fault, usize>::new();
    for (number, &fault) in plan.iter().enumerate() {
        traffic.due.store(runs * (number + 1) / plan.len(), SeqCst);
        std::thread::sleep(BETWEEN_FAULTS);
        let mut victim = random.usize(..WORKERS);
        until("a worker can be harmed", || {
            fleet.tend();
            victim += 1;
            fleet.inflict(fault, victim % WORKERS)
        });
        *done.entry(fault).or_default() += 1;
    }
    RUNTIME.block_on(launching).unwrap();
    let (url, mut resumed) = (world.database_url(), 0);
    let world_at_rest = "SELECT count(*) FROM callboard.runs WHERE status IN ('pending', 'running')";
    until("every run has ended", || {
        fleet.tend();
        std::thread::sleep(BETWEEN_FAULTS);
        if crate::support::query(&url, world_at_rest) != ["0"] {
            return false;
        }
        // Six kills in a row can strike one run by chance.
        let blocked = RUNTIME.block_on(front::resumable(&client, RunStatus::Blocked, None)).unwrap();
        for run in &blocked {
            assert_eq!(world.status(run)["error"]["code"], "TOO_MANY_CRASHES");
            world.json(0, &["resume", run]);
            resumed += 1;
        }
        blocked.is_empty()
    });
    traffic.is_over.store(true, SeqCst);
    RUNTIME.block_on(futures::future::try_join_all(steering)).unwrap();

    let log = world.effects();
    assert_eq!(checker::violations(&log), [""; 0]);
    assert_eq!(
        world.sql("SELECT status || count(*) FROM callboard.runs GROUP BY status"),
        [format!("completed{runs}")]
    );
    let acknowledged = RUNTIME.block_on(check_conversations(&world, &client, &traffic));
    let count = |part: &str| log.iter().filter(|line| line.contains(part)).count();
    let (moves, starts) = (count("begin ") - runs, count("start "));
    assert!(moves > 0 && acknowledged > 0, "the faults and the steering met no run");
    println!("{} faults in {:.0?}: {done:?}", plan.len(), began.elapsed());
    println!("{runs} runs completed, {resumed} after a resume; {moves} times a body began again");
    println!("{starts} tool attempts for {} tools; {acknowledged} messages acknowledged", runs * 4);
    RUNTIME.block_on(client.close());
}

/// Checks each conversation against what the model was sent and the sender was told. It gives the
/// number of messages that were acknowledged.
async fn check_conversations(world: &World, client: &Client, traffic: &Traffic) -> usize {
    let mut transcripts = HashMap::new();
    for request in world.model.requests() {
        let run = request.prompt();
        if !transcripts.contains_key(&run) {
            transcripts.insert(run.clone(), client.transcript(&run, "talk").await.unwrap());
        }
        let saved = transcripts[&run].iter().filter(|entry| entry.role == Role::Assistant);
        let saved: Vec<_> = saved.map(|entry| entry.text.clone()).collect();
        assert!(saved.starts_with(&request.texts("assistant")), "a saved reply of {run} changed");
    }
    let sent = std::mem::take(&mut *traffic.sent.lock());
    for (run, text, acknowledged) in &sent {
        let undelivered = client.stage(run, "talk").await.unwrap().undelivered;
        let times = transcripts[run].iter().filter(|entry| entry.text == *text).count()
            + undelivered.iter().filter(|message| message.text == *text).count();
        assert!(times == 1 || (times == 0 && !acknowledged), "{run} has {text:?} {times} times");
    }
    sent.iter().filter(|(.., acknowledged)| *acknowledged).count()
}

#[test]
fn a_fleet_loses_and_repeats_nothing_under_forty_faults() {
    endure(500, 1);
}

#[test]
#[ignore = "takes minutes"]
fn a_fleet_loses_and_repeats_nothing_under_a_thousand_faults() {
    endure(6000, 25);
}

#[test]
fn the_checker_fails_without_the_epoch_check() {
    let world = fleet::world();
    let (client, traffic) = (world.client(), Traffic::begin(&world));
    world.json(0, &["status"]);
    let fenced = world.sql("SELECT pg_get_functiondef('callboard.append'::regproc)").remove(0);
    let unfenced = fenced.replace("epoch = epochs[i]", "true");
    assert_ne!(fenced, unfenced);
    world.sql(&unfenced);
    let (mut fleet, mut victim) = (Fleet::new(&world), 0);
    let launching = RUNTIME.spawn(traffic.clone().launch(client.clone(), usize::MAX));
    until("the checker finds a violation", || {
        traffic.due.fetch_add(1, SeqCst);
        fleet.tend();
        victim += 1;
        fleet.inflict(Fault::Freeze, victim % WORKERS);
        // Its last line may be half written.
        let log = world.effects();
        !checker::violations(&log[..log.len().saturating_sub(1)]).is_empty()
    });
    launching.abort();
    RUNTIME.block_on(client.close());
}
