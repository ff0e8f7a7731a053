//! Taking over the terminal, and giving it back however the program leaves, by a panic too.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use callboard_engine::Result;
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyCode, KeyEvent, KeyEventKind,
    KeyModifiers, MouseButton, MouseEventKind,
};
use crossterm::style::Print;
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use futures::StreamExt;
use nix::sys::signal::{Signal, raise};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::{Margin, Position};
use ratatui::style::Color;
use ratatui::widgets::Widget;
use ratatui::{Terminal, text::Line};

use super::chrome::Page;
use crate::output;
use crate::process::Interrupts;

/// Buttons and the wheel. The library's own command would also report every movement.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
const SMALLEST: (u16, u16) = (30, 10);
/// How often spinners and clocks move.
const TICK: Duration = Duration::from_millis(125);

/// What the person did.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum UserInput {
    Key(KeyEvent),
    Paste(String),
    Click(Position),
    /// Steps to the right and down.
    Wheel(i32, i32),
    /// Nothing, but the screen is due to be drawn.
    Tick,
    /// Ctrl-C, a signal, or the end of the terminal.
    Quit,
}

impl UserInput {
    /// The key, if neither Ctrl nor Alt was held.
    pub fn plain(&self) -> Option<KeyCode> {
        let Self::Key(key) = self else { return None };
        (!key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)).then_some(key.code)
    }

    pub fn is_ctrl(&self, letter: char) -> bool {
        *self == Self::Key(KeyEvent::new(KeyCode::Char(letter), KeyModifiers::CONTROL))
    }

    /// Whether it asks for the view before this one.
    pub fn is_back(&self) -> bool {
        self.plain() == Some(KeyCode::Esc) || self.is_ctrl('x')
    }
}

/// The whole terminal, drawn through stderr so that stdout stays free for results.
pub(super) struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<File>>>,
    events: EventStream,
    interrupts: Interrupts,
    has_colour: bool,
    has_mouse: bool,
    is_quitting: bool,
    drawn: Instant,
    /// Last, so that what it held is printed once the terminal is back.
    _held: Option<HeldOutput>,
}

impl Screen {
    pub fn open() -> Result<Self> {
        let device = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let mut screen = Self {
            terminal: Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, device)))?,
            events: EventStream::new(),
            interrupts: Interrupts::listen()?,
            has_colour: output::has_colour(&io::stderr()),
            has_mouse: true,
            is_quitting: false,
            drawn: Instant::now(),
            _held: HeldOutput::start().ok(),
        };
        screen.enter()?;
        Ok(screen)
    }

    pub fn is_quitting(&self) -> bool {
        self.is_quitting
    }

    /// Without the mouse, the terminal lets the person select text.
    pub fn take_mouse(&mut self, wanted: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.has_mouse, wanted) == wanted {
            return Ok(());
        }
        execute!(self.terminal.backend_mut(), Print(if wanted { MOUSE_ON } else { MOUSE_OFF }))
    }

    pub fn draw(&mut self, view: impl FnOnce(&mut Page<'_>)) -> io::Result<()> {
        self.terminal.draw(|frame| {
            let (area, buffer) = (frame.area(), frame.buffer_mut());
            if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
                return Line::raw("Window too small").render(area, buffer);
            }
            view(&mut Page { area: area.inner(Margin::new(1, 0)), buffer });
            if !self.has_colour {
                buffer.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        })?;
        self.drawn = Instant::now();
        Ok(())
    }

    /// The next input. It is safe to drop before it is done.
    pub async fn next(&mut self) -> UserInput {
        let due = self.drawn + TICK;
        let event = tokio::select! {
            biased;
            () = self.interrupts.next() => None,
            event = self.events.next() => event.and_then(Result::ok),
            () = tokio::time::sleep_until(due.into()) => return UserInput::Tick,
        };
        self.read(event)
    }

    /// Whether more input is there already, so that drawing can wait for it.
    pub fn is_behind(&mut self) -> bool {
        // With a time-out of zero, crossterm would not check for input.
        self.drawn.elapsed() < TICK && crossterm::event::poll(Duration::from_millis(1)).unwrap_or(false)
    }

    fn read(&mut self, event: Option<Event>) -> UserInput {
        let input = match event {
            None => UserInput::Quit,
            Some(Event::Key(key)) if key.kind != KeyEventKind::Release => UserInput::Key(key),
            Some(Event::Paste(text)) => UserInput::Paste(text.replace("\r\n", "\n").replace('\r', "\n")),
            Some(Event::Mouse(mouse)) => {
                let is_sideways = mouse.modifiers.contains(KeyModifiers::SHIFT);
                let wheel =
                    |step| if is_sideways { UserInput::Wheel(step, 0) } else { UserInput::Wheel(0, step) };
                match mouse.kind {
                    MouseEventKind::Down(MouseButton::Left) => {
                        UserInput::Click((mouse.column, mouse.row).into())
                    }
                    MouseEventKind::ScrollUp => wheel(-1),
                    MouseEventKind::ScrollDown => wheel(1),
                    MouseEventKind::ScrollLeft => UserInput::Wheel(-1, 0),
                    MouseEventKind::ScrollRight => UserInput::Wheel(1, 0),
                    _ => UserInput::Tick,
                }
            }
            Some(_) => UserInput::Tick,
        };
        if input.is_ctrl('z') {
            return self.suspend().map_or(UserInput::Quit, |()| UserInput::Tick);
        }
        self.is_quitting |= input == UserInput::Quit || input.is_ctrl('c');
        if self.is_quitting { UserInput::Quit } else { input }
    }

    fn suspend(&mut self) -> io::Result<()> {
        self.leave();
        raise(Signal::SIGTSTP)?;
        self.enter()
    }

    fn enter(&mut self) -> io::Result<()> {
        enable_raw_mode()?;
        let mouse = Print(if self.has_mouse { MOUSE_ON } else { MOUSE_OFF });
        execute!(self.terminal.backend_mut(), EnterAlternateScreen, EnableBracketedPaste, mouse)?;
        // Unlike `clear`, this does not wait for the terminal to say where its cursor is.
        self.terminal.resize(self.terminal.size()?.into())
    }

    fn leave(&mut self) {
        let backend = self.terminal.backend_mut();
        let _ =
            execute!(backend, Print(MOUSE_OFF), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Keeps what this process prints, logs and panics included, off the screen until it is dropped.
struct HeldOutput {
    file: File,
    stderr: OwnedFd,
    stdout: Option<OwnedFd>,
}

impl HeldOutput {
    fn start() -> io::Result<Self> {
        // indicatif checks once whether stderr is a terminal. Have it do so before stderr is redirected.
        LazyLock::force(&output::LIVE);
        let stdout = io::stdout().is_terminal().then(|| io::stdout().as_fd().try_clone_to_owned());
        let stderr = io::stderr().as_fd().try_clone_to_owned()?;
        let held = Self { file: tempfile::tempfile()?, stderr, stdout: stdout.transpose()? };
        nix::unistd::dup2_stderr(&held.file)?;
        if held.stdout.is_some() {
            nix::unistd::dup2_stdout(&held.file)?;
        }
        Ok(held)
    }
}

impl Drop for HeldOutput {
    fn drop(&mut self) {
        let _ = nix::unistd::dup2_stderr(&self.stderr);
        let _ = self.stdout.as_ref().map(nix::unistd::dup2_stdout);
        let mut printed = Vec::new();
        let _ = self.file.rewind().and_then(|()| self.file.read_to_end(&mut printed));
        output::note(String::from_utf8_lossy(&printed));
    }
}
