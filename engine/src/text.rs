//! Cutting, masking and matching text for people to read.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::Error;

const ERROR_BYTES: usize = 16_384;
const CUT_MARK: &str = "[earlier text cut]\n";

/// The first `limit` characters of `text`, ending in `…` if there were more.
pub fn summarize(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// The same for text that is yet to be masked. A word that the limit splits is left out whole, since masking would
/// not know the start of a credential.
pub fn summarize_unmasked(text: &str, limit: usize) -> String {
    let summary = summarize(text, limit);
    match summary.strip_suffix('…').filter(|_| summary != text) {
        Some(start) => {
            format!("{}…", start.trim_end_matches(|c: char| c.is_ascii_graphic() && !"\",".contains(c)))
        }
        None => summary,
    }
}

/// `text` with every control character but line ends and tabs spelled out, as in `\x1b`.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let spell = |c: char| format!("\\x{:02x}", c as u32);
    if text.contains("\r\n") {
        return escape_controls(&text.replace("\r\n", "\n"), spell).into_owned().into();
    }
    escape_controls(text, spell)
}

/// `text` with what `spell` makes of each control character but line ends and tabs.
pub fn escape_controls(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    let (mut escaped, mut from) = (String::new(), 0);
    for (at, c) in text.char_indices().filter(|(_, c)| c.is_control() && !matches!(c, '\n' | '\t')) {
        escaped.extend([&text[from..at], &spell(c)]);
        from = at + c.len_utf8();
    }
    if from == 0 { text.into() } else { (escaped + &text[from..]).into() }
}

/// `json` with U+FFFD for each escaped half of a surrogate pair that lacks its other half, as Rust's text cannot hold one.
pub fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut clean, mut rest) = (String::new(), json);
    while let Some(at) = rest.find('\\') {
        clean += &rest[..at];
        rest = &rest[at..];
        let length = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => 6,
            _ => rest.ceil_char_boundary(2),
        };
        clean += if length == 6 { "\\ufffd" } else { &rest[..length] };
        rest = &rest[length..];
    }
    clean + rest
}

/// The choice that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = summarize(&typed.to_lowercase(), 200);
    let scored =
        choices.into_iter().map(|choice| (strsim::jaro_winkler(&typed, &choice.to_lowercase()), choice));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// Makes an error fit to keep: `mask` hides the secrets that are known, whatever looks like one is
/// hidden too, and each text keeps its last 16 KiB.
pub fn redact(error: &mut Error, mask: &dyn Fn(&str) -> String) {
    let details = &mut **error;
    let optional = [&mut details.name, &mut details.stdout, &mut details.stderr].into_iter().flatten();
    for text in optional.chain([&mut details.message]) {
        *text = keep_end(hide_secrets(&mask(text)));
    }
    details.errors.iter_mut().for_each(|cause| redact(cause, mask));
}

fn hide_secrets(text: &str) -> String {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let key = r"(?-u:\b)sk-[A-Za-z0-9_-]{8,}";
        let labelled = r#"((?i-u:bearer[ \t]+|(?:api[_-]?key|token|credential|secret)["']?[ \t]*[:=][ \t]*["']?(?:bearer[ \t]+)?))[^\s"',;]+"#;
        Regex::new(&format!("{key}|{labelled}")).expect("a valid pattern")
    });
    SECRET.replace_all(text, "${1}[redacted]").into_owned()
}

fn keep_end(text: String) -> String {
    if text.len() <= ERROR_BYTES {
        return text;
    }
    let from = text.ceil_char_boundary(text.len() - (ERROR_BYTES - CUT_MARK.len()));
    format!("{CUT_MARK}{}", &text[from..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden() {
        let text = r#"sk-abcdef123456 Authorization: Bearer a.b.c API_KEY=k1 {"token": "t1"} a task-list"#;
        let hidden = r#"[redacted] Authorization: Bearer [redacted] API_KEY=[redacted] {"token": "[redacted]"} a task-list"#;
        assert_eq!(hide_secrets(text), hidden);
    }

    #[test]
    fn a_long_error_keeps_its_end_in_whole_characters() {
        let kept = keep_end("😀".repeat(5000) + "end");
        assert!(kept.starts_with(CUT_MARK) && kept.ends_with("😀end"));
        assert!((ERROR_BYTES - 3..=ERROR_BYTES).contains(&kept.len()));
    }
}
