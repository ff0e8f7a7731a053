//! All that is stored: the types in a journal, their bytes, and the hashes that find saved work. It is frozen,
//! and so are the ids, statuses and [`Json`](crate::Json) that it is built from.
//!
//! bincode has no names: it numbers an enum's variants and puts a struct's fields one after another.
//! So a stored type never gains, loses or moves a field, and an enum grows only at its end.
//!
//! | To store a new | Append a variant to |
//! |-|-|
//! | fact about a run or a node | `Event`, and record it beside the event that it adds to |
//! | fact about a message | `Entry`, likewise |
//! | fact about an error | `StoredKind` |
//! | option of a run or a batch | `LaterOption` |
//! | command | `Command` |
//!
//! A frame carries the least format that can read it, which is found from the variants in it. So an older
//! build leaves alone only the runs that use something new, and does not call them damaged. A new variant is
//! in [`codec::FORMAT`] without being declared. `engine/tests/format/` fails until its bytes are there.

pub(crate) mod action;
#[warn(missing_docs)]
pub(crate) mod budget;
pub mod codec;
pub mod command;
pub(crate) mod ending;
pub(crate) mod entry;
mod error;
pub mod event;
pub mod identity;
mod launch;
#[warn(missing_docs)]
pub mod message;
pub mod question;
pub(crate) mod queue;
pub mod readings;
pub(crate) mod relocation;
pub mod sandbox;
pub mod signature;
#[warn(missing_docs)]
mod warning;
pub(crate) mod work_period;
