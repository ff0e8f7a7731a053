//! Times, counts, money and ids, short enough to take in at a glance. The page writes them alike.

use callboard_client::Usage;
use callboard_sdk::runtime::now;

pub(crate) fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        seconds @ ..10 => format!("{seconds}.{}s", ms % 1000 / 100),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub(crate) fn since(at: u64) -> u64 {
    now().saturating_sub(at)
}

pub(crate) fn ago(at: u64) -> String {
    match since(at) / 1000 {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

pub(crate) fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Input and output tokens together, or nothing if there are none.
pub(crate) fn tokens(usage: &Usage) -> String {
    match usage.input_tokens.saturating_add(usage.output_tokens) {
        0 => String::new(),
        tokens => count(tokens),
    }
}

/// The same, with the word.
pub(crate) fn tokens_named(usage: &Usage) -> String {
    let tokens = tokens(usage);
    if tokens.is_empty() { tokens } else { tokens + " tokens" }
}

/// The cost, or nothing if it is not known.
pub(crate) fn cost(usage: &Usage) -> String {
    match usage.cost_usd {
        None => String::new(),
        Some(0.0) => "$0".into(),
        Some(..0.0001) => "<$0.0001".into(),
        Some(usd @ ..0.1) => format!("${usd:.4}"),
        Some(usd) => format!("${usd:.2}"),
    }
}

/// Tokens and cost in words, unless nothing is spent.
pub(crate) fn spending(usage: &Usage) -> Option<String> {
    let tokens = Some(tokens_named(usage)).filter(|tokens| !tokens.is_empty())?;
    Some(if usage.cost_usd.is_some() { format!("{tokens} and {}", cost(usage)) } else { tokens })
}

pub(crate) fn total(usages: impl IntoIterator<Item = Usage>) -> Usage {
    usages.into_iter().fold(Usage::default(), |mut sum, more| {
        sum.input_tokens = sum.input_tokens.saturating_add(more.input_tokens);
        sum.cached_input_tokens = sum.cached_input_tokens.saturating_add(more.cached_input_tokens);
        sum.output_tokens = sum.output_tokens.saturating_add(more.output_tokens);
        sum.cost_usd = sum.cost_usd.into_iter().chain(more.cost_usd).reduce(|a, b| a + b);
        sum
    })
}

/// The start of a generated id, which is enough to name it. An id that a person chose stays whole.
pub(crate) fn short_id(id: &str) -> &str {
    let generated = id.len() == 36 && id.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    id.get(..8).filter(|_| generated).unwrap_or(id)
}

#[test]
fn the_page_writes_figures_as_the_commands_do() {
    let (mut calls, mut ours) = (Vec::new(), Vec::new());
    let mut compare = |call: String, written: String| {
        calls.push(call);
        ours.push(written);
    };
    for n in [0, 999, 1000, 9_999, 59_999, 65_000, 999_949, 999_951, 3_600_000, 200_000_000] {
        let mut usage = Usage::default();
        (usage.output_tokens, usage.cost_usd) = (n, Some(n as f64 / 7e4));
        compare(format!("duration({n})"), duration(n));
        compare(format!("tokens({{inputTokens: 0, outputTokens: {n}}})"), tokens(&usage));
        compare(format!("money({n} / 7e4)"), cost(&usage));
        usage.cost_usd = Some(n as f64 / 7e7);
        compare(format!("money({n} / 7e7)"), cost(&usage));
    }
    for age in [90_000, 5_400_000, 200_000_000] {
        compare(format!("ago(Date.now() - {age})"), ago(now() - age));
    }
    for id in ["3f2a9c1e-0000-4000-8000-000000000000", "3f2a9c1e-0000-4000-8000-000000000000-7", "nightly"] {
        compare(format!("shortId({id:?})"), short_id(id).into());
    }
    let script = format!(
        "{}console.log(JSON.stringify([{}]))",
        include_str!("../web/assets/format.js"),
        calls.join(",")
    );
    let node =
        std::process::Command::new("node").args(["--input-type=module", "-e", &script]).output().unwrap();
    assert!(node.status.success(), "{node:?}");
    assert_eq!(serde_json::from_slice::<Vec<String>>(&node.stdout).unwrap(), ours);
}
