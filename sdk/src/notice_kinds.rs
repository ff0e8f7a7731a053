//! The kinds of notice that settings may ask for.

use serde::Deserialize;

const KINDS: [&str; 4] = ["completed", "failed", "blocked", "awaiting_input"];

/// One or more kinds of notice.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct NoticeKinds(pub Vec<String>);

impl TryFrom<Vec<String>> for NoticeKinds {
    type Error = String;

    fn try_from(kinds: Vec<String>) -> Result<Self, String> {
        if kinds.is_empty() || kinds.iter().any(|kind| !KINDS.contains(&&**kind)) {
            return Err(format!("list one or more of {}", KINDS.join(", ")));
        }
        Ok(Self(kinds))
    }
}
