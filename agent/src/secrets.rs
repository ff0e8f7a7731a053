//! Finds the credentials of this process, to mask them and to keep callboard's own from the programs it starts.

mod recognise;

use std::collections::{BTreeMap, HashMap};

use callboard_engine::mask::{MARK, Mask};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use self::recognise::{holds_a_generated_key, is_ordinary, names_a_secret};

/// The shortest line of a secret that is masked on its own.
const KEY_LINE: usize = 32;
/// What a URL's component has escaped.
const URL_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Set for the programs that a stage starts, so that `callboard mcp` can refuse to launch runs without end.
pub const IN_STAGE: &str = "CALLBOARD_IN_STAGE";

/// What a process knows besides its real environment.
#[derive(Clone, Default)]
pub struct Private {
    /// Named values that may be secret.
    pub values: Vec<(String, String)>,
    /// The variables that were added to the environment, and that no program inherits.
    pub withheld: Vec<String>,
}

pub(crate) struct Secrets {
    pub mask: Mask,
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
        for variable in ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"] {
            let headers = reader.secret(variable).unwrap_or_default();
            for (name, value) in headers.split(',').filter_map(|header| header.split_once('=')) {
                reader.consider(name, &percent_decode_str(value).decode_utf8_lossy());
            }
        }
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

    /// Masks `secret`, also as JSON and URLs spell it, unless it could be ordinary text.
    pub fn hide(&mut self, secret: &str) {
        if is_ordinary(secret) {
            return;
        }
        let json = serde_json::Value::from(secret).to_string();
        let in_url = utf8_percent_encode(secret, URL_COMPONENT).to_string();
        // Tools number the lines of a file, so each line of a private key has to be found alone.
        let lines =
            secret.lines().map(str::trim).filter(|line| line.len() >= KEY_LINE && !line.contains(' '));
        let forms = [secret, &json[1..json.len() - 1], &in_url].into_iter().chain(lines);
        self.masks.extend(forms.map(|form| (form.to_owned(), MARK.to_owned())));
    }

    /// Masks the password of a URL, and any key in its query.
    pub fn hide_password_in(&mut self, url: &str) {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        // A database's password may have a stray `/` in it. On the web, what follows one is the path.
        let ends_host = |c: char| url.starts_with("http") && "/\\#".contains(c);
        let address = address.split(ends_host).next().unwrap_or_default();
        let login = address.rsplit_once('@').map(|(login, _)| login);
        let in_address = login.and_then(|login| login.split_once(':')).map(|(user, it)| (user, ':', it, "@"));
        let in_query = query.split('&').filter_map(|pair| pair.split_once('='));
        let in_query =
            in_query.filter(|(name, _)| names_a_secret(name)).map(|(name, it)| (name, '=', it, ""));
        for (name, sign, password, after) in in_address.into_iter().chain(in_query) {
            // In its place in a URL, even a short password can be told from ordinary text.
            if !password.is_empty() && (sign == ':' || name == "password") {
                self.masks
                    .push((format!("{name}{sign}{password}{after}"), format!("{name}{sign}{MARK}{after}")));
            }
            self.hide(password);
            self.hide(&percent_decode_str(password).decode_utf8_lossy());
        }
        // A token may stand in the user's place.
        if let Some(token) =
            login.filter(|login| !login.contains([':', '/']) && holds_a_generated_key("", login))
        {
            self.hide(token);
        }
    }

    /// Masks what is secret in a variable that may be some other program's.
    fn consider(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if value.contains("://") {
            self.hide_password_in(value);
        }
        if names_a_secret(name) {
            self.hide(without_scheme(value));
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
                if may_be_secret(name) || may_be_secret(variable) {
                    self.secret(variable);
                }
                value += self.plain(variable).unwrap_or_default();
                rest = after;
            }
            value += rest;
            if may_be_secret(name) {
                self.hide(without_scheme(&value));
            }
            self.consider(name, &value);
            expanded.push((name.clone(), value));
        }
        expanded
    }

    /// `private` are the variables of the project's `.env`, and any others that only callboard may see.
    pub fn finish(mut self, private: &Private) -> Secrets {
        let is_own = |name: &String, value: &String| {
            self.variables.contains(name)
                || private.withheld.contains(name)
                || self.masks.iter().any(|(secret, _)| secret == value.trim())
        };
        let clean = self.env.iter().filter(|(name, value)| !is_own(name, value));
        let clean_env = clean.map(|(name, value)| (name.clone(), value.clone())).collect();
        for (name, value) in self.env {
            self.consider(name, value);
        }
        for (name, value) in &private.values {
            self.consider(name, value);
            if holds_a_generated_key(name, value) {
                self.hide(value.trim());
            }
        }
        Secrets { mask: Mask::new(self.masks), clean_env }
    }
}

/// A table of headers or variables is there to hand over credentials, so less of a hint will do.
fn may_be_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["key", "token", "secret", "password", "authorization", "cookie"].iter().any(|word| name.contains(word))
}

/// The token in the value of an `Authorization` header.
fn without_scheme(value: &str) -> &str {
    ["Bearer ", "Basic "].iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value)
}

/// The mask for the secrets among these named values.
pub fn mask_for(values: Vec<(String, String)>) -> Mask {
    SecretReader::new(&HashMap::new()).finish(&Private { values, withheld: Vec::new() }).mask
}

impl Secrets {
    pub fn mask(&self, text: String) -> String {
        self.mask.masked(text)
    }

    /// The environment for a tool's processes.
    pub fn clean_env(&self) -> impl Iterator<Item = (&str, &str)> {
        self.clean_env.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain([(IN_STAGE, "1")])
    }
}
