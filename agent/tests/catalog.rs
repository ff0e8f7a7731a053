use callboard_agent::{Agent, AgentConfig, BuildRequest};
use callboard_engine::ErrorKind;
use callboard_engine::message::Usage;
use callboard_sdk::runtime::ModelChoice;
use serde_json::{Value, json};

use crate::support::*;

fn choice(model: &str, fallbacks: &[&str]) -> ModelChoice {
    ModelChoice { model: Some(model.into()), fallback_models: strings(fallbacks), ..ModelChoice::default() }
}

fn resolve(agent: &Agent, choice: &ModelChoice, default: Option<&str>) -> Vec<String> {
    let candidates = agent.candidates(choice, default).unwrap().into_iter();
    candidates
        .map(|found| format!("{} {}", found.id, found.thinking.map_or("-", |level| level.as_str())))
        .collect()
}

#[test]
fn one_key_is_enough_for_a_priced_default() {
    for provider in ["anthropic", "openai", "gemini", "openrouter"] {
        let agent = agent("", &[(&format!("{}_API_KEY", provider.to_uppercase()), KEY)]);
        let default = agent.candidates(&ModelChoice::default(), None).unwrap().remove(0);
        assert!(default.id.starts_with(&format!("{provider}/")) && agent.is_priced(&default), "{default:?}");
        assert!(agent.window(&default) > Some(100_000));
        let models = agent.models();
        assert!(models.iter().any(|model| model.is_default && model.full_id == default.id));
        assert!(models.iter().all(|model| [provider, "dry-run"].contains(&model.provider.as_str())));
    }
}

#[test]
fn long_prompts_cost_more_unless_config_sets_the_price() {
    let cost = |config: &str, input_tokens| {
        agent(config, &[]).cost(&model("openai/gpt-5.5"), &Usage::new(input_tokens, 10))
    };
    assert_eq!(cost("", 1000), Some(1000 * 5000 + 10 * 30_000));
    assert_eq!(cost("", 300_000), Some(300_000 * 10_000 + 10 * 45_000));
    assert_eq!(cost("[models.'openai/gpt-5.5']\ninput_price = 0\noutput_price = 1", 300_000), Some(10_000));
}

#[test]
fn having_no_model_says_what_to_set() {
    let agent = agent("", &[("OPENAI_API_KEY", " ")]);
    for (default, hint) in
        [(None, "OPENAI_BASE_URL"), (Some("gemini/x"), "GEMINI_API_KEY"), (Some("nope/x"), "providers.nope")]
    {
        let error = agent.candidates(&ModelChoice::default(), default).unwrap_err();
        assert_eq!((error.kind, error.code.as_str()), (ErrorKind::Environment, "NO_MODEL"));
        assert!(error.help.as_ref().unwrap().contains(hint), "{error:?}");
    }
}

#[test]
fn models_are_tried_in_order_without_repeats() {
    let config =
        "[models]\ndefault = 'openai/file'\n[models.aliases]\nfast = 'anthropic/claude-haiku-4-5:low'";
    let agent = agent(config, &[("OPENAI_API_KEY", KEY), ("CALLBOARD_MODEL", "openai/env")]);
    assert_eq!(resolve(&agent, &ModelChoice::default(), None), ["openai/env -"]);
    assert_eq!(resolve(&agent, &ModelChoice::default(), Some("gpt-5.5:max")), ["openai/gpt-5.5 max"]);
    let options = ModelChoice {
        thinking_level: Some("high".into()),
        fallback_thinking_levels: strings(&["off"]),
        ..choice(
            "fast",
            &["ollama/qwen3:8b", "fast:max", "claude-haiku-4-5:low", "openrouter/a/b:free", "openai/env"],
        )
    };
    let expected = [
        "anthropic/claude-haiku-4-5 low",
        "ollama/qwen3:8b off",
        "anthropic/claude-haiku-4-5 max",
        "openrouter/a/b:free high",
        "openai/env high",
    ];
    assert_eq!(resolve(&agent, &options, None), expected);
    assert_eq!(resolve(&agent, &options, Some("dry-run")), ["dry-run -"]);

    let error = agent.candidates(&choice("nope", &["openai/fine", "openai/"]), None).unwrap_err();
    assert_eq!(
        (error.kind, error.message.as_str()),
        (ErrorKind::Usage, r#"unknown or ambiguous model: "nope", "openai/""#)
    );
}

#[test]
fn a_server_of_your_own_takes_any_bare_id() {
    let agent = agent("", &[("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")]);
    assert_eq!(resolve(&agent, &choice("llama", &[]), None), ["openai/llama -", "openai/default -"]);
    assert!(!agent.is_priced(&model("openai/llama")));
}

#[test]
fn bad_config_is_refused() {
    for typo in [
        "[provider.x]",
        "[providers.x]\nrpm = 0",
        "[providers.x]\nmax_wait = 'soon'",
        "[models]\ndefualt = 'a/b'",
        "[models.'a/b']\nprice = 1",
        "[models.bare]",
    ] {
        assert!(toml::from_str::<AgentConfig>(typo).is_err(), "{typo}");
    }
    for wrong in [
        "[providers.x]\nbase_url = 'localhost:8080'",
        "[providers.x]\nbase_url = 'http://x'\napi_key = \"a\\nb\"",
        "[models.'a/b']\ninput_price = 1",
        "[models.'a/b']\ninput_price = -1\noutput_price = 1",
        "[mcp.x]",
        "[web]\nsearch = 'searxng'",
    ] {
        assert_eq!(
            try_agent(wrong, &[]).err().map(|error| error.code.clone()).as_deref(),
            Some("CONFIG_INVALID"),
            "{wrong}"
        );
    }
}

#[test]
fn secrets_are_masked() {
    let url = "postgres://me:p%40ssword-1@db/app";
    let masker = agent(
        "[providers.x]\napi_key_env = 'OWN'",
        &[("OWN", KEY), ("GEMINI_API_KEY", "none"), ("CALLBOARD_DATABASE_URL", url)],
    );
    assert_eq!(
        masker.mask(&format!("{KEY} none p@ssword-1 {url}")),
        "[secret] none [secret] postgres://me:[secret]@db/app"
    );
    let short = agent("", &[("CALLBOARD_DATABASE_URL", "postgres://me:app@db/app")]);
    assert_eq!(short.mask("postgres://me:app@db/app"), "postgres://me:[secret]@db/app");
}

#[tokio::test]
async fn a_dry_run_meets_schemas() {
    let (agent, messages) = (agent("", &[]), [user("Hello")]);
    let reply = agent.ask(&model("dry-run"), request(&messages), &|_| ()).await.unwrap();
    assert!(reply.text.starts_with("[dry run]") && reply.usage.nano_usd == Some(0));

    let node = json!({"type": "object", "required": ["next", "children"], "properties": {
        "next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]},
        "children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}});
    for schema in [
        json!({}),
        json!({"type": "string", "minLength": 40}),
        json!({"type": ["null", "string"], "maxLength": 2}),
        json!({"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5}),
        json!({"type": "integer", "maximum": -3}),
        json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
        json!({"type": "array", "minItems": 3, "uniqueItems": true, "items": {"enum": ["a", "b", "c"]}}),
        json!({"type": "array", "prefixItems": [{"const": 1}, {"type": "boolean"}], "items": false}),
        json!({"allOf": [{"properties": {"a": {"type": "null"}}, "required": ["a"]}, {"required": ["b"]}]}),
        json!({"type": "string", "pattern": r"^(feat|fix)(\([a-z-]+\))?: \S.{4,}\.$"}),
        json!({"type": "string", "pattern": r"^[α-ω]+-\d*$", "minLength": 9, "maxLength": 9}),
        json!({"type": "string", "pattern": r"\.rs$", "minLength": 8}),
        json!({"type": "array", "minItems": 30, "uniqueItems": true, "items": {"pattern": r"^#\d{2}$"}}),
        json!({"type": "object", "minProperties": 2, "additionalProperties": false,
            "patternProperties": {"^[A-Z]$": {"type": "integer"}}}),
        json!({"$ref": "#/$defs/node", "$defs": {"node": node}}),
    ] {
        let tools = [tool("structured_output", schema.clone())];
        let reply = agent.ask(&model("dry-run"), request(&messages).offering(&tools), &|_| ()).await.unwrap();
        let value: Value = serde_json::from_str(&reply.tool_calls[0].arguments).unwrap();
        assert!(jsonschema::is_valid(&schema, &value), "{value} for {schema}");
    }
}
