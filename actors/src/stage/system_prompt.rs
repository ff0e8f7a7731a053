//! What a stage's model is told before its prompt.
//!
//! What differs between stages comes last, and a date has no time of day, so that providers can cache the rest.

use std::time::{Duration, UNIX_EPOCH};

use callboard_sdk::runtime::{Purpose, now};

use super::context::StageContext;

const DAY_MS: u64 = 24 * 3600 * 1000;
/// From that of 1 January 1970.
const WEEKDAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];
/// A model that only said that it cannot would leave a stage that completes, with no warning and its work undone.
const READ_ONLY: &str = " The project's files are read-only. If your task is to change one, try that once all the \
    same: the refusal shows the user what to allow.";

/// A stage's date is that of its first start, so it is the same in every attempt and turn.
pub(super) fn of(context: &StageContext) -> String {
    let (started, cwd) = (date(context.started_at), context.work.cwd.display());
    if context.work.purpose == Purpose::Chat {
        let today = date(now());
        return format!(
            "You were one stage of an automated workflow, and your result has been handed on. A person now \
             has more to say about your work.\n\nDate of that work: {started}\nToday's date: {today}\n\
             Working directory: {cwd}"
        );
    }
    let sandbox = if context.is_read_only { READ_ONLY } else { "" };
    format!(
        "You are one stage of an automated workflow. Do the task that you are given, using your tools \
         where they help. Your last message is handed on as your result, so make it complete.{sandbox}\n\n\
         Today's date: {started}\nWorking directory: {cwd}"
    )
}

fn date(ms: u64) -> String {
    let time = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(ms)).to_string();
    format!("{} {time:.10} (UTC)", WEEKDAYS[(ms / DAY_MS % 7) as usize])
}

#[test]
fn a_date_has_its_weekday_and_no_time() {
    assert_eq!(date(1_709_251_199_999), "Thursday 2024-02-29 (UTC)");
    assert_eq!(date(1_709_251_200_000), "Friday 2024-03-01 (UTC)");
}
