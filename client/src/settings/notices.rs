//! The table `[notices]`.

use std::path::PathBuf;

use callboard_sdk::runtime::NoticeKinds;
use callboard_typescript::atomic::Notifications;
use serde::Deserialize;

/// Where notices go: the table `[notices]` of `callboard.toml`.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Table")]
#[non_exhaustive]
pub struct Notices {
    /// A shell command that gets each notice as one line of JSON on its standard input.
    pub command: Option<String>,
    /// A URL to which each is posted as JSON.
    pub webhook: Option<String>,
    /// The kinds to send, if not all.
    pub on: Option<Vec<String>>,
    enabled: Option<bool>,
    /// Where the command runs, if not in the current folder.
    pub(crate) project: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    enabled: Option<bool>,
    command: Option<String>,
    webhook: Option<String>,
    on: Option<NoticeKinds>,
}

impl Notices {
    /// These, with what they leave open taken from Atomic's config.
    pub(crate) fn or(self, atomic: Notifications) -> Self {
        if self.enabled.or(atomic.enabled) == Some(false) {
            return Self::default();
        }
        Self { on: self.on.or(atomic.notify_on.map(|kinds| kinds.0)), ..self }
    }
}

impl TryFrom<Table> for Notices {
    type Error = String;

    fn try_from(Table { enabled, command, webhook, on }: Table) -> Result<Self, String> {
        let is_web =
            |url: &String| reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if !webhook.iter().all(is_web) {
            return Err("`webhook` must be an http or https URL".into());
        }
        Ok(Self { command, webhook, on: on.map(|kinds| kinds.0), enabled, project: None })
    }
}
