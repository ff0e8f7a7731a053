//! Reading a value as a Rust type, as a tree, or member by member.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use super::Json;
use crate::{Error, Result, text};

impl Json {
    /// Reads the value as a `T`, refusing what a `T` cannot hold. `3.0` and `1e3` are integers, as they
    /// are to JSON Schema.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        self.decode_as_written().or_else(|error| match with_plain_integers(&self.0) {
            plain if plain == *self.0 => Err(error),
            plain => Self(plain.into()).decode_as_written(),
        })
    }

    fn decode_as_written<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(|fault| {
            // Nobody has seen this text as one line, so a key says more than a column.
            let column = format!(" at line 1 column {}", fault.column());
            let mut error = Error::from(fault);
            if let Some((key, cause)) = self.failing_key::<T>().zip(error.message.strip_suffix(&column))
                && !cause.contains(&format!("`{key}`, expected"))
            {
                error.message = format!("{cause} in {}", text::summarize(&Value::from(key).to_string(), 80));
            }
            error
        })
    }

    /// The key of the member that a `T` cannot hold. Only a failure pays for tracking it.
    fn failing_key<T: DeserializeOwned>(&self) -> Option<String> {
        let mut reader = serde_json::Deserializer::from_str(&self.0);
        match serde_path_to_error::deserialize::<_, T>(&mut reader).err()?.path().iter().next()? {
            Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
            _ => None,
        }
    }

    /// A copy to inspect, in which a lone surrogate is U+FFFD and a very long number is rounded.
    pub fn to_value(&self) -> Result<Value> {
        self.decode_as_written()
            .or_else(|_| Self(text::without_lone_surrogates(&self.0).into()).decode_as_written())
    }

    /// The members of an object in their order, where the last of a repeated key wins.
    pub fn members(&self) -> Option<Vec<(String, Json)>> {
        serde_json::from_str::<Members>(&self.0).ok().map(|members| members.0)
    }

    /// One member of an object.
    pub fn member(&self, key: &str) -> Option<Json> {
        self.members()?.into_iter().find_map(|(name, value)| (name == key).then_some(value))
    }
}

/// Valid JSON with each number that is exactly whole written as digits alone.
fn with_plain_integers(text: &str) -> Cow<'_, str> {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|(-?[0-9]+)(?:\.([0-9]+))?(?:[eE]([+-]?[0-9]+))?"#)
            .expect("a valid pattern")
    });
    let whole = |token: &Captures| {
        let fraction = token.get(2).map_or("", |digits| digits.as_str().trim_end_matches('0'));
        let exponent = token.get(3).map_or(Some(0), |digits| digits.as_str().parse::<u32>().ok())?;
        let digits: i128 = [token.get(1)?.as_str(), fraction].concat().parse().ok()?;
        digits.checked_mul(10_i128.checked_pow(exponent.checked_sub(fraction.len() as u32)?)?)
    };
    TOKENS.replace_all(text, |token: &Captures| {
        whole(token).map_or_else(|| token[0].to_owned(), |n| n.to_string())
    })
}

struct Members(Vec<(String, Json)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut places = HashMap::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            let (place, value) =
                (*places.entry(key.clone()).or_insert(self.0.len()), Json(value.get().into()));
            match self.0.get_mut(place) {
                Some(earlier) => earlier.1 = value,
                None => self.0.push((key, value)),
            }
        }
        Ok(self)
    }
}

#[test]
fn a_value_that_its_type_cannot_hold_is_named_by_its_key() {
    let fault =
        |text| Json::parse(text).unwrap().decode::<HashMap<String, Vec<u8>>>().unwrap_err().to_string();
    for text in [r#"{"a":[1],"b":[2,256],"c":[]}"#, r#"{"a":[1],"b":3.5}"#, r#"{"b":"x:,","c":[]}"#] {
        assert!(fault(text).ends_with(r#" in "b""#), "{}", fault(text));
    }
    assert!(!fault("[1]").contains(" in "));
}

#[test]
fn a_number_is_an_integer_if_it_is_exactly_whole() {
    let read = |text| Json::parse(text).unwrap().decode::<(String, Vec<i64>)>().ok();
    assert_eq!(
        read(r#"["\"1.0",[3.0,-0.50e1,1E+3,616581622363398142.00]]"#),
        Some(("\"1.0".into(), vec![3, -5, 1000, 616_581_622_363_398_142]))
    );
    for text in [r#"["",[1.00000000000000000001]]"#, r#"["",[1e-1]]"#, r#"["",[1e99]]"#] {
        assert_eq!(read(text), None, "{text}");
    }
}
