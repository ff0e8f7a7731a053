//! Making up a text for a pattern that looks ahead or behind, by trying texts that its parts match.

use callboard_engine::schema::Schema;
use serde_json::json;

use super::make_up;

const OPENINGS: [&str; 4] = ["(?=", "(?<=", "(?!", "(?<!"];
/// How much longer than the least a text is tried, and how many ways at each length.
const EXTRA_LENGTHS: [usize; 10] = [0, 1, 2, 3, 4, 6, 8, 12, 20, 40];
const VARIANTS: [usize; 5] = [0, 1, 26, 52, 1_234_567];

/// As [`super::meet`], if `pattern` has a lookaround and one of about a thousand tries matches.
pub(super) fn search(pattern: &str, wanted: &str, least: usize, nth: usize) -> Option<String> {
    let Parts { without, inlined, demands } = take_apart(pattern)?;
    // This is what will check the answer.
    let schema = Schema::new(json!({"pattern": pattern, "minLength": least})).ok()?;
    let fits = |text: &String| schema.problems(&json!(text)).is_empty();
    // A demand such as `.{8,}$` is one of length, which the others can count towards.
    let marks = demands.iter().filter(|demand| !demand.ends_with('$'));
    let made_up = |demand: &&str| make_up(&regex_syntax::parse(demand).ok()?, 0, nth);
    let additions: [String; 3] =
        [String::new(), marks.filter_map(made_up).collect(), demands.iter().filter_map(made_up).collect()];
    let plain = [regex_syntax::parse(&without).ok()?, regex_syntax::parse(&inlined).ok()?];
    let bases = EXTRA_LENGTHS.iter().flat_map(|extra| VARIANTS.map(|variant| (least + extra, nth + variant)));
    let bases =
        bases.flat_map(|(length, nth)| plain.iter().filter_map(move |plain| make_up(plain, length, nth)));
    let tries = bases.flat_map(|base| additions.iter().flat_map(move |addition| combine(&base, addition)));
    [wanted.to_owned()].into_iter().chain(tries).find(fits)
}

/// `base` with `addition` over its start or its end, or before or after it.
fn combine(base: &str, addition: &str) -> [String; 4] {
    let (length, kept) =
        (addition.chars().count(), base.chars().count().saturating_sub(addition.chars().count()));
    [
        addition.chars().chain(base.chars().skip(length)).collect(),
        base.chars().take(kept).chain(addition.chars()).collect(),
        format!("{addition}{base}"),
        format!("{base}{addition}"),
    ]
}

#[derive(Default)]
struct Parts<'a> {
    /// The pattern without its lookarounds.
    without: String,
    /// The same, with the positive ones as ordinary groups.
    inlined: String,
    /// What those look for.
    demands: Vec<&'a str>,
}

impl Parts<'_> {
    fn keep(&mut self, text: &str) {
        self.without += text;
        self.inlined += text;
    }
}

/// Gives nothing for a pattern with no lookaround.
fn take_apart(pattern: &str) -> Option<Parts<'_>> {
    let (mut parts, mut copied) = (Parts::default(), 0);
    // Where the lookaround that is being passed starts, and how many groups are open in it.
    let (mut inside, mut is_in_class, mut characters) =
        (None::<(usize, usize)>, false, pattern.char_indices());
    while let Some((at, character)) = characters.next() {
        match (character, &mut inside) {
            ('\\', _) => _ = characters.next(),
            ('[' | ']', _) => is_in_class = character == '[',
            _ if is_in_class => {}
            ('(', Some((_, open))) => *open += 1,
            ('(', None) if OPENINGS.iter().any(|opening| pattern[at..].starts_with(opening)) => {
                inside = Some((at, 0))
            }
            (')', Some((start, 0))) => {
                let whole = &pattern[*start..at];
                parts.keep(&pattern[copied..*start]);
                if let Some(demand) = OPENINGS[..2].iter().find_map(|opening| whole.strip_prefix(opening)) {
                    parts.inlined.extend(["(?:", demand, ")"]);
                    parts.demands.push(demand);
                }
                (copied, inside) = (at + 1, None);
            }
            (')', Some((_, open))) => *open -= 1,
            _ => {}
        }
    }
    parts.keep(&pattern[copied..]);
    (copied > 0).then_some(parts)
}
