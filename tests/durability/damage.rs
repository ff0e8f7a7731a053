//! A damaged journal fails closed, and is listed with its reason.

use callboard_engine::event::{CallSpec, ChildSpec, Event, NewNode, Outcome};
use callboard_engine::{CallKey, Digest, Json, NodeId, codec};

use super::Language;
use crate::support::World;

in_both_languages!(every_kind_of_damage_is_refused,);

/// A crashed run, `r`, whose first step is saved and whose second had started.
fn crashed_run(language: Language) -> World {
    let world = language(World::new());
    let process = world.start(&["run", "steps", "--id", "r"]);
    world.until_effect("second");
    process.crash();
    world.open_gate("second");
    world.sql("CREATE TABLE sound_journal AS TABLE callboard.journal; CREATE TABLE sound_runs AS TABLE callboard.runs");
    world
}

fn append(events: &[Event]) -> String {
    let hex: String = codec::encode(events).iter().map(|byte| format!("{byte:02x}")).collect();
    format!(
        r"UPDATE callboard.runs SET head = head + 1;
        INSERT INTO callboard.journal (run, stream, seq, frame) SELECT key, 0, head, '\x{hex}' FROM callboard.runs"
    )
}

fn node(name: &str, change: impl FnOnce(&mut NewNode)) -> Event {
    let key = CallKey { identity: Digest::of(["added"]), ordinal: 1 };
    let call = CallSpec::Tool { once: false, returns_failure: false };
    let mut node = NewNode { run: NodeId::ROOT, key, name: name.into(), call, results_seen: 1 };
    change(&mut node);
    Event::Added(node)
}

fn every_kind_of_damage_is_refused(language: Language) {
    let world = crashed_run(language);
    let [first, second, third] = [1, 2, 3].map(NodeId);
    let settled = |node, outcome| Event::Settled { node, outcome };
    let value = || Outcome::Value(Json::null());
    let child = || {
        node("child", |node| {
            node.call = CallSpec::Workflow(Box::new(ChildSpec { workflow: "w".into(), inputs: Json::null() }))
        })
    };
    let inside = || node("inside", |node| (node.run, node.results_seen) = (third, 0));
    let frame = |change: &str| format!("UPDATE callboard.journal SET frame = {change} WHERE seq = 1");
    let damages = [
        (frame("set_byte(frame, 8, 255 - get_byte(frame, 8))"), "checksum"),
        (frame("substring(frame FOR 3)"), "cut short"),
        (frame("set_byte(frame, 0, 200)"), "format 200"),
        (frame("(SELECT frame FROM sound_journal WHERE seq = 0)"), "launched twice"),
        ("UPDATE callboard.runs SET min_format = 99".into(), "format 99"),
        ("UPDATE callboard.runs SET uid = 'other'".into(), "another run's"),
        ("DELETE FROM callboard.journal WHERE seq = 2".into(), "missing"),
        (append(&[node("its own ancestor", |node| node.results_seen = 2)]), "a parent that has not settled"),
        (append(&[Event::Placed { node: second, results_seen: 2 }]), "a parent that has not settled"),
        (append(&[Event::Delegated { parent: second, subagent: second }]), "cannot be a subagent"),
        (append(&[node("orphan", |node| node.run = NodeId(77))]), "belongs to no run"),
        (append(&[node("child of a tool", |node| node.run = second)]), "belongs to no run"),
        (append(&[node("twin", |_| {}), node("twin", |_| {})]), "repeats or skips"),
        (
            append(&[node("one", |_| {}), node("other", |node| node.key.ordinal = 2)]),
            "the key of a different call",
        ),
        (append(&[settled(NodeId(9), value())]), "before it is added"),
        (append(&[settled(first, value())]), "after it has settled"),
        (append(&[settled(second, Outcome::Answer(Default::default()))]), "another kind"),
        (append(&[node("unstarted", |_| {}), settled(third, value())]), "without having started"),
        (append(&[child(), inside()]), "not running"),
        (
            append(&[child(), Event::Started(third), inside(), settled(third, Outcome::Cancelled)]),
            "ends before its calls",
        ),
    ];
    for (damage, reason) in damages {
        world.sql(&damage);
        for command in ["resume", "stages", "pause"] {
            let message = world.json(5, &[command, "r"])["error"]["message"].to_string();
            assert!(message.contains(reason), "{command} after {damage}: {message}");
        }
        let listed = &world.json(0, &["status"])[0];
        assert!(
            listed["resumable"] == false && listed["error"]["message"].to_string().contains(reason),
            "{listed}"
        );
        world.sql(
            "DELETE FROM callboard.journal; INSERT INTO callboard.journal TABLE sound_journal;
            UPDATE callboard.runs SET (head, min_format, uid) = (SELECT head, min_format, uid FROM sound_runs)",
        );
    }
    assert_eq!(world.effects(), ["first", "second"], "no damaged run did anything");
    world.json(0, &["resume", "r"]);
}
