//! Settings files that tools cannot do without, and that sometimes hold a login. These are judged by their text.

use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{FileType, Stat};

use crate::locate::Located;

const LARGEST: u64 = 1 << 20;

/// How the names of settings end whose value is a login.
const KEYS: [&str; 6] = ["_auth", "authident", "extraheader", "password", "smtppass", "token"];

pub(crate) fn is_git_config(path: &Path) -> bool {
    (path.ends_with("config") || path.ends_with("config.worktree"))
        && path.iter().any(|name| name.as_encoded_bytes().ends_with(b".git"))
}

/// What comes between a key and its value, if `path` is such a file.
fn separator(path: &Path) -> Option<char> {
    match path.file_name()?.to_str()? {
        ".yarnrc.yml" => Some(':'),
        ".npmrc" => Some('='),
        _ => is_git_config(path).then_some('='),
    }
}

/// Whether the file that was found at `path` holds a login, or cannot be shown to hold none.
pub(crate) fn are_in(path: &Path, stat: &Stat) -> bool {
    let is_clean = || {
        let found = Located::entry(path).ok()?;
        found.stat.filter(|now| now.st_ino == stat.st_ino)?;
        Some(left_out(&found).ok()?.is_none())
    };
    separator(path).is_some()
        && FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile
        && is_clean() != Some(true)
}

/// The text of such a file without its logins, if it has any.
pub(crate) fn left_out(found: &Located) -> io::Result<Option<String>> {
    let Some(separator) = separator(found.path()) else { return Ok(None) };
    let mut bytes = Vec::new();
    if found.open()?.take(LARGEST).read_to_end(&mut bytes)? as u64 == LARGEST {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let (text, mut kept, mut setting) = (String::from_utf8_lossy(&bytes), String::new(), String::new());
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        setting += line;
        if !line.trim_end().ends_with('\\') || lines.peek().is_none() {
            if !is_login(&setting, separator) {
                kept += &without_user(&setting);
            }
            setting.clear();
        }
    }
    Ok((kept != text).then_some(kept))
}

fn is_login(setting: &str, separator: char) -> bool {
    let setting = setting.trim().to_lowercase();
    let Some((key, value)) = setting.split_once(separator).filter(|_| !setting.starts_with('[')) else {
        return false;
    };
    let is_variable = value.trim_start_matches([' ', '"', '\'']).starts_with("${");
    // A credential helper may be a line of shell that prints one.
    !is_variable && KEYS.iter().any(|end| key.trim_end().ends_with(end)) || value.contains("password=")
}

/// Drops `user:password@` from web addresses. A token may stand in for the user, too.
fn without_user(text: &str) -> String {
    let mut parts = text.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_web = kept.ends_with("http") || kept.ends_with("https");
        let authority = part.split(['/', '"', ' ', '\n']).next().unwrap_or_default();
        let login = authority.rfind('@').filter(|_| is_web && !authority.contains("${"));
        kept += "://";
        kept += &part[login.map_or(0, |at| at + 1)..];
    }
    kept
}
