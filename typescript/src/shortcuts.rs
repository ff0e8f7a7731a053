//! Prompts that name a file: `/skill:NAME text` for a skill, and `/NAME arguments` for a prompt template.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use callboard_engine::Result;
use callboard_workspace::project::project_root;
use callboard_workspace::text_file;
use callboard_workspace::trust::{covers_code, refusal};
use regex::{Captures, Regex};

use crate::atomic::{ConfigScope, resolve};

/// How deep below `skills/` a skill's folder may lie.
const DEEPEST_SKILL: usize = 4;

static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"(?s)\A/(?<skill>skill:)?(?<name>\w[\w.-]*)(?:\s+(?<rest>.*))?\z",
        r#""([^"]*)"|'([^']*)'|(\S+)"#,
        r"\$(?:@|ARGUMENTS|(?<nth>[1-9]\d*)|\{(?<or_nth>[1-9]\d*):-(?<default>[^}]*)\}|\{@:(?<from>\d+)(?::(?<count>\d+))?\})",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

/// What `prompt` stands for in the project in `cwd`. One that names no file stays as it is.
pub(crate) fn expand(prompt: String, cwd: &Path) -> Result<String> {
    // Return early, so that most runs never compile the patterns.
    let Some(shortcut) = prompt.starts_with('/').then(|| PATTERNS[0].captures(&prompt)).flatten() else {
        return Ok(prompt);
    };
    let (name, rest) = (&shortcut["name"], shortcut.name("rest").map_or("", |rest| rest.as_str()));
    let root = project_root(cwd);
    let [project, user] = ConfigScope::both(root).map(|scope| scope.dirs);
    let shared = |path| [resolve(root, Path::new(path))];
    let project: Vec<_> = shared(".callboard").into_iter().chain(project).chain(shared(".agents")).collect();
    let user: Vec<_> = user.into_iter().chain(shared("~/.agents")).collect();
    // An untrusted project must not override the user's own skills, or read the user's files through a link.
    let is_trusted = covers_code(cwd);
    let mut folders = if is_trusted { [&project, &user] } else { [&user, &project] }.into_iter().flatten();
    let read = |file: &Path| {
        let is_linked = || file.ancestors().take_while(|step| *step != root).any(Path::is_symlink);
        if !is_trusted && !user.iter().any(|folder| file.starts_with(folder)) && is_linked() {
            return Err(refusal(cwd, &format!("{}, which is behind a link", file.display())));
        }
        text_file::read(file)
    };
    if shortcut.name("skill").is_some() {
        let Some(file) = folders.find_map(|folder| find_skill(&folder.join("skills"), name)) else {
            return Ok(prompt);
        };
        let (text, folder) = (read(&file)?, file.parent().unwrap_or(cwd).display());
        let skill =
            format!("<skill name=\"{name}\">\nIts paths start at {folder}.\n\n{}\n</skill>", split(&text).1);
        return Ok(followed_by(&skill, rest));
    }
    match folders.map(|folder| folder.join(format!("prompts/{name}.md"))).find(|file| file.is_file()) {
        Some(file) => Ok(fill(split(&read(&file)?).1, rest)),
        None => Ok(prompt),
    }
}

/// The skill that has this name as its folder's, as its file's, or in its front matter.
fn find_skill(skills: &Path, name: &str) -> Option<PathBuf> {
    let direct = [skills.join(name).join("SKILL.md"), skills.join(format!("{name}.md"))];
    let declares = |text: String| {
        let mut names = split(&text).0.lines().filter_map(|line| line.strip_prefix("name:"));
        names.any(|own| own.trim().trim_matches(['"', '\'']) == name)
    };
    direct.into_iter().find(|file| file.is_file()).or_else(|| {
        let mut walk = ignore::WalkBuilder::new(skills);
        walk.standard_filters(false).follow_links(true).max_depth(Some(DEEPEST_SKILL + 1));
        let files = walk.sort_by_file_name(Ord::cmp).build().flatten().map(ignore::DirEntry::into_path);
        files.filter(|file| file.ends_with("SKILL.md")).find(|file| {
            file.parent().is_some_and(|folder| folder.ends_with(name))
                || text_file::read(file).is_ok_and(declares)
        })
    })
}

/// A Markdown file's front matter and its body.
fn split(text: &str) -> (&str, &str) {
    let parts = text.strip_prefix("---").filter(|rest| rest.starts_with(['\n', '\r']));
    let (front, body) = parts.and_then(|rest| rest.split_once("\n---")).unwrap_or(("", text));
    (front, body.trim())
}

/// `template` with `arguments` in its placeholders, or after it if it has none.
fn fill(template: &str, arguments: &str) -> String {
    let [_, word, placeholder] = &*PATTERNS;
    if !placeholder.is_match(template) {
        return followed_by(template, arguments);
    }
    let words = word.captures_iter(arguments).map(|word| word.extract::<1>().1[0]);
    let words: Vec<_> = words.collect();
    let filled = placeholder.replace_all(template, |found: &Captures| {
        let number = |group| found.name(group).map(|digits| digits.as_str().parse().unwrap_or(usize::MAX));
        if let Some(nth) = number("nth").or(number("or_nth")) {
            let default = found.name("default").map_or("", |default| default.as_str());
            return words.get(nth - 1).copied().filter(|word| !word.is_empty()).unwrap_or(default).to_owned();
        }
        let Some(from) = number("from") else { return arguments.to_owned() };
        let slice = words.iter().skip(from.saturating_sub(1)).take(number("count").unwrap_or(usize::MAX));
        slice.copied().collect::<Vec<_>>().join(" ")
    });
    filled.into_owned()
}

fn followed_by(text: &str, rest: &str) -> String {
    if rest.is_empty() { text.to_owned() } else { format!("{text}\n\n{rest}") }
}
