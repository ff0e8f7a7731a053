//! Queues and their workers, and what they do when processes and Postgres fail.

mod batches;
mod faults;
mod formats;
mod isolation;
mod operations;
mod postgres;
mod queues;
mod races;
mod relay;
mod simulation;

use callboard::{Ctx, Launch, Workflow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Process, RUNTIME, World, until};

impl World {
    /// A worker of the queue `q`, whose log the test can follow.
    fn worker_command(&self, options: &[&str]) -> std::process::Command {
        let mut command = self.command(&[&["worker", "--queue", "q"], options].concat());
        command.env_remove("CALLBOARD_LOG");
        command
    }

    /// Starts a worker of the queue `q`, and waits until it serves.
    fn worker(&self, options: &[&str]) -> Process {
        let worker = Process::start(&mut self.worker_command(options));
        until("the worker serves", || worker.stderr().contains("serving"));
        worker
    }

    #[track_caller]
    fn enqueue(&self, workflow: &str, id: &str) -> serde_json::Value {
        self.json(0, &["run", workflow, "--queue", "q", "--detach", "--id", id])
    }

    /// Queues `count` runs, named `r0` and so on.
    fn enqueue_many(&self, workflow: &str, count: usize) {
        let client = self.client();
        let launches = (0..count).map(|number| client.launch(queued(workflow, number)));
        RUNTIME.block_on(futures::future::try_join_all(launches)).unwrap();
        RUNTIME.block_on(client.close());
    }

    /// Waits until the view of runs shows this many with this status.
    #[track_caller]
    fn until_count(&self, status: &str, count: usize) {
        let query = format!("SELECT count(*) FROM callboard.run_overview WHERE status = '{status}'");
        until(&format!("{count} runs are {status}"), || self.sql(&query) == [count.to_string()]);
    }

    /// Stops its private Postgres as a crash does, with no checkpoint and no goodbye.
    fn crash_postgres(&self) {
        let pid = self.json(0, &["db", "status"])["pid"].as_i64().unwrap();
        kill(Pid::from_raw(pid as i32), Signal::SIGQUIT).unwrap();
        until("Postgres is down", || self.cli(&["db", "status", "--json"]).json()["running"] == false);
    }

    /// Starts a worker that reaches Postgres at `url`, and so never starts it.
    fn worker_at(&self, url: &str, options: &[&str]) -> Process {
        Process::start(self.worker_command(options).env("CALLBOARD_DATABASE_URL", url))
    }
}

/// A launch of the fixture's workflow of this name. Only a worker needs its body.
fn queued(workflow: &str, number: usize) -> Launch {
    let workflow = Workflow::new(workflow, |_: Ctx, (): ()| std::future::pending::<callboard::Result<()>>());
    Launch::new(&workflow, ()).queue("q").id(format!("r{number}"))
}

/// A port of loopback that was free just now.
fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
