//! A frame's bytes: the format number, a checksum, then bincode.

mod min_format;

use bincode::config::{Config, standard};
use bincode::de::read::{Reader, SliceReader};
use bincode::de::{BorrowDecode, Decoder, DecoderImpl};
use bincode::error::DecodeError;
use bincode::serde::BorrowCompat;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::min_format::min_format;
use crate::{Code, Error, HasCode, Raise, Result};

/// The newest format that this build reads.
pub const FORMAT: u8 = 2;

const HEADER: usize = 5;
const MOST_DECODED: usize = 1 << 30;

fn config() -> impl Config {
    standard().with_limit::<MOST_DECODED>()
}

fn checksum(body: &[u8]) -> [u8; 4] {
    *blake3::hash(body).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// The frame that holds `value`.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut frame = Vec::with_capacity(256);
    frame.extend([min_format(value); HEADER]);
    bincode::serde::encode_into_std_write(value, &mut frame, config())
        .expect("journalled types are plain data");
    let checksum = checksum(&frame[HEADER..]);
    frame[1..HEADER].copy_from_slice(&checksum);
    frame
}

/// The least format that can read a frame from [`encode`].
pub fn format_of(frame: &[u8]) -> u8 {
    frame[0]
}

/// The value that `frame` holds.
pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T> {
    let Some(([format, saved @ ..], body)) = frame.split_first_chunk::<HEADER>() else {
        return Err(damaged("a frame is cut short"));
    };
    if *format > FORMAT {
        return Err(newer_format(i32::from(*format)));
    }
    if *format == 0 || *saved != checksum(body) {
        return Err(damaged("a frame does not match its checksum"));
    }
    let mut decoder = DecoderImpl::new(SliceReader::new(body), config(), ());
    // bincode allocates a text before it reads it, so leave it only what this frame could fill. One byte
    // stands for at most a 16-byte integer.
    let unneeded = MOST_DECODED.saturating_sub(body.len().saturating_mul(size_of::<u128>()));
    match decoder.claim_bytes_read(unneeded).and_then(|()| BorrowCompat::borrow_decode(&mut decoder)) {
        Ok(BorrowCompat(value)) if decoder.reader().peek_read(1).is_none() => Ok(value),
        Ok(_) => Err(damaged("a frame has bytes left over")),
        Err(DecodeError::LimitExceeded) => Err(damaged("a frame is too short for what it says it holds")),
        Err(error) => Err(damaged(format!("a frame cannot be read: {error}"))),
    }
}

/// The error for a journal that cannot be trusted.
pub fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::new(Code::RunCorrupt, format!("the run's journal is damaged: {reason}"))
        .with_help("restore the database from a backup, or delete the run and launch it again")
}

/// Whether `error` is from [`damaged`].
pub fn is_damaged(error: &Error) -> bool {
    error.is(Code::RunCorrupt)
}

/// The error for a run that a later release wrote.
pub fn newer_format(format: i32) -> Error {
    Error::new(Code::RunFormatNewer, format!("the run is in format {format}; this build reads {FORMAT}"))
        .with_help("upgrade callboard on this machine")
}
