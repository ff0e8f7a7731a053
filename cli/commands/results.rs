//! `callboard results`

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::{Duration, UNIX_EPOCH};

use callboard_client::RowResult;
use callboard_client::rows::escape_formula;
use callboard_engine::{Code, Error, Json, Raise, Result};
use futures::TryStreamExt;
use humantime::format_rfc3339_seconds;

use crate::output;
use crate::process::{Context, Status};

/// How many rows are written at once.
const AT_ONCE: usize = 500;
/// The end of the year 9999, after which a time cannot be written.
const LAST_TIME: u64 = 253_402_300_799_000;

/// Print a batch's inputs, outputs, errors and warnings, a row for each row of its file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard results companies > results.csv
  callboard results companies --format jsonl")]
pub(crate) struct Args {
    /// A batch's or a run's id, or the start of one
    run: String,
    /// The default is csv, or jsonl with --json
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Start with a byte order mark, without which Excel misreads accents
    #[arg(long)]
    bom: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

/// Where a column comes from, in the order of the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum ColumnGroup {
    Row,
    Input,
    Other,
    Output,
    Run,
}

/// A table whose columns are known only once it has every row.
#[derive(Default)]
struct ResultTable {
    columns: HashMap<(ColumnGroup, String), usize>,
    /// Each row's cells, by the number of their column.
    rows: Vec<Vec<(usize, Box<str>)>>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        match self.format.unwrap_or(if cx.json { Format::Jsonl } else { Format::Csv }) {
            Format::Jsonl => cx.show_rows(&self.run).await?,
            Format::Csv => {
                let (mut sheet, mut rows) = (ResultTable::default(), pin!(client.results(&self.run)));
                while let Some(row) = rows.try_next().await? {
                    sheet.add(row);
                }
                sheet.print(self.bom)?;
            }
        }
        crate::report::warn_of_older_code(&client.status(&self.run).await?);
        Ok(Status::Done)
    }
}

impl ResultTable {
    fn add(&mut self, RowResult { row, run, other_columns, .. }: RowResult) {
        let mut cells = vec![(ColumnGroup::Row, "row".to_owned(), row.to_string())];
        for (part, object) in [
            (ColumnGroup::Input, Some(run.inputs)),
            (ColumnGroup::Other, other_columns),
            (ColumnGroup::Output, run.outputs),
        ] {
            let members = object.and_then(|object| object.members()).unwrap_or_default();
            cells.extend(members.into_iter().map(|(key, value)| (part, key, cell(&value))));
        }
        let (code, message) = run.error.map(|error| (error.code, error.message)).unwrap_or_default();
        let warnings = run.result_warnings.iter().map(|warning| format!("{}: {warning}", warning.code));
        let finished_at = run.finished_at.map(|at| UNIX_EPOCH + Duration::from_millis(at.min(LAST_TIME)));
        let facts = [
            ("status", run.status.to_string()),
            ("error_code", code),
            ("error", escape_formula(message)),
            ("tokens", run.usage.input_tokens.saturating_add(run.usage.output_tokens).to_string()),
            ("cost_usd", run.usage.cost_usd.map(|usd| usd.to_string()).unwrap_or_default()),
            ("run_id", run.run_id),
            ("warnings", escape_formula(warnings.collect::<Vec<_>>().join("\n"))),
            ("finished_at", finished_at.map(|at| format_rfc3339_seconds(at).to_string()).unwrap_or_default()),
        ];
        cells.extend(facts.map(|(title, fact)| (ColumnGroup::Run, title.to_owned(), fact)));
        let place = |(part, title, text): (ColumnGroup, String, String)| {
            let next = self.columns.len();
            (*self.columns.entry((part, title)).or_insert(next), text.into())
        };
        let row = cells.into_iter().map(place).collect();
        self.rows.push(row);
    }

    fn print(self, bom: bool) -> Result<()> {
        let mut columns: Vec<_> =
            self.columns.into_iter().map(|((part, title), number)| (part, number, title)).collect();
        columns.sort();
        // The fixed columns keep their titles. Another column whose title is taken gets a prefix for its source.
        let is_own = |part: &ColumnGroup| matches!(part, ColumnGroup::Row | ColumnGroup::Run);
        let mut taken: HashSet<_> =
            columns.iter().filter(|(part, ..)| is_own(part)).map(|(.., title)| title.clone()).collect();
        let mut places = vec![0; columns.len()];
        let mut header = Vec::new();
        for (place, (part, number, mut title)) in columns.into_iter().enumerate() {
            while !is_own(&part) && !taken.insert(title.clone()) {
                title.insert_str(0, if part == ColumnGroup::Output { "output." } else { "input." });
            }
            places[number] = place;
            header.push(escape_formula(title));
        }
        output::print(format!("{}{}", if bom { "\u{feff}" } else { "" }, lines([&header])?));
        for rows in self.rows.chunks(AT_ONCE) {
            output::print(lines(rows.iter().map(|row| {
                let mut cells = vec![""; places.len()];
                row.iter().for_each(|(number, text)| cells[places[*number]] = text);
                cells
            }))?);
        }
        Ok(())
    }
}

fn lines(rows: impl IntoIterator<Item: IntoIterator<Item: AsRef<[u8]>>>) -> Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    rows.into_iter()
        .try_for_each(|row| csv.write_record(row))
        .map_err(|error| Error::wrap(Code::OutputFailed, error))?;
    csv.flush()?;
    Ok(String::from_utf8_lossy(csv.get_ref()).into_owned())
}

fn cell(value: &Json) -> String {
    match value.as_str() {
        "null" => String::new(),
        text if text.starts_with('"') => escape_formula(crate::report::value(value)),
        other => other.to_owned(),
    }
}
