//! A supervisor from its start to its end. It is two processes: one waits for callboard to hang up, and its child
//! serves the command.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::process::{self, DumpableBehavior, Pid, Signal};

use super::reporter::Reporter;
use super::sys::{self, Listener};
use super::{broker, filter, isolation, lifetime};
use crate::command::job::{Job, JobReport};

/// Standard input is the connection to callboard. The other two streams are the command's.
pub(super) fn supervise() -> ! {
    let closed = sys::close_inherited();
    if let Ok(connection) = io::stdin().as_fd().try_clone_to_owned() {
        let reporter = Arc::new(Reporter::new(connection.into()));
        if let Err(error) = closed.and_then(|()| split(&reporter)) {
            reporter.send(&JobReport::Failed(error.to_string()));
        }
    }
    sys::exit()
}

fn split(reporter: &Arc<Reporter>) -> io::Result<()> {
    let mut job = read_job(&reporter.connection)?;
    if job.has_namespaces {
        isolation::enter_namespaces(job.rules.network).map_err(failed_to("make namespaces"))?;
    }
    lifetime::adopt_orphans()?;
    if let Some(server) = sys::fork()? {
        release_output()?;
        lifetime::end_on_hang_up(server, &reporter.connection);
        return Ok(());
    }
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // This leaves the user's terminal behind.
    process::setsid()?;
    lifetime::adopt_orphans()?;
    if job.has_namespaces {
        isolation::set_up_namespaces(&mut job.rules).map_err(failed_to("set up namespaces"))?;
    }
    isolation::restrict_supervisor(&job.rules).map_err(failed_to("apply Landlock"))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let command = start(job, reporter)?;
    release_output()?;
    let status = lifetime::wait_for(command)?;
    lifetime::end_descendants();
    reporter.ended(status);
    Ok(())
}

fn read_job(connection: &UnixStream) -> io::Result<Job> {
    let mut line = String::new();
    BufReader::new(connection).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Landlock and seccomp bind one thread and what it starts. So a thread takes them on and starts the command,
/// while another stays free to make its calls.
fn start(job: Job, reporter: &Arc<Reporter>) -> io::Result<Pid> {
    let mut command = Command::new(&job.program);
    command.args(&job.args).current_dir(&job.cwd).env_clear().envs(&job.env).process_group(0);
    command.stdin(Stdio::from(File::open("/dev/null")?));
    let (job, (sender, receiver)) = (Arc::new(job), mpsc::sync_channel(1));
    let confined = thread::Builder::new().spawn({
        let job = job.clone();
        move || {
            isolation::restrict_command(&job).map_err(failed_to("apply Landlock"))?;
            let _ =
                sender.send(Listener::install(&filter::program(&job)?).map_err(failed_to("apply seccomp"))?);
            command.spawn()
        }
    })?;
    if let Ok(listener) = receiver.recv() {
        let reporter = reporter.clone();
        thread::Builder::new().spawn(move || broker::serve(listener, &job, &reporter))?;
    }
    Ok(Pid::from_child(&confined.join().map_err(|_| io::Error::other("the sandbox failed"))??))
}

/// Lets the output end when the command does.
fn release_output() -> io::Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

fn failed_to(what: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("it cannot {what}: {error}"))
}
