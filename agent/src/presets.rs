//! The built-in providers.

use serde::Deserialize;

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    OpenRouter,
}

pub(crate) struct Preset {
    pub name: &'static str,
    pub api: Api,
    pub url: &'static str,
    pub url_variable: Option<&'static str>,
    pub key_variable: Option<&'static str>,
    pub default_model: Option<&'static str>,
}

/// In the order in which they give the default model.
pub(crate) const PRESETS: [Preset; 5] = [
    Preset {
        name: "anthropic",
        api: Api::Anthropic,
        url: "https://api.anthropic.com",
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variable: Some("ANTHROPIC_API_KEY"),
        default_model: Some("claude-sonnet-5-5"),
    },
    Preset {
        name: "openai",
        api: Api::Responses,
        url: "https://api.openai.com/v1",
        url_variable: Some("OPENAI_BASE_URL"),
        key_variable: Some("OPENAI_API_KEY"),
        default_model: Some("gpt-6.1-sol"),
    },
    Preset {
        name: "gemini",
        api: Api::Gemini,
        url: "https://generativelanguage.googleapis.com/v1beta",
        url_variable: None,
        key_variable: Some("GEMINI_API_KEY"),
        default_model: Some("gemini-3.8-flash"),
    },
    Preset {
        name: "openrouter",
        api: Api::OpenRouter,
        url: "https://openrouter.ai/api/v1",
        url_variable: None,
        key_variable: Some("OPENROUTER_API_KEY"),
        default_model: Some("anthropic/claude-sonnet-5.5"),
    },
    Preset {
        name: "ollama",
        api: Api::Chat,
        url: "http://127.0.0.1:11434/v1",
        url_variable: Some("OLLAMA_HOST"),
        key_variable: None,
        default_model: None,
    },
];

/// The names of the built-in providers.
pub(crate) fn preset_names<'a>() -> impl Iterator<Item = &'a str> {
    PRESETS.iter().map(|preset| preset.name)
}

/// The variables that give their addresses and keys.
pub(crate) fn preset_variables<'a>() -> impl Iterator<Item = &'a str> {
    PRESETS.iter().flat_map(|preset| [preset.url_variable, preset.key_variable]).flatten()
}
