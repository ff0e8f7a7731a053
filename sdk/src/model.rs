//! Choosing a model, and what is known of one.

use callboard_engine::{Code, Error, Raise};
use serde::Serialize;
use strum::{EnumString, IntoStaticStr};

/// On the safe side for English and code, and about right for Chinese and Japanese.
pub const BYTES_PER_TOKEN: usize = 3;

/// A stage's model options, as its author wrote them.
#[derive(Clone, Debug, Default)]
pub struct ModelChoice {
    /// `provider/id`, a bare id or an alias, with an optional `:level` of thinking.
    pub model: Option<String>,
    /// The models to try next, in order.
    pub fallback_models: Vec<String>,
    /// The level for a model that has no suffix.
    pub thinking_level: Option<String>,
    /// The level for the fallback at the same index, which beats `thinking_level`.
    pub fallback_thinking_levels: Vec<String>,
}

/// One model to try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// `provider/id`.
    pub id: String,
    /// How hard it should think. `None` leaves that to the provider.
    pub thinking: Option<Thinking>,
}

/// How hard a model should think.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = unknown_level)]
#[non_exhaustive]
pub enum Thinking {
    /// Not at all.
    Off,
    /// As little as it can.
    Minimal,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// A lot.
    High,
    /// More than `High`, where the model offers it.
    XHigh,
    /// As much as it can.
    Max,
}

impl Thinking {
    /// Every level, from the least.
    pub const ALL: [Self; 7] =
        [Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    /// The level as it is written after a model's id.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

fn unknown_level(text: &str) -> Error {
    Error::new(Code::InvalidThinkingLevel, format!("{text:?} is not a thinking level"))
        .with_help(format!("use one of {}", Thinking::ALL.map(Thinking::as_str).join(", ")))
}

/// A model that is known by name.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its provider.
    pub provider: String,
    /// Its id at that provider.
    pub id: String,
    /// The name to use for it.
    pub full_id: String,
    /// Whether it is used when no model is named.
    pub is_default: bool,
    /// Its other names, from config.
    pub aliases: Vec<String>,
    /// How hard it can be asked to think. A level that its provider lacks becomes the nearest that it has.
    pub available_thinking_levels: Vec<&'static str>,
    /// Its window in tokens.
    pub window: Option<u64>,
    /// US dollars for a million input tokens.
    pub input_price: Option<f64>,
    /// US dollars for a million output tokens.
    pub output_price: Option<f64>,
}
