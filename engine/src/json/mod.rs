//! Users' JSON, carried as text so that it comes back exactly as it went in.

mod canonical;
mod decode;

use std::fmt;
use std::sync::Arc;

pub use canonical::{canonical, is_equivalent};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Code, Error, Raise, Result, limits};

/// One JSON value within the size and depth limits. Key order, long integers, NUL and lone
/// surrogates are kept; only the white space between tokens is dropped.
#[derive(Clone, PartialEq, Eq)]
pub struct Json(Arc<str>);

impl Json {
    /// Checks that `text` is one JSON value within the limits.
    pub fn parse(text: &str) -> Result<Self> {
        limits::check_size("a value", text.len())?;
        serde_json::from_str::<&RawValue>(text)?;
        Self::from_valid(text)
    }

    /// The JSON form of `value`.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Self::from_valid(&serde_json::to_string(value)?)
    }

    /// `null`.
    pub fn null() -> Self {
        Self("null".into())
    }

    /// `{}`.
    pub fn empty_object() -> Self {
        Self("{}".into())
    }

    /// An object of these members, in this order.
    pub fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Json)>) -> Result<Self> {
        let members: Vec<String> = members
            .into_iter()
            .map(|(key, value)| format!("{}:{value}", Value::from(key.as_ref())))
            .collect();
        Self::from_valid(&format!("{{{}}}", members.join(",")))
    }

    /// From the text of a `Json` in which only the content of strings has changed.
    pub(crate) fn from_checked(text: String) -> Self {
        Self(text.into())
    }

    /// Checks the limits, and drops white space.
    fn from_valid(text: &str) -> Result<Self> {
        limits::check_size("a value", text.len())?;
        // A lone text has no structure, and may be long.
        if text.starts_with('"') && text.ends_with('"') {
            return Ok(Self(text.into()));
        }
        let (mut depth, mut spaced) = (0, false);
        for (_, byte) in structure(text) {
            match byte {
                b'{' | b'[' if depth == limits::JSON_DEPTH => {
                    return Err(Error::new(
                        Code::ValueTooDeep,
                        "a value is nested over the limit of 100 levels",
                    )
                    .with_help("flatten it, or put it in a file and pass its path"));
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => spaced |= byte.is_ascii_whitespace(),
            }
        }
        if !spaced {
            return Ok(Self(text.into()));
        }
        let (mut compact, mut from) = (String::with_capacity(text.len()), 0);
        for (at, _) in structure(text).filter(|(_, byte)| byte.is_ascii_whitespace()) {
            compact.push_str(&text[from..at]);
            from = at + 1;
        }
        compact.push_str(&text[from..]);
        Ok(Self(compact.into()))
    }

    /// The text, on one line.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The text, indented by two spaces.
    pub fn pretty(&self) -> String {
        let (text, bytes) = (self.as_str(), self.0.as_bytes());
        let (mut pretty, mut from, mut depth) = (String::new(), 0, 0);
        for (at, byte) in structure(text) {
            let break_at = match byte {
                b'{' | b'[' if !matches!(bytes[at + 1], b'}' | b']') => {
                    depth += 1;
                    at + 1
                }
                b'}' | b']' if !matches!(bytes[at - 1], b'{' | b'[') => {
                    depth -= 1;
                    at
                }
                b',' | b':' => at + 1,
                _ => continue,
            };
            pretty.push_str(&text[from..break_at]);
            from = break_at;
            if byte == b':' {
                pretty.push(' ');
            } else {
                pretty.push('\n');
                pretty.extend(std::iter::repeat_n("  ", depth));
            }
        }
        pretty + &text[from..]
    }
}

/// `{}` in place of `null`, which is what `()` and a body that returns nothing give.
#[must_use]
pub fn or_empty_object(json: Json) -> Json {
    if json.as_str() == "null" { Json::empty_object() } else { json }
}

/// The bytes of valid JSON that lie outside its strings, with their offsets.
fn structure(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut quoted, mut escaped) = (false, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        let outside = !quoted && byte != b'"';
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        outside
    })
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_str(&self.0);
        }
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            let text = <&str>::deserialize(deserializer)?;
            serde_json::from_str::<de::IgnoredAny>(text).map_err(de::Error::custom)?;
            return Ok(Self(text.into()));
        }
        Self::from_valid(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_values_survive() {
        let text = r#"{"z":"a\u0000b \" \\","a":["\ud83d",123456789012345678901234567890,1.0]}"#;
        let json = Json::parse(&format!(" {}\r\n", text.replace(",1", " ,\n 1"))).unwrap();
        assert_eq!(json.as_str(), text);
        assert_eq!(serde_json::to_string(&json).unwrap(), text);
        assert_eq!(Json::object(json.members().unwrap()).unwrap(), json);
        assert_eq!(json.to_value().unwrap()["a"][0], "\u{fffd}");
    }

    #[test]
    fn pretty_text_is_what_a_json_library_prints() {
        let json = Json::parse(r#"{"a":[1,{"b":"x,:{"},[]],"c":{}}"#).unwrap();
        assert_eq!(json.pretty(), serde_json::to_string_pretty(&json.to_value().unwrap()).unwrap());
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        let nested = |depth| Json::parse(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(nested(100).unwrap().to_value().is_ok());
        assert_eq!(nested(101).unwrap_err().code, "VALUE_TOO_DEEP");
        assert_eq!(nested(1_000_000).unwrap_err().code, "VALUE_TOO_DEEP");
    }
}
