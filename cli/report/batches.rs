//! What is said of a batch as a whole.

use callboard_client::Run;
use callboard_engine::{Code, HasCode};

use crate::output::{self, units};

/// What a batch's whole file would take, while some of its rows have not started.
pub(crate) fn projection(run: &Run) -> Option<String> {
    let batch = run.batch.as_ref()?;
    let spending = units::spending(batch.projected.as_ref()?)?;
    Some(format!("going by the rows so far, all {} rows would take about {spending}", batch.file_rows))
}

/// For the commands that print a batch's rows, and not its warnings.
pub(crate) fn warn_of_older_code(run: &Run) {
    for warning in run.warnings.iter().filter(|warning| warning.is(Code::RowsOutdated)) {
        output::warn(&warning.code, &warning.message);
    }
}
