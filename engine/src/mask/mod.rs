//! Replacing credentials with `[secret]` in whatever is saved, sent to a model or logged.
//!
//! A value is masked on its way in, before anything acts on it, so a body and a model see the same live
//! and in a replay. Calls are still matched by hashes of what the body gave, which masking does not change.

mod values;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde_json::Value;

use crate::Code;
use crate::event::Warning;

/// What stands in a credential's place.
pub const MARK: &str = "[secret]";

/// The texts to replace. It is cheap to clone, and costs nothing if there are none.
#[derive(Clone, Default)]
pub struct Mask(Option<Arc<Patterns>>);

struct Patterns {
    finder: AhoCorasick,
    secrets: Vec<String>,
    replacements: Vec<String>,
}

/// A value that may hold text.
pub trait Maskable {
    /// Masks all of its text, and says whether that changed it.
    fn mask_with(&mut self, mask: &Mask) -> bool;
}

impl Mask {
    /// From each secret text, and what replaces it.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut pairs: Vec<_> =
            pairs.into_iter().filter(|(secret, by)| !secret.is_empty() && secret != by).collect();
        pairs.sort();
        pairs.dedup();
        let (secrets, replacements): (Vec<_>, _) = pairs.into_iter().unzip();
        Self((!secrets.is_empty()).then(|| {
            let mut builder = AhoCorasick::builder();
            // A DFA takes longer to build than a short run does.
            builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
            let finder = builder.build(&secrets).expect("an environment is far below the limit on states");
            Arc::new(Patterns { finder, secrets, replacements })
        }))
    }

    /// A mask for the secrets of both.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        let (Some(own), Some(more)) = (&self.0, &other.0) else {
            return Self(self.0.clone().or(other.0.clone()));
        };
        let pairs = |all: &Patterns| all.secrets.clone().into_iter().zip(all.replacements.clone());
        Self::new(pairs(own).chain(pairs(more)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Masks `value`, and says whether that changed it.
    pub fn apply(&self, value: &mut impl Maskable) -> bool {
        !self.is_empty() && value.mask_with(self)
    }

    /// `value`, masked.
    pub fn masked<T: Maskable>(&self, mut value: T) -> T {
        self.apply(&mut value);
        value
    }

    /// It is borrowed if it holds no secret.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.found_in(text.as_bytes()) {
            Some(patterns) => patterns.finder.replace_all(text, &patterns.replacements).into(),
            None => text.into(),
        }
    }

    /// Masks what has come of a stream so far. It gives how many bytes at the end may begin a secret, and
    /// so have to wait for more.
    pub fn stream(&self, bytes: &mut Vec<u8>) -> usize {
        if let Some(patterns) = self.found_in(bytes) {
            *bytes = patterns.finder.replace_all_bytes(bytes, &patterns.replacements);
        }
        let begun = |secret: &String| (1..secret.len()).rfind(|&n| bytes.ends_with(&secret.as_bytes()[..n]));
        self.0.iter().flat_map(|patterns| &patterns.secrets).filter_map(begun).max().unwrap_or(0)
    }

    /// Whether masking would change `value`.
    pub fn is_in_value(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.found_in(text.as_bytes()).is_some(),
            Value::Array(items) => items.iter().any(|item| self.is_in_value(item)),
            Value::Object(members) => members.values().any(|member| self.is_in_value(member)),
            _ => false,
        }
    }

    fn found_in(&self, bytes: &[u8]) -> Option<&Patterns> {
        let patterns = self.0.as_deref()?;
        (bytes.len() >= patterns.finder.min_pattern_len() && patterns.finder.is_match(bytes))
            .then_some(patterns)
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mask").finish_non_exhaustive()
    }
}

/// Says that masking has altered data that a workflow goes on to use, such as `a tool's result`.
pub fn warning(what: &str) -> Warning {
    Warning::new(Code::SecretMasked, format!("a credential in {what} was replaced by {MARK}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Json;

    fn mask(secrets: &[&str]) -> Mask {
        Mask::new(secrets.iter().map(|secret| (secret.to_string(), MARK.into())))
    }

    #[test]
    fn json_stays_valid_and_keeps_all_else() {
        let mask = mask(&["n0tAword", "12345678901234567", "q\"uo\\te"]);
        let json =
            r#"{"n0tAword":["\n0tAword",12345678901234567,"\ud83d",1.0],"b":"q\"uo\\te \u006e0tAword"}"#;
        let masked = r#"{"[secret]":["\n0tAword",12345678901234567,"\ud83d",1.0],"b":"[secret] [secret]"}"#;
        assert_eq!(mask.masked(Json::parse(json).unwrap()).as_str(), masked);
        assert!(!mask.apply(&mut Json::parse(masked).unwrap()));
    }

    #[test]
    fn a_stream_is_masked_wherever_it_is_cut() {
        let (mask, printed) = (mask(&["sk-1234s"]), b"a sk-1234s and sk-1 s");
        for size in 1..printed.len() {
            let (mut shown, mut held) = (Vec::new(), Vec::new());
            for piece in printed.chunks(size) {
                held.extend(piece);
                let waiting = mask.stream(&mut held);
                shown.extend(held.drain(..held.len() - waiting));
            }
            assert_eq!([shown, held].concat(), b"a [secret] and sk-1 s");
        }
    }
}
