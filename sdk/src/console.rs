//! What workflows and hooks print, on its way to our stderr. It may hold a credential, or quote a model
//! and draw over a viewer.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};

use callboard_engine::mask::Mask;
use callboard_engine::text::harmless;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::{Mutex, RwLock};

/// The most that a pipe can hold, so one pass reads all that was printed before it.
const PIPE_BYTES: u64 = 1 << 20;

/// The clients of a process share its stderr, so this has the credentials of them all.
static MASK: LazyLock<RwLock<Mask>> = LazyLock::new(RwLock::default);
static RELAY: Mutex<Option<Arc<Relay>>> = Mutex::new(None);

struct Relay {
    reader: PipeReader,
    writer: PipeWriter,
    /// What has been read, and may be the first half of something.
    held: Mutex<Vec<u8>>,
}

/// The mask for all that this process logs.
pub fn mask() -> Mask {
    MASK.read().clone()
}

/// Adds `more` to what is masked in the log.
pub fn also_mask(more: &Mask) {
    let mut mask = MASK.write();
    *mask = mask.and(more);
}

/// Where a program should print: our stderr, through a filter if that is needed.
pub fn stream() -> io::Result<Stdio> {
    if mask().is_empty() && !io::stderr().is_terminal() {
        return Ok(io::stderr().into());
    }
    let mut shared = RELAY.lock();
    let relay = shared.clone().map_or_else(Relay::start, Ok)?;
    Ok(shared.insert(relay).writer.try_clone()?.into())
}

/// Passes on all that has been printed so far. Call it before the process exits.
pub fn flush() {
    let relay = RELAY.lock().clone();
    relay.into_iter().for_each(|relay| relay.pass_on(true));
}

impl Relay {
    fn start() -> io::Result<Arc<Self>> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let relay = Arc::new(Self { reader, writer, held: Mutex::default() });
        let own = relay.clone();
        std::thread::Builder::new().name("console".into()).spawn(move || {
            loop {
                let _ = poll(&mut [PollFd::new(own.reader.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
                own.pass_on(false);
            }
        })?;
        Ok(relay)
    }

    fn pass_on(&self, is_last: bool) {
        let mut held = self.held.lock();
        // It ends with `WouldBlock`, and keeps what it has read.
        let _ = (&self.reader).take(PIPE_BYTES).read_to_end(&mut held);
        let ready = take_ready(&mut held, &mask(), is_last);
        let _ = match io::stderr().is_terminal() {
            true => io::stderr().write_all(harmless(&String::from_utf8_lossy(&ready)).as_bytes()),
            false => io::stderr().write_all(&ready),
        };
        parking_lot::MutexGuard::unlock_fair(held);
    }
}

/// A read can end inside a secret, inside a character, or between the two halves of a line end.
fn take_ready(held: &mut Vec<u8>, mask: &Mask, is_last: bool) -> Vec<u8> {
    let in_secret = mask.stream(held);
    let in_character = held.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let waiting = if is_last { 0 } else { in_secret.max(in_character).max(held.ends_with(b"\r").into()) };
    held.drain(..held.len() - waiting).collect()
}

#[test]
fn text_comes_through_wherever_it_is_cut() {
    let (printed, mask) = ("é🦉\r\nk3y\u{9b}2J\r".as_bytes(), Mask::new([("k3y".into(), "*".into())]));
    for cut in 0..printed.len() {
        let (mut held, mut shown) = (Vec::new(), String::new());
        for (piece, is_last) in [(&printed[..cut], false), (&printed[cut..], true)] {
            held.extend(piece);
            shown += &harmless(&String::from_utf8_lossy(&take_ready(&mut held, &mask, is_last)));
        }
        assert_eq!(shown, "é🦉\n*\\x9b2J\\x0d");
    }
}
