//! The Tokio runtime on which runs go fastest.

use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// The longest that work waits for a thread which has just run out of it.
const NAP: Duration = Duration::from_millis(1);

/// The Tokio runtime that the command line runs on, with a thread for each core.
///
/// A [`Client`](callboard_client::Client) works on any runtime, but takes steps one after another faster on this one.
pub fn runtime() -> std::io::Result<Runtime> {
    // A step is a chain of messages between actors. Tokio would wake a second thread to help with each,
    // which costs more than the step. So a thread that runs out of work while another is still awake first
    // sleeps, where Tokio cannot wake it. The last one awake parks as usual, and watches sockets and timers.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    let awake = Arc::new(AtomicIsize::new(threads as isize));
    let woken = awake.clone();
    Builder::new_multi_thread()
        .worker_threads(threads)
        .on_thread_park(move || {
            if awake.fetch_sub(1, SeqCst) > 1 {
                std::thread::sleep(NAP);
            }
        })
        .on_thread_unpark(move || _ = woken.fetch_add(1, SeqCst))
        .enable_all()
        .build()
}

#[test]
fn a_task_that_blocks_its_thread_holds_up_no_other() {
    let runtime = runtime().unwrap();
    for _ in 0..20 {
        let ((release, released), (blocking, blocks)) =
            (std::sync::mpsc::channel(), std::sync::mpsc::channel());
        let blocker = runtime.spawn(async move {
            blocking.send(()).unwrap();
            released.recv().unwrap()
        });
        blocks.recv().unwrap();
        runtime.spawn(async move {
            tokio::time::sleep(NAP).await;
            release.send("released").unwrap();
        });
        assert_eq!(runtime.block_on(blocker).unwrap(), "released");
    }
}
