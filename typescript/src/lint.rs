//! What a workflow file's text shows of how its run would go wrong. Only what is written out is seen.

use std::sync::LazyLock;

use regex::Regex;

/// Something that a file names, which a run needs or cannot have.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mention {
    /// A stage's model, or one of its fallbacks.
    Model(String),
    /// An agent tool that a stage asks for, and that the file does not define.
    Tool(String),
    /// A member of Atomic's or Bun's API that callboard lacks.
    Unsupported(String),
}

/// What `code` names, each with its line.
pub fn mentions(code: &str) -> Vec<(usize, Mention)> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r#"\b(?:model:\s*("[^"\n]*"|'[^'\n]*')|fallbackModels:\s*\[([^\]{(]*)\]|tools:\s*\[([^\]{(]*)\])"#,
            r#"["']([^"'\n]+)["']"#,
            r"\bBun\.[\w$]+|\.(?:cycleModel|navigateTree)\b|\brunWorkflow\(",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [options, quoted, members] = &*PATTERNS;
    let defines =
        |tool: &str| ['"', '\''].iter().any(|quote| code.contains(&format!("name: {quote}{tool}{quote}")));
    let mut found = Vec::new();
    for option in options.captures_iter(code) {
        let Some(value) = option.iter().skip(1).flatten().next() else { continue };
        for name in quoted.captures_iter(value.as_str()).filter_map(|name| name.get(1)) {
            let (at, name) = (value.start() + name.start(), name.as_str().to_owned());
            match option.get(3) {
                None => found.push((at, Mention::Model(name))),
                Some(_) if defines(&name) => {}
                Some(_) => found.push((at, Mention::Tool(name))),
            }
        }
    }
    let provided = ["Bun.spawnSync", "Bun.file", "Bun.write", "Bun.env"];
    for member in members.find_iter(code).filter(|member| !provided.contains(&member.as_str())) {
        found.push((member.start(), Mention::Unsupported(member.as_str().trim_matches(['.', '(']).into())));
    }
    found.sort_by_key(|(at, _)| *at);
    let outside_comments = |(at, mention): (usize, Mention)| {
        let line = code[..at].rsplit('\n').next().unwrap_or_default().trim_start();
        (!line.starts_with(['/', '*'])).then(|| (code[..at].matches('\n').count() + 1, mention))
    };
    found.into_iter().filter_map(outside_comments).collect()
}
