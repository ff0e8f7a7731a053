//! The scanner of users' JSON, beside a JSON library.

use callboard_engine::json::is_equivalent;
use callboard_engine::{Json, codec};
use serde_json::Value;

use super::mutation::{rounds, text};

const SAMPLES: &[&str] = &[
    r#"{ "z": "a\u0000 \" \\", "a": [ "\ud83d\ude00", 1.50e1, -0.0, {}, [ ] ], "z": {"y": null} }"#,
    r#"[[1, 2], {"\u0061\/": "x,:{]", "\ud83d": true}, 123456789012345678901234567890]"#,
    r#" "\\\\\"" "#,
];

#[test]
fn what_is_accepted_means_what_it_did_in_every_form() {
    rounds(5000, |random| {
        let text = text(random, SAMPLES);
        let (parsed, expected) = (Json::parse(&text), serde_json::from_str::<Value>(&text));
        let Ok(json) = parsed else { return assert!(expected.is_err(), "refused {text:?}") };
        assert_eq!(Json::parse(&json.pretty()).as_ref(), Ok(&json), "pretty {text:?}");
        assert_eq!(codec::decode(&codec::encode(&json)).as_ref(), Ok(&json), "stored {text:?}");
        if let Some(members) = json.members() {
            assert!(
                is_equivalent(&Json::object(members.into_iter().rev()).unwrap(), &json),
                "members {text:?}"
            );
        }
        assert!(json.decode::<Vec<Vec<u8>>>().is_err() || json.as_str().starts_with('['), "decoded {text:?}");
        if let Ok(expected) = expected {
            assert_eq!(json.to_value().as_ref(), Ok(&expected), "value {text:?}");
        }
    });
}
