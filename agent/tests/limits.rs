//! The limiter against simulated servers, on a simulated clock.

use std::sync::Arc;
use std::time::Duration;

use callboard_agent::{Agent, Model, ModelCall, ModelError, ModelErrorKind, Recovery};
use callboard_engine::message::{Reply, Usage};
use futures::future::{BoxFuture, join_all, try_join_all};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Says whether to serve a request, from the time and the times of those that were served, all in seconds.
type Policy = fn(f64, &[f64]) -> bool;

/// What a refusal says about when to come back.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Advice {
    Nothing,
    Always(f64),
    Exact,
}

struct Server {
    policy: Policy,
    advice: Advice,
    began: Instant,
    served: Mutex<Vec<f64>>,
    refused: Mutex<usize>,
}

impl Model for Server {
    fn reply<'a>(&'a self, _: ModelCall<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let now = self.began.elapsed().as_secs_f64();
            if !(self.policy)(now, &self.served.lock()) {
                *self.refused.lock() += 1;
                let mut waits = (1..).map(|hundredths| f64::from(hundredths) / 100.0);
                let wait = match self.advice {
                    Advice::Nothing => None,
                    Advice::Always(wait) => Some(wait),
                    Advice::Exact => waits.find(|wait| (self.policy)(now + wait, &self.served.lock())),
                };
                sleep(Duration::from_millis(30)).await;
                let mut error = ModelError::new(ModelErrorKind::RateLimited, "slow down");
                error.retry_after = wait.map(Duration::from_secs_f64);
                return Err(error);
            }
            self.served.lock().push(now);
            sleep(Duration::from_millis(200)).await;
            let mut reply = Reply::default();
            reply.usage = Usage::new(1000, 0);
            Ok(reply)
        })
    }
}

fn serve(limits: &str, policy: Policy, advice: Advice) -> (Agent, Arc<Server>) {
    fastrand::seed(1);
    let server = Arc::new(Server {
        policy,
        advice,
        began: Instant::now(),
        served: Mutex::default(),
        refused: Mutex::default(),
    });
    (agent(&format!("[providers.mock]\n{limits}"), &[]).with_provider("mock", server.clone()), server)
}

/// The seconds that it takes to answer them all.
async fn flood(agent: &Agent, callers: usize) -> f64 {
    let began = Instant::now();
    try_join_all((0..callers).map(|_| ask(agent))).await.unwrap();
    began.elapsed().as_secs_f64()
}

fn since(served: &[f64], from: f64) -> usize {
    served.len() - served.partition_point(|at| *at < from)
}

fn bucket(now: f64, served: &[f64], size: f64) -> bool {
    let full_at = served.iter().fold(0.0, |full_at: f64, at| full_at.max(*at) + 1.0 / 50.0);
    full_at - now <= (size - 1.0) / 50.0 + 1e-9
}

#[tokio::test(start_paused = true)]
async fn a_thousand_callers_learn_a_limit_of_fifty_a_second() {
    let policies: [(&str, Policy); 6] = [
        ("fixed window", |now, served| since(served, now.floor()) < 50),
        ("shifted window", |now, served| since(served, (now + 0.6).floor() - 0.6) < 50),
        ("sliding window", |now, served| since(served, now - 1.0) < 50),
        ("token bucket", |now, served| bucket(now, served, 50.0)),
        ("bucket of ten", |now, served| bucket(now, served, 10.0)),
        ("bucket of three", |now, served| bucket(now, served, 3.0)),
    ];
    let mut slow = Vec::new();
    for (name, policy) in policies {
        for advice in [Advice::Always(1.0), Advice::Always(0.02), Advice::Exact, Advice::Nothing] {
            let (agent, server) = serve("", policy, advice);
            let outcome = (name, advice, flood(&agent, 1000).await, *server.refused.lock());
            slow.extend((outcome.2 > 1.25 * 1000.0 / 50.0 || outcome.3 > 1250).then_some(outcome));
        }
    }
    assert_eq!(slow, []);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_matter_where_in_a_window_the_work_starts() {
    for tenths in 0..10 {
        let (agent, _) = serve("", |now, served| since(served, now.floor()) < 50, Advice::Always(1.0));
        sleep(Duration::from_millis(100 * tenths)).await;
        let took = flood(&agent, 1000).await;
        assert!(took < 23.75, "{took} from {tenths}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_across_two_windows_does_not_mislead() {
    let (agent, server) =
        serve("", |now, served| since(served, (now + 0.99).floor() - 0.99) < 50, Advice::Always(1.0));
    let late = async {
        sleep(Duration::from_millis(20)).await;
        flood(&agent, 500).await
    };
    tokio::join!(flood(&agent, 500), late);
    assert!(server.began.elapsed() < Duration::from_secs(23), "{:?}", server.began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_low_limit_is_not_leapt_over() {
    let policies: [(&str, Policy); 3] = [
        ("window", |now, served| since(served, (now + 0.6).floor() - 0.6) < 5),
        ("sliding window", |now, served| since(served, now - 1.0) < 5),
        ("no burst", |now, served| since(served, now - 0.2) < 1),
    ];
    for (name, policy) in policies {
        let (agent, server) = serve("", policy, Advice::Always(1.0));
        let took = flood(&agent, 200).await;
        assert!(took < 1.35 * 40.0 && *server.refused.lock() < 220, "{name}: {took}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stray_refusal_does_not_halve_the_pace_for_long() {
    let policy: Policy = |now, served| !(10.0..10.05).contains(&now) && bucket(now, served, 3.0);
    // The second comes half a second after the hold that the first began.
    let twice: Policy = |now, served| {
        ![10.0, 11.55].iter().any(|at| (*at..at + 0.05).contains(&now)) && bucket(now, served, 3.0)
    };
    let once = flood(&serve("", policy, Advice::Always(1.0)).0, 1000).await;
    let twice = flood(&serve("", twice, Advice::Always(1.0)).0, 1000).await;
    assert!(twice < once + 5.0, "{once} s, and {twice} s with a second refusal");
}

#[tokio::test(start_paused = true)]
async fn refusals_that_come_at_any_pace_do_not_wear_it_down() {
    let (agent, server) = serve("", |_, _| fastrand::u8(..20) > 0, Advice::Nothing);
    let lane = async || {
        for _ in 0..20 {
            ask(&agent).await.unwrap();
        }
    };
    join_all((0..50).map(|_| lane())).await;
    assert!(server.began.elapsed() < Duration::from_secs(50), "{:?}", server.began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_limit_by_the_minute_is_learnt() {
    let (agent, _) = serve("", |now, served| since(served, now - 60.0) < 100, Advice::Always(60.0));
    let took = flood(&agent, 1000).await;
    assert!(took < 1.25 * 600.0, "{took}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_gone_is_forgotten() {
    let (agent, _) = serve("", |now, served| now > 10.0 || since(served, now - 1.0) < 5, Advice::Always(1.0));
    flood(&agent, 40).await;
    sleep(Duration::from_secs(200)).await;
    assert!(flood(&agent, 1000).await < 0.3);
}

#[tokio::test(start_paused = true)]
async fn configured_limits_are_never_passed() {
    let limits: [(&str, Policy, f64); 3] = [
        ("rpm = 600", |now, served| since(served, now - 0.99) < 10, 10.5),
        ("concurrency = 4", |now, served| since(served, now - 0.199) < 4, 5.5),
        ("tpm = 50000\nconcurrency = 1", |now, served| since(served, now - 59.9) < 50, 75.0),
    ];
    for (limit, policy, within) in limits {
        let (agent, server) = serve(limit, policy, Advice::Nothing);
        assert!(flood(&agent, 100).await < within, "{limit}");
        assert_eq!(*server.refused.lock(), 0, "{limit}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_serves_nobody_blocks_all_callers_until_it_is_back() {
    let (agent, server) = serve("max_wait = '1m'", |now, _| now > 100.0, Advice::Nothing);
    for outcome in join_all((0..100).map(|_| ask(&agent))).await {
        assert!(outcome.unwrap_err().blocks_run());
    }
    assert!(server.began.elapsed() < Duration::from_secs(61) && *server.refused.lock() < 150);
    sleep(Duration::from_secs(100)).await;
    flood(&agent, 10).await;
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_caller_gives_up_its_place() {
    let (agent, server) = serve("concurrency = 1\nrpm = 60", |_, _| true, Advice::Nothing);
    assert!(tokio::time::timeout(Duration::from_millis(500), flood(&agent, 50)).await.is_err());
    assert!(flood(&agent, 1).await < 1.0);
    assert_eq!(server.served.lock().len(), 2);
}

/// Fails every request until 100 seconds have passed.
struct Recovering {
    began: Instant,
    asked: Mutex<usize>,
}

impl Model for Recovering {
    fn reply<'a>(&'a self, _: ModelCall<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        *self.asked.lock() += 1;
        let is_back = self.began.elapsed() > Duration::from_secs(100);
        let down = || ModelError::new(ModelErrorKind::Unavailable, "down");
        Box::pin(std::future::ready(is_back.then(Reply::default).ok_or_else(down)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_is_down_is_passed_by_and_probed_until_it_is_back() {
    let server = Arc::new(Recovering { began: Instant::now(), asked: Mutex::default() });
    let agent = agent("", &[]).with_provider("mock", server.clone());
    let (candidate, messages) = (model("mock/m"), [user("Hello")]);
    let pass = async || {
        let served = agent.ask_unless_down(&candidate, request(&messages), &|_| ()).await.is_ok();
        (served, std::mem::take(&mut *server.asked.lock()))
    };
    assert_eq!([pass().await, pass().await], [(false, 8), (false, 0)], "seven tries and a probe");
    sleep(Duration::from_secs(31)).await;
    assert_eq!([pass().await, pass().await], [(false, 1), (false, 0)]);

    assert!(ask(&agent).await.is_err());
    assert_eq!(pass().await, (false, 8), "a caller with no other model made all its tries");
    sleep(Duration::from_secs(100)).await;
    assert_eq!([pass().await, pass().await], [(true, 1), (true, 1)]);
}
