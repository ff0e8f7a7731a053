//! What callboard and a host say to each other, one line at a time.
//!
//! An order goes to the host as a JSON array, whose first item is its kind (`Order` in `host/main.ts`).
//! A report comes back as `kind, run, id, position, details, value`, separated by tabs. `details` is JSON
//! for serde. `value` is a user's JSON, which is never taken apart, or `!` and why it cannot be sent.
//! A kind that starts with `?` is a query: the host blocks until its answer comes back on the same socket.

use callboard_engine::{Code, Error, Json, Raise, Result, limits};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::errors::type_error;

/// The result of a call or a query. It may hold many values, so the limits on one do not apply.
pub(crate) type HostReply = Box<RawValue>;

pub(crate) fn reply(value: &impl Serialize) -> Result<HostReply> {
    Ok(serde_json::value::to_raw_value(value)?)
}

#[derive(Debug)]
pub(crate) struct HostReport {
    pub kind: String,
    pub run: u32,
    /// The call, stage handle or ticket that it is about.
    pub id: u32,
    /// How many of its run's results the body had seen.
    pub position: u32,
    details: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Unsent {
    NotJson(String),
    TooLarge(usize),
}

impl HostReport {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(line).ok()?.strip_suffix('\n')?.splitn(6, '\t');
        Some(Self {
            kind: fields.next()?.to_owned(),
            run: fields.next()?.parse().ok()?,
            id: fields.next()?.parse().ok()?,
            position: fields.next()?.parse().ok()?,
            details: fields.next()?.to_owned(),
            value: fields.next()?.to_owned(),
        })
    }

    /// The arguments of a call, which its author may have got wrong.
    pub fn details<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.details).map_err(|error| {
            let (problem, kind) = (error.to_string(), self.kind.trim_start_matches('?'));
            let problem = problem.split(" at line ").next().unwrap_or_default();
            let usage = match kind {
                "task" => "; it takes (name, {prompt, …})",
                "reduce" => "; it takes (name, {prompt, sources, …})",
                "chain" | "parallel" | "parallelSettled" => "; it takes ([{name, prompt, …}, …], options)",
                _ => "",
            };
            type_error(format!("bad arguments to {kind}: {problem}{usage}"))
        })
    }

    pub fn has_value(&self) -> bool {
        !self.value.is_empty()
    }

    /// The user's value. `what` names it in errors.
    pub fn value(&self, what: &str) -> Result<Json> {
        match self.value.strip_prefix('!').map(serde_json::from_str).transpose()? {
            Some(Unsent::NotJson(flaw)) => {
                let mut error = Error::new(Code::ValueNotJson, format!("{what} must be JSON, but {flaw}"));
                error.name = Some("TypeError".into());
                Err(error
                    .with_help("use only strings, finite numbers, booleans, null, arrays and plain objects"))
            }
            Some(Unsent::TooLarge(bytes)) => limits::check_size(what, bytes).map(|()| Json::null()),
            None => Json::parse(&self.value),
        }
    }
}
