//! Making up a text that matches a regular expression.
//!
//! `rand_regex` will not do: it refuses anchors and lookarounds, cannot aim at a length, and takes `\d` and `\w`
//! from all of Unicode, which JavaScript's do not match.

mod lookaround;

use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

/// What is taken from a class that has a choice. These mean the same to Rust and to JavaScript.
const PLAIN: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ1234567890";
/// A pattern whose shortest match has more bytes is not attempted.
const LONGEST: usize = 1 << 20;

/// `wanted` if it matches `pattern`, or else the shortest text found of at least `least` characters.
/// `nth` varies it. Gives nothing for a pattern that refers back.
pub(super) fn meet(pattern: &str, wanted: &str, least: usize, nth: usize) -> Option<String> {
    let Ok(parsed) = regex_syntax::parse(pattern) else {
        return lookaround::search(pattern, wanted, least, nth);
    };
    let regex = Regex::new(pattern).ok()?;
    if regex.is_match(wanted) {
        return Some(wanted.to_owned());
    }
    let text = make_up(&parsed, least, nth)?;
    let padding = "-".repeat(least.saturating_sub(text.chars().count()));
    [format!("{text}{padding}"), format!("{padding}{text}")].into_iter().find(|text| regex.is_match(text))
}

/// A text for `pattern`, whose repeats bring it as near to `least` characters as they can.
fn make_up(pattern: &Hir, least: usize, nth: usize) -> Option<String> {
    pattern.properties().minimum_len().filter(|bytes| *bytes <= LONGEST)?;
    let write = |spare| {
        let mut writer = Writer { text: String::new(), spare, nth };
        writer.write(pattern);
        writer.text
    };
    let shortest = write(0);
    Some(write(least.saturating_sub(shortest.chars().count()).max(shortest.is_empty().into())))
}

struct Writer {
    text: String,
    /// How much the optional repeats should still add.
    spare: usize,
    /// Each choice takes one digit of it.
    nth: usize,
}

impl Writer {
    fn write(&mut self, hir: &Hir) {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
            HirKind::Literal(literal) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(Class::Unicode(class)) => {
                let has = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                let mut choices: Vec<_> = PLAIN.chars().filter(has).collect();
                if choices.is_empty() {
                    choices.extend((' '..='~').find(has).or(class.iter().next().map(|range| range.start())));
                }
                let chosen = self.choose(&choices);
                self.text.extend(chosen);
            }
            HirKind::Repetition(repeat) => {
                (0..repeat.min).for_each(|_| self.write(&repeat.sub));
                for _ in repeat.min..repeat.max.unwrap_or(u32::MAX) {
                    let (spare, before) = (std::mem::take(&mut self.spare), self.text.len());
                    if spare == 0 {
                        break;
                    }
                    self.write(&repeat.sub);
                    self.spare = spare.saturating_sub(self.text[before..].chars().count().max(1));
                }
            }
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(branches) => {
                self.choose(branches).into_iter().for_each(|branch| self.write(branch));
            }
        }
    }

    fn choose<'a, T>(&mut self, choices: &'a [T]) -> Option<&'a T> {
        let place = self.nth.checked_rem(choices.len())?;
        self.nth /= choices.len();
        choices.get(place)
    }
}
