//! A command in a pseudo-terminal, and the screen as a person would see it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Child;
use std::sync::Arc;
use std::thread::JoinHandle;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use pty_process::Size;
use pty_process::blocking::{Command, Pty};

use crate::support::{World, until, until_some};

pub const ENTER: &str = "\r";
/// Spelled out as newer terminals do, so that it cannot be taken for the start of the next key.
pub const ESC: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const RIGHT: &str = "\x1b[C";
pub const LEFT: &str = "\x1b[D";

pub fn ctrl(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

/// The command is killed if the test ends first.
pub struct Terminal {
    child: Child,
    pty: Arc<Pty>,
    seen: Arc<Mutex<Seen>>,
    reader: JoinHandle<()>,
}

struct Seen {
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

impl Terminal {
    /// At 80 by 24. Once the command has ended, the shell around it prints the terminal's settings.
    pub fn open(world: &World, args: &[&str]) -> Self {
        let script = r#"sh -c 'echo $$ >pid; exec "$@"' sh "$@"; code=$?; stty -a | grep -oE -- '-?icanon'; exit $code"#;
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, 80)).unwrap();
        let command = Command::new("/bin/sh").args(["-c", script, "sh"]).arg(&world.binary).args(args);
        let command =
            command.current_dir(&world.project).env_clear().env("TERM", "xterm-256color").envs(&world.env);
        let (child, pty) = (command.spawn(pts).unwrap(), Arc::new(pty));
        let parser = vt100::Parser::new(cells(24), cells(80), 0);
        let seen = Arc::new(Mutex::new(Seen { parser, bytes: Vec::new() }));
        let (source, sink, mut buffer) = (pty.clone(), seen.clone(), [0; 1 << 16]);
        let reader = std::thread::spawn(move || {
            while let Ok(length @ 1..) = (&*source).read(&mut buffer) {
                let mut seen = sink.lock();
                seen.parser.process(&buffer[..length]);
                seen.bytes.extend(&buffer[..length]);
            }
        });
        Self { child, pty, seen, reader }
    }

    pub fn press(&self, keys: &[&str]) -> &Self {
        (&*self.pty).write_all(keys.concat().as_bytes()).unwrap();
        self
    }

    /// Clicks on `text`.
    pub fn click(&self, text: &str) -> &Self {
        let (row, column) = self.place_of(text);
        self.press(&[&format!("\x1b[<0;{};{}M", column + 1, row + 1)])
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.seen.lock().parser.screen_mut().set_size(cells(rows), cells(columns));
        self.pty.resize(Size::new(rows, columns)).unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.seen.lock().parser.screen().clone()
    }

    pub fn text(&self) -> String {
        self.screen().rows(0, u16::MAX).map(|row| row + "\n").collect()
    }

    /// All that the command has written.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().bytes).into_owned()
    }

    /// Waits until all of `parts` are on the screen at once.
    #[track_caller]
    pub fn shows(&self, parts: &[&str]) -> &Self {
        until(&format!("the screen shows {parts:?}"), || {
            let text = self.text();
            parts.iter().all(|part| text.contains(part))
        });
        self
    }

    #[track_caller]
    pub fn hides(&self, part: &str) -> &Self {
        until(&format!("{part:?} is off the screen"), || !self.text().contains(part));
        self
    }

    /// The row and column where `text` first shows.
    #[track_caller]
    pub fn place_of(&self, text: &str) -> (u16, u16) {
        until_some(&format!("the screen shows {text:?}"), || {
            (0..).zip(self.text().lines()).find_map(|(row, line)| {
                Some((row, unicode_width::UnicodeWidthStr::width(&line[..line.find(text)?]) as u16))
            })
        })
    }

    #[track_caller]
    pub fn colour_of(&self, text: &str) -> vt100::Color {
        let (row, column) = self.place_of(text);
        self.screen().cell(row, column).unwrap().fgcolor()
    }

    /// Signals the command that was last opened in `world`.
    pub fn signal(&self, world: &World, signal: Signal) {
        kill(Pid::from_raw(world.read("pid").trim().parse().unwrap()), signal).unwrap();
    }

    /// Waits until the command has ended with `code`, and has left the terminal as it found it.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &Self {
        let status = until_some("the command ends", || self.child.try_wait().unwrap());
        until("its output closes", || self.reader.is_finished() || self.text().contains("icanon"));
        assert_eq!(status.code(), Some(code));
        let screen = self.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert!(self.text().lines().any(|line| line == "icanon"), "the terminal is still raw");
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen showed:\n{}", self.text());
        }
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            // The shell leads a process group of its own.
            let _ = kill(Pid::from_raw(-self.child.id().cast_signed()), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}
