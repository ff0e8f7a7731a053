//! Choosing a run from a list that keeps itself up to date.

use std::rc::Rc;

use callboard_client::{Client, PollInterval, Run, RunListCache, Subscriber, Topic};
use callboard_engine::{Error, Result, RunStatus, run_status};
use crossterm::event::KeyCode;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use ratatui::text::{Line, Span};
use tokio::sync::Mutex;

use super::chrome::{self, Hint, Notice, Page};
use super::list::{Column, List};
use super::screen::{Screen, UserInput};
use super::text;
use super::theme::{ACCENT, BAD, Badge, DIM, PLAIN, WARN};
use crate::output::units;
use crate::report;

const MOST_RUNS: usize = 500;
const MOST_ROWS: usize = 10_000;

/// Which runs are offered.
#[derive(Clone, PartialEq)]
pub(super) enum RunFilter {
    /// Those that could do more, or every one.
    All,
    /// Those that can be resumed, and those that have ended with something to read.
    Stopped,
    /// The rows of this batch.
    Rows(String),
}

pub(super) struct Picker {
    client: Client,
    changes: Rc<Mutex<Subscriber<PickerTopic>>>,
    filter: RunFilter,
    runs: Vec<Run>,
    list: List,
    shows_ended: bool,
    is_filtering: bool,
    /// The run that the person is asked whether to delete.
    to_delete: Option<String>,
    notice: Option<Notice>,
}

impl Picker {
    pub async fn open(client: &Client, filter: RunFilter) -> Result<Self> {
        let list = RunListCache::new(client).of_project(client.cwd());
        let offered = PickerTopic { client: client.clone(), list, filter: filter.clone() };
        let mut changes = Subscriber::new(offered, PollInterval::LIST);
        let runs = changes.read().await?.unwrap_or_default();
        let mut picker = Self {
            client: client.clone(),
            changes: Rc::new(Mutex::new(changes)),
            shows_ended: filter != RunFilter::All || !runs.iter().any(Run::is_open),
            is_filtering: filter == RunFilter::Stopped,
            filter,
            runs,
            list: List::default(),
            to_delete: None,
            notice: None,
        };
        picker.narrow(None);
        Ok(picker)
    }

    pub fn show_error(&mut self, error: &Error) {
        self.notice = Some(Notice::of_error(error));
    }

    /// The run that the person picks, unless they leave.
    pub async fn choose(&mut self, screen: &mut Screen) -> Result<Option<Run>> {
        let mut reading = self.read(false);
        loop {
            if !screen.is_behind() {
                screen.draw(|page| self.draw(page))?;
            }
            let input = tokio::select! {
                input = screen.next() => input,
                runs = &mut reading => {
                    match runs {
                        Ok(runs) => runs.into_iter().for_each(|runs| self.replace(runs)),
                        Err(error) => self.show_error(&error),
                    }
                    reading = self.read(true);
                    continue;
                }
            };
            match input {
                UserInput::Tick => continue,
                UserInput::Quit => return Ok(None),
                _ => self.notice = None,
            }
            if let Some(run) = self.to_delete.take() {
                if input.plain() == Some(KeyCode::Char('y')) {
                    // A read that is under way may hold a connection, and would bring the run back.
                    reading = self.read(false);
                    self.delete(&run).await;
                }
            } else if let Some(place) = self.list.opens(&input) {
                return Ok(Some(self.runs[place].clone()));
            } else if !self.handle(&input) {
                return Ok(None);
            }
        }
    }

    /// Says whether to stay.
    fn handle(&mut self, input: &UserInput) -> bool {
        match input.plain() {
            _ if input.is_back() && self.is_filtering && self.filter != RunFilter::Stopped => {
                self.is_filtering = false;
                self.list.filter.take();
                self.narrow(self.list.selected());
            }
            _ if input.is_back() => return false,
            _ if input.is_ctrl('d') && !matches!(self.filter, RunFilter::Rows(_)) => {
                self.to_delete = self.selected().map(|run| run.run_id.clone());
            }
            _ if self.list.moves(input) => {}
            _ if self.is_filtering && self.list.types(input) => self.narrow(None),
            _ if self.is_filtering => {}
            Some(KeyCode::Char('j')) => self.list.step(1),
            Some(KeyCode::Char('k')) => self.list.step(-1),
            Some(KeyCode::Char('/')) => self.is_filtering = true,
            Some(KeyCode::Char('a')) => {
                self.shows_ended ^= true;
                self.narrow(self.list.selected());
            }
            Some(KeyCode::Char('q' | 'h')) => return false,
            _ => {}
        }
        true
    }

    async fn delete(&mut self, run: &str) {
        match self.client.delete(run).await {
            Ok(id) => {
                self.notice = Some(Notice::good(format!("Deleted {id}. The files in its folder stay.")));
                self.runs.retain(|run| run.run_id != id);
                self.narrow(None);
            }
            Err(error) => self.show_error(&error),
        }
    }

    /// The next read of the runs, which goes on while keys are handled.
    fn read(&self, rests_first: bool) -> LocalBoxFuture<'static, Result<Option<Vec<Run>>>> {
        let changes = self.changes.clone();
        let reading = async move {
            let mut changes = changes.lock().await;
            if rests_first { changes.poll().await } else { changes.read().await }
        };
        reading.boxed_local()
    }

    fn replace(&mut self, runs: Vec<Run>) {
        let selected = self.selected().and_then(|old| runs.iter().position(|run| run.run_id == old.run_id));
        self.runs = runs;
        self.narrow(selected);
    }

    fn narrow(&mut self, keep: Option<usize>) {
        let offered = self.runs.iter().enumerate().filter(|(_, run)| self.shows_ended || run.is_open());
        let words =
            |run: &Run| format!("{} {} {} {}", run.name, run.run_id, Badge::of_run(run).word, inputs(run));
        self.list.narrow(offered.map(|(place, run)| (place, words(run))), keep);
    }

    fn selected(&self) -> Option<&Run> {
        self.runs.get(self.list.selected()?)
    }

    fn draw(&mut self, page: &mut Page<'_>) {
        let (title, if_empty) = match &self.filter {
            RunFilter::Stopped => ("resume a run", "No run has stopped."),
            _ if !self.shows_ended => ("unfinished runs", "Every run has ended. Press a to see them."),
            RunFilter::Rows(batch) => (units::short_id(batch), "The batch has no rows."),
            RunFilter::All => ("runs", "No runs yet. `callboard list` shows what you can run."),
        };
        page.top(chrome::trail([title]));
        let placeholder =
            if self.is_filtering { "Type a name, an id, a status or an input" } else { "Press / to filter" };
        self.list.draw_filter(page, placeholder, self.is_filtering);
        page.top(page.rule(""));
        page.foot(self.notice.as_ref(), &self.hints());
        page.bottom(match (&self.to_delete, self.selected()) {
            (Some(run), _) => text::span(&format!("Delete {run} and all its saved results?"), WARN.bold()),
            (_, Some(run)) => about(run),
            _ => Span::default(),
        });
        page.bottom(page.rule(""));

        let width = page.width();
        let if_room = |least: usize, cells: usize| if width >= least { cells } else { 0 };
        let longest = |cells: fn(&Run) -> usize| self.runs.iter().map(cells).max().unwrap_or(0);
        let columns = [
            Column::words("RUN", longest(|run| units::short_id(&run.run_id).len()).min(width / 5).max(3)),
            Column::words("WORKFLOW", longest(|run| name(run).width()).min(width * 3 / 10).max(8)),
            Column::words("STATUS", longest(|run| Badge::of_run(run).span().width()).max(6)),
            Column::words("", if_room(100, 10)),
            Column::figure("DONE", longest(|run| report::done(run).len()).max(4)),
            Column::figure("COST", if_room(90, 7)),
            Column::figure("STARTED", if_room(60, 8)),
            Column::words("INPUTS", 1),
        ];
        let columns = Column::share(columns, 7, width);
        page.top(Column::heading(&columns));
        self.list.draw(page, if_empty, |place| {
            let run = &self.runs[place];
            let dim = |words: &str| Line::from(text::span(words, DIM));
            let cells = [
                dim(units::short_id(&run.run_id)),
                name(run).into(),
                Badge::of_run(run).span().into(),
                chrome::bar(&run.counts, run, 10),
                report::done(run).into(),
                dim(&units::cost(&run.usage)),
                dim(&units::ago(run.created_at)),
                dim(&inputs(run)),
            ];
            Column::row(&columns, cells)
        });
    }

    fn hints(&self) -> Vec<Hint> {
        let resumes = self.selected().is_none_or(|run| run.resumable);
        match self.filter {
            _ if self.to_delete.is_some() => vec![("y", "delete"), ("any other key", "keep")],
            RunFilter::Stopped => {
                let enter = ("enter", if resumes { "resume" } else { "open read-only" });
                vec![("↑↓", "move"), enter, ("ctrl+d", "delete"), ("esc", "leave")]
            }
            _ if self.is_filtering => vec![("↑↓", "move"), ("enter", "open"), ("esc", "clear")],
            _ => {
                let all = ("a", if self.shows_ended { "only unfinished" } else { "show all" });
                vec![("↑↓", "move"), ("enter", "open"), ("/", "filter"), all, ("esc", "leave")]
            }
        }
    }
}

/// Gives the runs that are offered, at every read.
struct PickerTopic {
    client: Client,
    list: RunListCache,
    filter: RunFilter,
}

impl Topic for PickerTopic {
    type Change = Vec<Run>;

    async fn read(&mut self) -> Result<Option<Vec<Run>>> {
        if let RunFilter::Rows(batch) = &self.filter {
            let rows = self.client.results(batch).take(MOST_ROWS);
            return rows.map_ok(|row| row.run).try_collect().await.map(Some);
        }
        let mut runs = self.list.runs(MOST_RUNS).await?;
        if self.filter == RunFilter::Stopped {
            let is_readable =
                |run: &Run| run_status::has_succeeded(run.status) || run.status == RunStatus::Failed;
            // One that cannot be read is listed with the reason.
            let is_damaged = |run: &Run| run.error.is_some() && run.dir.as_os_str().is_empty();
            runs.retain(|run| run.resumable || is_readable(run) || is_damaged(run));
            runs.sort_by_key(|run| std::cmp::Reverse(run.created_at));
        }
        Ok(Some(runs))
    }
}

fn name(run: &Run) -> Span<'static> {
    text::span(&report::title(run), PLAIN)
}

/// The start of a run's inputs, which tell it from others of its workflow.
fn inputs(run: &Run) -> String {
    let json = run.inputs.as_str();
    let start = &json[..json.floor_char_boundary(300)];
    start.trim_matches(['{', '}']).replace("\":", "=").replace(",\"", " ").replace('"', "")
}

/// What a run asks or why it stopped, or else its figures.
fn about(run: &Run) -> Span<'static> {
    match (&run.error, run.awaiting_input.first()) {
        (Some(error), _) => text::span(&format!("{}: {}", error.code, error.message), BAD),
        (_, Some(question)) => text::span(&format!("? {}", question.message), ACCENT),
        _ => match run.result_warnings.first() {
            Some(warning) => text::span(&format!("{}: {warning}", warning.code), WARN),
            None => text::span(&report::figures(run), DIM),
        },
    }
}
