//! The hashes that find saved work, and the keys that outside services have been given.

use std::path::Path;

use callboard_engine::fork::Relocation;
use callboard_engine::message::Part;
use callboard_engine::prompt::{self, Previous};
use callboard_engine::question::{Question, QuestionForm};
use callboard_engine::{CallKey, Digest, Json, NodeId, identity};

use crate::Ledger;

#[test]
fn stored_hashes_never_change() {
    let (mut ledger, folder) = (Ledger::open(), Relocation::anonymous(Path::new("/runs/r")));
    let text =
        r#"{"z":[1,1.50,1e+21,null,true],"é":"\u00e9\/\n\u001f\u007f\"","a":{"b":"/runs/r/x","a":"\ud83d"}}"#;
    let json = Json::parse(text).unwrap();
    ledger.hash("stage", identity::stage("name"));
    ledger.hash("task", identity::task("name"));
    ledger.hash("turn", identity::turn(NodeId(7)));
    ledger.hash("tool", identity::tool("name", &json, false, &folder));
    ledger.hash("settled tool", identity::tool("name", &json, true, &folder));
    let args = Json::of(&(0.1_f32, 1e21, 1e-7, 3.0, u64::MAX, "é\u{1f}")).unwrap();
    ledger.hash("tool with Rust arguments", identity::tool("name", &args, false, &folder));
    ledger.hash("child", identity::child("name", "workflow", &json, &folder));
    ledger.hash("subagent", identity::subagent(NodeId(7), 2, 3));

    let choices = vec!["a".into(), "/runs/r/b".into()];
    for form in [
        QuestionForm::Input,
        QuestionForm::Confirm,
        QuestionForm::Select(choices),
        QuestionForm::Editor("text".into()),
        QuestionForm::Custom,
    ] {
        let question = Question { message: "Is /runs/r/x right?".into(), form };
        ledger.hash(question.kind(), identity::question(&question, &folder));
    }

    ledger.hash("keyed", identity::keyed(Digest::of(["question"]), "key"));

    // Other words around the same prompt would make it a changed one.
    let image = [Part::Image { mime_type: "image/png".into(), data: "AAAA".into() }];
    let previous = ["one".into(), Previous::named("name", "two")];
    for count in 0..=2 {
        let text = prompt::compose(
            prompt::Template::Literal("Go"),
            &previous[..count],
            &["/runs/r/a".into(), "/b".into()],
        );
        ledger.hash(&format!("prompt after {count}"), identity::prompt(&text, &image, &folder));
    }
    ledger.hash("data", identity::data("/runs/r/a", &image, &folder));
    ledger.hash("prompted", identity::prompted(identity::task("name"), identity::prompt("Go", &[], &folder)));
    ledger.hash("told", identity::told(&[Part::Text("Read /runs/r/a".into()), image[0].clone()]));

    let rows = [0, 1].map(|repeats| identity::row(identity::inputs(&json), repeats));
    ledger.hash("row", rows[1]);
    ledger.hash("batch", identity::batch(rows));

    let key = CallKey { identity: identity::task("name"), ordinal: 300 };
    ledger.hash("idempotency key", Digest::of(["uid"]).descend(key));
    ledger.close();
}
