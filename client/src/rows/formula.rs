//! Keeping a spreadsheet from running text as a formula, in a way that reading the table undoes.

/// Puts an apostrophe before text that a spreadsheet would take for a formula. Such text gets one even if it
/// has its own already, so that taking one away always gives the text back.
pub fn escape_formula(text: String) -> String {
    if is_formula(&text) { format!("'{text}") } else { text }
}

/// The text that [`escape_formula`] was given, if it changed it to `cell`.
pub(super) fn unescape_formula(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|text| is_formula(text))
}

fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\''));
    text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
