//! One spelling for equal values. Stored hashes are made of it, so it can never change.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Json, structure};

/// The text with every object's keys sorted, and its strings and numbers spelled alike.
pub fn canonical(json: &Json) -> String {
    let mut text = String::with_capacity(json.0.len());
    match write_canonical(&json.0, &mut text) {
        Ok(()) => respell_numbers(text),
        Err(_) => json.0.to_string(),
    }
}

/// Whether the two differ at most in the order of their keys and in how their strings and numbers
/// are spelled. Nothing is rounded, and the integer `1` is not `1.0`.
pub fn is_equivalent(json: &Json, other: &Json) -> bool {
    json == other || canonical(json) == canonical(other)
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

/// JSON libraries, and releases of one library, print the same float as `1e21` or as `1e+21`.
fn respell_numbers(text: String) -> String {
    let (mut respelled, mut copied) = (String::new(), 0);
    for (at, byte) in structure(&text) {
        if matches!(byte, b'-' | b'0'..=b'9') && (at == 0 || b"[,:".contains(&text.as_bytes()[at - 1])) {
            let end = text[at..].find([',', ']', '}']).map_or(text.len(), |length| at + length);
            if let Some(number) = as_power_of_ten(&text[at..end]) {
                respelled.extend([&text[copied..at], &number]);
                copied = end;
            }
        }
    }
    if copied == 0 { text } else { respelled + &text[copied..] }
}

/// A number that has a fraction or an exponent, in the fewest digits: `-1.50` is `-15e-1`.
fn as_power_of_ten(number: &str) -> Option<String> {
    number.find(['.', 'e', 'E'])?;
    let (sign, number) = number.split_at(usize::from(number.starts_with('-')));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_end_matches('0');
    let exponent =
        exponent.parse::<i64>().ok()?.checked_add(whole.len() as i64 - significant.len() as i64)?;
    Some(match significant.trim_start_matches('0') {
        "" => format!("{sign}0e0"),
        digits => format!("{sign}{digits}e{exponent}"),
    })
}

/// A key as JSON text, since a `String` cannot hold every one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Key<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(respell(raw.get())))
    }
}

#[test]
fn only_key_order_and_spelling_make_no_difference() {
    let same = |a, b| is_equivalent(&Json::parse(a).unwrap(), &Json::parse(b).unwrap());
    assert!(same(r#"{"b":[{"y":1,"x":"\u00e9\/"}],"\u0061":{}}"#, r#"{"a":{},"b":[{"x":"é/","y":1}]}"#));
    assert!(same(r#"{"\ud83d":1e999,"a":0,"a":[]}"#, r#"{"a":[],"\ud83d":1e999}"#));
    assert!(same("[1e21,0.00001,-1.50,0.0,100.0]", "[1E+21,1e-5,-15e-1,0e7,1e2]"));
    for (a, b) in [
        ("1", "1.0"),
        ("1.0", "10.0"),
        ("0.1", "-0.1"),
        (r#""a:1.0,""#, r#""a:1.00,""#),
        (r#"{"n":123456789012345678901234567890}"#, r#"{"n":123456789012345678901234567891}"#),
        ("[0.10000000000000000001]", "[0.1]"),
        (r#"["\ud83d"]"#, r#"["\ud83e"]"#),
        (r#"{"\ud83d":1}"#, r#"{"\ufffd":1}"#),
        ("[{},1]", "[1,{}]"),
    ] {
        assert!(!same(a, b), "{a} {b}");
    }
}
