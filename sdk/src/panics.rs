//! Turning a panic into an error.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use callboard_engine::{Code, Error, Raise, Result};
use futures::FutureExt;

/// Turns a panic in `work` into an error about `what`.
///
/// It is no `async fn`, which would take twice the room of `work`.
pub fn contain<T>(what: &str, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    let blame = move |panic: Box<dyn Any + Send>| Err(panicked(what, &*panic));
    AssertUnwindSafe(work).catch_unwind().map(move |caught| caught.unwrap_or_else(blame))
}

/// The error for a panic in `what`.
pub fn panicked(what: &str, panic: &(dyn Any + Send)) -> Error {
    let text =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    Error::new(Code::Panicked, format!("{what} panicked: {}", text.unwrap_or("no message")))
}
