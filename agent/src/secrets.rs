//! Keeps keys and passwords out of tools' environments and out of anything that is saved.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// Shorter values are placeholders such as `none`, and masking them would garble ordinary text.
const SHORTEST: usize = 8;
/// Set for the programs that a stage starts, so that `callboard mcp` can refuse to launch runs without end.
pub const IN_STAGE: &str = "CALLBOARD_IN_STAGE";
const MASK: &str = "[secret]";

pub(crate) struct Secrets {
    /// What to replace and with what, longest first.
    masks: Vec<(String, String)>,
    clean_env: Vec<(String, String)>,
}

/// Reads settings from the environment, and remembers which of them were secret.
pub(crate) struct SecretReader<'a> {
    env: &'a HashMap<String, String>,
    variables: Vec<String>,
    masks: Vec<(String, String)>,
}

impl<'a> SecretReader<'a> {
    pub fn new(env: &'a HashMap<String, String>) -> Self {
        let mut reader = Self { env, variables: Vec::new(), masks: Vec::new() };
        reader.secret("PGPASSWORD");
        reader.secret("OTEL_EXPORTER_OTLP_HEADERS");
        reader.secret("OTEL_EXPORTER_OTLP_TRACES_HEADERS");
        reader.variables.push("CALLBOARD_DATABASE_URL".into());
        if let Some(url) = reader.plain("CALLBOARD_DATABASE_URL") {
            reader.hide_password_in(url);
        }
        reader
    }

    /// A variable that is set and not blank.
    pub fn plain(&self, variable: &str) -> Option<&'a str> {
        self.env.get(variable).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The secret in a variable, which tools will not inherit.
    pub fn secret(&mut self, variable: &str) -> Option<String> {
        self.variables.push(variable.to_owned());
        let value = self.plain(variable)?;
        self.hide(value);
        Some(value.to_owned())
    }

    pub fn hide(&mut self, secret: &str) {
        if secret.len() >= SHORTEST {
            self.masks.push((secret.to_owned(), MASK.to_owned()));
        }
    }

    pub fn hide_password_in(&mut self, url: &str) {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let in_address = address.rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
        let in_query = query.split('&').find_map(|pair| pair.strip_prefix("password="));
        let places = [(":", in_address.map(|(_, password)| password), "@"), ("password=", in_query, "")];
        for (before, password, after) in places {
            let Some(password) = password.filter(|password| !password.is_empty()) else { continue };
            // In its place in a URL, even a short password can be told from ordinary text.
            self.masks.push((format!("{before}{password}{after}"), format!("{before}{MASK}{after}")));
            self.hide(password);
            self.hide(&percent_encoding::percent_decode_str(password).decode_utf8_lossy());
        }
    }

    /// Fills each `${VARIABLE}` in a table of headers or variables, and hides the values that look secret.
    pub fn expand(&mut self, table: &BTreeMap<String, String>) -> Vec<(String, String)> {
        let mut expanded = Vec::new();
        for (name, template) in table {
            let (mut value, mut rest) = (String::new(), template.as_str());
            while let Some((before, after)) = rest.split_once("${")
                && let Some((variable, after)) = after.split_once('}')
            {
                value += before;
                if names_a_secret(name) || names_a_secret(variable) {
                    self.secret(variable);
                }
                value += self.plain(variable).unwrap_or_default();
                rest = after;
            }
            value += rest;
            if names_a_secret(name) {
                self.hide(value.strip_prefix("Bearer ").unwrap_or(&value));
            }
            expanded.push((name.clone(), value));
        }
        expanded
    }

    pub fn finish(mut self) -> Secrets {
        self.masks.sort_by_key(|(secret, _)| Reverse(secret.len()));
        let is_secret = |name: &String, value: &String| {
            self.variables.contains(name) || self.masks.iter().any(|(secret, _)| secret == value.trim())
        };
        let clean = self.env.iter().filter(|(name, value)| !is_secret(name, value));
        let clean_env = clean.map(|(name, value)| (name.clone(), value.clone())).collect();
        Secrets { masks: self.masks, clean_env }
    }
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["key", "token", "secret", "password", "authorization", "cookie"].iter().any(|word| name.contains(word))
}

impl Secrets {
    pub fn mask(&self, mut text: String) -> String {
        for (secret, mask) in &self.masks {
            if text.contains(secret) {
                text = text.replace(secret, mask);
            }
        }
        text
    }

    /// The environment for a tool's processes.
    pub fn clean_env(&self) -> impl Iterator<Item = (&str, &str)> {
        self.clean_env.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain([(IN_STAGE, "1")])
    }
}
