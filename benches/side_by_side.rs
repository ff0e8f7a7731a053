//! The workloads that the peers run too.

use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::Args;
use crate::mock::Mock;
use crate::peers::{self, Figure, PEERS};
use crate::rig::{Database, Rig, median};
use crate::worker::{Language, Order, Worker};
use crate::workloads::Job;

const WORKLOADS: [(&str, u64); 5] =
    [("fanout", 10_000), ("chain", 2000), ("runs", 1000), ("agents", 1000), ("replay", 10_000)];

/// A peer is measured again, twice at a time, until it has taken this long.
const PEER_SECONDS: f64 = 5.0;

/// One workload's figures: ours in Rust and TypeScript, and then the peers'.
pub struct Row {
    pub title: String,
    pub figures: Vec<(&'static str, Option<Figure>)>,
}

pub async fn report(rig: &Rig, args: &Args) {
    let mut rows = Vec::new();
    for (workload, n) in WORKLOADS.into_iter().filter(|(workload, _)| args.wants(workload)) {
        eprintln!("measuring {workload} {n}");
        let mut figures = Vec::new();
        for (name, language) in [("Rust", Language::Rust), ("TypeScript", Language::TypeScript)] {
            if args.rust_only && language == Language::TypeScript {
                figures.push((name, None));
                continue;
            }
            let mut samples = Vec::new();
            for _ in 0..args.repeat {
                samples.push(measure(rig.database().await, language, workload, n).await);
            }
            figures.push((name, middle(samples)));
        }
        for peer in PEERS.into_iter().filter(|_| !args.alone) {
            let mut samples = Vec::<(f64, f64)>::new();
            while samples.len() < args.repeat as usize
                && (samples.len().is_multiple_of(2)
                    || samples.iter().map(|(seconds, _)| seconds).sum::<f64>() < PEER_SECONDS)
                && let Some(figure) = peers::measure(rig, peer, workload, n).await
            {
                samples.push((figure.seconds, figure.peak_rss_mib.unwrap_or(f64::NAN)));
            }
            figures.push((peer, middle(samples)));
        }
        rows.push(Row { title: format!("{workload} {n}"), figures });
    }
    if rows.is_empty() {
        return;
    }
    print(rig, &rows);
    for (floor, n, unit) in [("commit", 10_000, "commits"), ("batch", 1_000_000, "rows, 1,000 a commit,")] {
        if !args.alone
            && let Some(figure) = peers::measure(rig, "floor", floor, n).await
        {
            println!(
                "Postgres alone takes {:.0} {unit} a second from one client.",
                n as f64 / figure.seconds
            );
        }
    }
    if let Some(path) = &args.chart {
        std::fs::write(path, crate::chart::draw(&rows)).unwrap();
    }
}

fn middle(samples: Vec<(f64, f64)>) -> Option<Figure> {
    let (seconds, mib): (Vec<_>, _) = samples.into_iter().unzip();
    (!seconds.is_empty()).then(|| Figure { seconds: median(seconds), peak_rss_mib: Some(median(mib)) })
}

/// Seconds and peak MiB.
async fn measure(mut database: Database, language: Language, workload: &str, n: u64) -> (f64, f64) {
    let mock = Mock::start(Duration::from_secs(1), u64::MAX);
    database.model_url = mock.url.clone();
    let mut worker = Worker::warm(&database, language).await;
    let job = |n, width| Job { n, width, ..Job::default() };
    let seconds = match workload {
        "fanout" => worker.time(language, &job(n, 1000), 1).await,
        "chain" => worker.time(language, &job(n, 1), 1).await,
        "runs" => worker.time(language, &job(5, 1), n as usize).await,
        "agents" => worker.time(language, &Job { agents: true, ..job(n, n) }, 1).await,
        _ => return replay(&database, worker, language, job(n, 1000)).await,
    };
    mock.assert_took(if workload == "agents" { n } else { 0 });
    let mib = worker.peak_mib();
    worker.stop().await;
    (seconds, mib)
}

/// From asking a new process for recovery to its first new step.
async fn replay(database: &Database, mut first: Worker, language: Language, job: Job) -> (f64, f64) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let job = Job { marker: listener.local_addr().unwrap().port(), ..job };
    let order = Order::of(language, &job, 1).with_id("replayed");
    first.send(&order).await;
    let held = marker(&listener).await;
    first.crash().await;
    drop(held);
    let mut second = Worker::cold(database).await;
    // The peers' new workers have loaded their code by now too.
    second.send(&Order::of(language, &job, 0)).await;
    second.outputs().await;
    let began = Instant::now();
    second.send(&Order { resume: true, ..order }).await;
    let (executed, held) = marker(&listener).await;
    let figures = (began.elapsed().as_secs_f64(), second.peak_mib());
    assert_eq!(executed, "0", "no finished step runs again");
    drop(held);
    second.outputs().await;
    second.stop().await;
    figures
}

async fn marker(listener: &TcpListener) -> (String, BufReader<TcpStream>) {
    let (mut socket, mut executed) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
    socket.read_line(&mut executed).await.unwrap();
    (executed.trim().to_owned(), socket)
}

fn print(rig: &Rig, rows: &[Row]) {
    let cores = std::thread::available_parallelism().unwrap();
    println!(
        "\nSeconds (peak MiB) on {cores} cores, Postgres {}, fsync and synchronous_commit on\n",
        rig.version
    );
    let names: Vec<_> = rows[0].figures.iter().map(|(name, _)| *name).collect();
    println!("| Workload | {} | Rust, TypeScript × best peer |", names.join(" | "));
    println!("|{}", "-|".repeat(names.len() + 2));
    for Row { title, figures } in rows {
        let cell = |(_, figure): &(_, Option<Figure>)| match figure {
            Some(figure) => format!("{:.3} ({:.0})", figure.seconds, figure.peak_rss_mib.unwrap_or(f64::NAN)),
            None => "no result".to_owned(),
        };
        let seconds = |(_, figure): &(_, Option<Figure>)| figure.map(|figure| figure.seconds);
        // The peer that gave no result may be the best.
        let peers: Option<Vec<_>> = figures[2..].iter().map(seconds).collect();
        let best = peers.and_then(|peers| peers.into_iter().reduce(f64::min));
        let ratios = figures[..2].iter().filter_map(|ours| Some(format!("{:.1}", best? / seconds(ours)?)));
        let cells: Vec<_> = figures.iter().map(cell).collect();
        println!("| {title} | {} | {} |", cells.join(" | "), ratios.collect::<Vec<_>>().join(", "));
    }
    println!();
}
