//! Which numbers a workflow file can be handed.
//!
//! This is not in the TypeScript crate, since a person's answer is checked by processes that load no workflow.

use callboard_engine::event::LaunchRecord;
use callboard_engine::{Code, Error, Json, Raise, Result, text};

/// Refuses an answer to a question of this run, if its workflow is a file that could not hold it.
pub fn check_answer(launch: &LaunchRecord, answer: &Json) -> Result<()> {
    if launch.file.is_some() { check_numbers(answer.as_str()) } else { Ok(()) }
}

/// Refuses JSON that holds a number which JavaScript would round to another integer, or to infinity.
pub fn check_numbers(json: &str) -> Result<()> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    while let Some(&byte) = bytes.get(at) {
        let from = at;
        at += 1;
        if byte == b'"' {
            while bytes.get(at).is_some_and(|&byte| byte != b'"') {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            at += 1;
        } else if byte.is_ascii_digit() {
            while matches!(bytes.get(at), Some(b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-')) {
                at += 1;
            }
            check_number(&json[from..at])?;
        }
    }
    Ok(())
}

fn check_number(text: &str) -> Result<()> {
    let is_long_integer = text.len() > 15 && text.bytes().all(|byte| byte.is_ascii_digit());
    // Rust, like JavaScript, prints the fewest digits that identify a float.
    let survives = |number: f64| number.is_finite() && (!is_long_integer || number.to_string() == text);
    if text.parse().is_ok_and(survives) {
        return Ok(());
    }
    let number = text::summarize(text, 40);
    let mut error =
        Error::new(Code::NumberTooLarge, format!("JavaScript cannot hold the number {number} exactly"));
    error.name = Some("RangeError".into());
    Err(error.with_help("pass it as a string"))
}

#[test]
fn only_numbers_that_javascript_would_change_are_refused() {
    for kept in
        ["9007199254740992", "-1152921504606847000", "0.1234567890123456789", r#"["\"616581622363398142"]"#]
    {
        assert_eq!(check_numbers(kept), Ok(()));
    }
    for changed in ["9007199254740993", r#"{"\\":[1,-616581622363398142]}"#, "1e999"] {
        assert_eq!(check_numbers(changed).unwrap_err().code, "NUMBER_TOO_LARGE");
    }
}
