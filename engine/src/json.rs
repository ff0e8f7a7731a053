//! Users' JSON, carried as text so that it comes back exactly as it went in.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Error, Result, limits};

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
        let text = serde_json::to_string(value)?;
        limits::check_size("a value", text.len())?;
        Self::from_valid(&text)
    }

    /// `null`.
    pub fn null() -> Self {
        Self("null".into())
    }

    /// `{}`.
    pub fn empty_object() -> Self {
        Self("{}".into())
    }

    /// `{}` in place of `null`, which is what `()` and a body that returns nothing give.
    #[must_use]
    #[doc(hidden)]
    pub fn or_empty_object(self) -> Self {
        if self.as_str() == "null" { Self::empty_object() } else { self }
    }

    /// An object of these members, in this order.
    pub fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Json)>) -> Result<Self> {
        let members: Vec<String> = members
            .into_iter()
            .map(|(key, value)| format!("{}:{value}", Value::from(key.as_ref())))
            .collect();
        let text = format!("{{{}}}", members.join(","));
        limits::check_size("a value", text.len())?;
        Self::from_valid(&text)
    }

    fn from_valid(text: &str) -> Result<Self> {
        let (mut depth, mut spaced) = (0, false);
        for (_, byte) in structure(text) {
            match byte {
                b'{' | b'[' if depth == limits::JSON_DEPTH => {
                    return Err(Error::usage(
                        "VALUE_TOO_DEEP",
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
            let (key, column) =
                (self.key_at(fault.column()), format!(" at line 1 column {}", fault.column()));
            let mut error = Error::from(fault);
            if let Some((key, cause)) = key.zip(error.message.strip_suffix(&column)) {
                error.message = format!("{cause} in {}", crate::text::summarize(key, 80));
            }
            error
        })
    }

    /// The quoted key of the object's member that is being read after `offset` bytes.
    fn key_at(&self, offset: usize) -> Option<&str> {
        let (mut depth, mut from, mut key) = (0, 0, None);
        for (at, byte) in structure(&self.0).take_while(|&(at, _)| at < offset) {
            depth += i32::from(matches!(byte, b'{' | b'[')) - i32::from(matches!(byte, b'}' | b']'));
            match (byte, depth) {
                (b'{' | b',', 1) | (_, 0) => (from, key) = (at + 1, None),
                (b':', 1) => key = Some(&self.0[from..at]),
                _ => {}
            }
        }
        key
    }

    /// A copy to inspect, in which a lone surrogate is U+FFFD and a very long number is rounded.
    pub fn to_value(&self) -> Result<Value> {
        static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
                .expect("a valid pattern")
        });
        self.decode_as_written().or_else(|_| {
            let mend =
                |found: &Captures| if found.get(1).is_some() { r"\ufffd" } else { &found[0] }.to_owned();
            Self(ESCAPES.replace_all(&self.0, mend).into()).decode_as_written()
        })
    }

    /// The members of an object in their order, where the last of a repeated key wins.
    pub fn members(&self) -> Option<Vec<(String, Json)>> {
        serde_json::from_str::<Members>(&self.0).ok().map(|members| members.0)
    }

    /// One member of an object.
    pub fn member(&self, key: &str) -> Option<Json> {
        self.members()?.into_iter().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// The text with every object's keys sorted and its strings spelled alike, so that equal values
    /// compare and hash alike. Numbers stay as they were written, so nothing is rounded.
    #[doc(hidden)]
    pub fn canonical(&self) -> String {
        let mut text = String::with_capacity(self.0.len());
        write_canonical(&self.0, &mut text).map_or_else(|_| self.0.to_string(), |()| text)
    }

    /// Whether the two differ at most in the order of their keys and in how their strings are escaped.
    #[doc(hidden)]
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self == other || self.canonical() == other.canonical()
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

fn write_canonical(text: &str, out: &mut String) -> serde_json::Result<()> {
    if text.starts_with('{') {
        let members: BTreeMap<Key, &RawValue> = serde_json::from_str(text)?;
        out.push('{');
        for (place, (Key(key), value)) in members.into_iter().enumerate() {
            out.extend([if place == 0 { "" } else { "," }, &*key, ":"]);
            write_canonical(value.get(), out)?;
        }
        out.push('}');
    } else if text.starts_with('[') && text.contains(['{', '\\']) {
        out.push('[');
        for (place, item) in serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().enumerate() {
            out.push_str(if place == 0 { "" } else { "," });
            write_canonical(item.get(), out)?;
        }
        out.push(']');
    } else {
        out.push_str(&respell(text));
    }
    Ok(())
}

/// A string with only the escapes that it needs. One with a lone surrogate stays as it is.
fn respell(text: &str) -> Cow<'_, str> {
    let decoded = text.contains('\\').then(|| serde_json::from_str::<String>(text).ok()).flatten();
    decoded.map_or(text.into(), |decoded| Value::from(decoded).to_string().into())
}

/// A key as JSON text, since a `String` cannot hold every one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Key<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(respell(raw.get())))
    }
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
        let mut places = std::collections::HashMap::new();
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
            return Ok(Self(<&str>::deserialize(deserializer)?.into()));
        }
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        limits::check_size("a value", raw.get().len())
            .and_then(|()| Self::from_valid(raw.get()))
            .map_err(de::Error::custom)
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
    fn only_key_order_and_escapes_make_no_difference() {
        let same = |a, b| Json::parse(a).unwrap().is_equivalent(&Json::parse(b).unwrap());
        assert!(same(r#"{"b":[{"y":1,"x":"\u00e9\/"}],"\u0061":{}}"#, r#"{"a":{},"b":[{"x":"é/","y":1}]}"#));
        assert!(same(r#"{"\ud83d":1e999,"a":0,"a":[]}"#, r#"{"a":[],"\ud83d":1e999}"#));
        for (a, b) in [
            (r#"{"n":123456789012345678901234567890}"#, r#"{"n":123456789012345678901234567891}"#),
            ("[0.10000000000000000001]", "[0.1]"),
            (r#"["\ud83d"]"#, r#"["\ud83e"]"#),
            (r#"{"\ud83d":1}"#, r#"{"\ufffd":1}"#),
            ("[{},1]", "[1,{}]"),
        ] {
            assert!(!same(a, b), "{a} {b}");
        }
    }

    #[test]
    fn a_value_that_its_type_cannot_hold_is_named_by_its_key() {
        let fault =
            |text| Json::parse(text).unwrap().decode::<BTreeMap<String, Vec<u8>>>().unwrap_err().to_string();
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
