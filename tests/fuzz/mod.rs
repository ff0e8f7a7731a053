//! Our decoders and parsers on damaged input: each gives a right value or a coded error, and never panics.

mod arguments;
mod files;
mod host;
mod journal;
mod json;
pub mod mutation;
