//! Seeded rounds, and random damage to samples. The tests of `agent/` use this file too.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// What tends to trip a parser.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "\"", "\\", "\n", "\r", "\r\n", "\t", " ", ",", ";", ":", "=", "@", "{", "}", "[", "]", "(", ")", "\0", ".",
    "-", "*", "|", "é", "😀", "\u{feff}", "\u{a0}", "\\u", "\\ud83d", "null", "true", "[]", "{}", "0", "-1", "1e999",
    "4294967296", "18446744073709551615", "9007199254740993",
];

/// The rounds of a test that usually has `count`. `FUZZ_TIMES=100` gives each a hundred times as many.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("FUZZ_TIMES").map_or(1, |times| times.parse().expect("FUZZ_TIMES is a number"))
}

/// Plays every round, and then fails with the first seed of each kind of failure.
pub fn rounds(count: u64, mut round: impl FnMut(&mut Rng)) {
    let mut failures = BTreeMap::new();
    for seed in seeds(count) {
        let Err(panic) = catch_unwind(AssertUnwindSafe(|| round(&mut Rng::with_seed(seed)))) else {
            continue;
        };
        let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        let said = said.unwrap_or_default();
        let kind: String = said.chars().filter(|c| !c.is_ascii_digit()).take(60).collect();
        failures.entry(kind).or_insert_with(|| format!("seed {seed}: {said}"));
        if failures.len() == 8 {
            break;
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.into_values().collect::<Vec<_>>().join("\n"));
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// `sample` with up to three slips.
pub fn bytes(random: &mut Rng, sample: &[u8]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..=3) {
        let from = random.usize(..=bytes.len());
        let to = bytes.len().min(from + pick(random, &[0, 0, 1, 1, 4, 20]));
        let digits = bytes[from..].iter().position(u8::is_ascii_digit).map_or(from, |at| from + at);
        let (range, new) = match random.u8(..12) {
            0 => (from..bytes.len(), Vec::new()),
            1 | 2 => (from..to, Vec::new()),
            3 => (from..from, bytes[from..to].repeat(random.usize(1..4))),
            4 => (from..to, vec![random.u8(..)]),
            5 => (from..bytes.len().min(from + 1), vec![random.u8(..8)]),
            6 | 7 => (digits..bytes.len().min(digits + 1), pick(random, &TOKENS[TOKENS.len() - 6..]).into()),
            _ => (from..to, pick(random, TOKENS).into()),
        };
        bytes.splice(range, new);
    }
    bytes
}

/// The same for text.
pub fn text(random: &mut Rng, samples: &[&str]) -> String {
    let sample = pick(random, samples);
    String::from_utf8_lossy(&bytes(random, sample.as_bytes())).into_owned()
}
