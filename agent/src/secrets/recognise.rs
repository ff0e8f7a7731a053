//! Telling a credential from ordinary data, by its name and its looks.
//!
//! Masking a value alters every text that has it. So one that could well appear for another reason, such
//! as `postgres` or a path, is never masked, whatever it is called.

use std::path::Path;

const SHORTEST: usize = 8;
/// From this length on, not even words appear together by chance.
const LONG: usize = 16;

/// These count as a name's last word.
const LAST_WORDS: &[&str] =
    &["AUTH", "AUTHORIZATION", "COOKIE", "CREDS", "DSN", "KEYS", "PASS", "PAT", "PW", "PWD", "WEBHOOK"];
/// These count at the end of any word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] = &[
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "SECRET",
    "SECRETS",
    "TOKEN",
];
/// A key of one of these kinds opens nothing.
const OPEN_KINDS: &[&str] = &[
    "CACHE",
    "GPG",
    "IDEMPOTENCY",
    "ISSUE",
    "OBJECT",
    "PARTITION",
    "PROJECT",
    "PUBLIC",
    "PUBLISHABLE",
    "SORT",
    "TICKET",
];
/// A name that ends so says where a secret is, or whose it is.
const ABOUT_A_SECRET: &[&str] = &[
    "ARN", "DIR", "DOMAIN", "EMAIL", "ENDPOINT", "ENV", "FILE", "HEADER", "HOST", "METHOD", "MODE", "NAME",
    "PATH", "PROVIDER", "SOCK", "TYPE", "URI", "URL", "USER", "USERNAME",
];
/// A name that ends so has a random value which is no secret.
const IDENTIFIERS: &[&str] = &["BUCKET", "COMMIT", "HASH", "ID", "MODEL", "SHA", "VERSION"];

/// Whether a variable, a header or a parameter of this name is meant for a credential.
pub(super) fn names_a_secret(name: &str) -> bool {
    let words = words(name);
    let is_secret =
        |word: &String| word == "KEY" || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    let is_open_key = |pair: &[String]| OPEN_KINDS.contains(&&*pair[0]) && pair[1] == "KEY";
    // A webhook's address is all that it takes to post to it.
    let is_webhook = words.ends_with(&["WEBHOOK".into(), "URL".into()]);
    // The shell's own are folders.
    let is_folder = name == "PWD";
    is_webhook
        || ends_in(&words, LAST_WORDS) && !is_folder
        || words.iter().any(is_secret)
            && !words.windows(2).any(is_open_key)
            && !ends_in(&words, ABOUT_A_SECRET)
}

/// Whether a variable of `.env`, where secrets go under any name, holds a generated key.
pub(super) fn holds_a_generated_key(name: &str, value: &str) -> bool {
    let is_random = |piece: &str| {
        piece.len() >= LONG && piece.contains(char::is_numeric) && piece.contains(char::is_alphabetic)
    };
    let words = words(name);
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
        && !value.contains("://")
        && !value.contains(char::is_whitespace)
        && !words.iter().any(|word| OPEN_KINDS.contains(&&**word))
        && !ends_in(&words, ABOUT_A_SECRET)
        && !ends_in(&words, IDENTIFIERS)
}

/// Whether `value` is short, a word or two, a number, a path or a plain address.
pub(super) fn is_ordinary(value: &str) -> bool {
    let pieces = || value.split(['-', '_', '.', ' ', '/', '~', ':', ',']);
    let is_words = pieces().count() <= 2 && pieces().all(is_word);
    let is_number = |piece: &str| piece.chars().all(char::is_numeric);
    let is_path = || {
        // A key in base64 may start with a slash too.
        let is_name = |piece: &str| is_word(piece.trim_end_matches(char::is_numeric));
        ["/", "./", "../", "~/", "http://", "https://"].iter().any(|start| value.starts_with(start))
            && (pieces().all(is_name) || Path::new(value).exists())
    };
    value.len() < SHORTEST || value.len() < LONG && (is_words || pieces().all(is_number)) || is_path()
}

/// Letters in one case, but for the first.
fn is_word(piece: &str) -> bool {
    let rest = || piece.chars().skip(1);
    piece.chars().all(char::is_alphabetic)
        && !(rest().any(char::is_uppercase) && rest().any(char::is_lowercase))
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_uppercase).collect()
}

fn ends_in(words: &[String], endings: &[&str]) -> bool {
    words.last().is_some_and(|last| endings.contains(&&**last))
}

#[test]
fn names_and_values_are_told_apart() {
    let secret = "AWS_SECRET_ACCESS_KEY GITHUB_TOKEN PGPASSWORD x-api-key npm_config__authToken DB_PASS SLACK_WEBHOOK_URL";
    let plain = "GIT_AUTHOR_NAME MAX_TOKENS SSH_AUTH_SOCK KEYBOARD TOKEN_FILE CACHE_KEY STRIPE_PUBLIC_KEY AUTH_URL ISSUE_KEY S3_OBJECT_KEY";
    secret.split(' ').for_each(|name| assert!(names_a_secret(name), "{name}"));
    plain.split(' ').for_each(|name| assert!(!names_a_secret(name), "{name}"));
    let ordinary = "ollama postgres true Password not-needed 12345678 2024-01-31 /run/secrets/db_v2.json ~/.ssh/id_rsa http://127.0.0.1:80/hook";
    let secret =
        "hunter22 my-own-token p@ssword xKqPzmWvTb correct-horse-battery /k7MDENG/bPxRfiCYwJalrXUtnFEMI";
    ordinary.split(' ').for_each(|value| assert!(is_ordinary(value), "{value}"));
    secret.split(' ').for_each(|value| assert!(!is_ordinary(value), "{value}"));
}
