//! The stored format is frozen: its bytes and its hashes are those in `1.txt`, for good.
//!
//! A new format adds its values to `values.rs` and its lines to a file of its own. No line ever changes.

mod hashes;
mod values;

use std::collections::BTreeMap;
use std::fmt::Debug;

use callboard_engine::event::Event;
use callboard_engine::{Digest, codec};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The lines of each format, each a name and what is stored for it.
struct Ledger {
    frozen: Vec<String>,
    faults: Vec<String>,
}

impl Ledger {
    fn open() -> Self {
        let read = |format| {
            let file = format!("{}/tests/format/{format}.txt", env!("CARGO_MANIFEST_DIR"));
            std::fs::read_to_string(&file).unwrap_or_else(|error| panic!("{file}: {error}"))
        };
        Self { frozen: (1..=codec::FORMAT).map(read).collect(), faults: Vec::new() }
    }

    /// The format whose file has `name`, and what is stored for it.
    fn find(&self, name: &str) -> Option<(u8, &str)> {
        let mut lines =
            (1..).zip(&self.frozen).flat_map(|(format, file)| file.lines().map(move |line| (format, line)));
        lines.find_map(|(format, line)| Some((format, line.strip_prefix(name)?.strip_prefix(" = ")?)))
    }

    fn hash(&mut self, name: &str, hash: impl ToString) {
        let hash = hash.to_string();
        if self.find(name).is_none_or(|(_, frozen)| frozen != hash) {
            self.faults.push(format!("{name} = {hash}"));
        }
    }

    /// The frozen frame must read as `value`, which must be written as the same bytes, in its file's format.
    fn value<T: Stored>(&mut self, name: &str, value: &T) {
        let byte = |digits| u8::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
        let (format, frozen) = self.find(name).unwrap_or_default();
        let frozen: Vec<u8> = frozen.as_bytes().chunks(2).map(byte).collect();
        let frame = codec::encode(value);
        if codec::decode(&frozen).as_ref() != Ok(value)
            || frozen != frame
            || codec::format_of(&frame) != format
        {
            let hex: String = frame.iter().map(|byte| format!("{byte:02x}")).collect();
            self.faults.push(format!("{name} = {hex}"));
        }
    }

    /// `values` must be one of each variant, in order.
    fn variants<T: Stored>(&mut self, name: &str, values: impl IntoIterator<Item = T>) {
        let mut count = 0_u8;
        for value in values {
            assert_eq!(codec::encode(&value)[5], count, "{name} has {value:?} in another place");
            let variant: String =
                format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect();
            self.value(&format!("{name}::{variant}"), &value);
            count += 1;
        }
        // A variant's number comes first, so the next number is refused only if there is no such variant.
        let next = codec::decode::<T>(&codec::encode(&count));
        let is_last = next.is_err_and(|error| error.message.contains("variant index"));
        assert!(
            is_last,
            "{name} has a new variant: give it a value here, and a line in the newest format's file"
        );
    }

    fn close(self) {
        assert!(self.faults.is_empty(), "these are not as they were frozen:\n{}\n", self.faults.join("\n"));
    }
}

#[test]
fn a_frame_has_the_format_of_its_newest_variant_however_deep() {
    let (old, new) = (Event::Parked, Event::Versioned(Digest::default()));
    assert_eq!(codec::min_format(&[&old, &old]), 1);
    assert_eq!(codec::min_format(&[&old, &new, &old]), 2);
    assert_eq!(codec::min_format(&BTreeMap::from([(1, Some((0, Ok::<_, ()>(vec![new]))))])), 2);
    #[derive(Serialize)]
    enum Undeclared {
        Variant,
    }
    assert_eq!(codec::min_format(&Undeclared::Variant), codec::FORMAT);
}

trait Stored: Serialize + DeserializeOwned + PartialEq + Debug {}

impl<T: Serialize + DeserializeOwned + PartialEq + Debug> Stored for T {}
