//! What is far too large is refused without being held.

use serde_json::json;

use super::shell;
use crate::support::World;

/// The allocator reserves half of this without using it.
const MEMORY_CAP: &str = "ulimit -d 2000000";

#[test]
fn endless_input_is_refused_under_a_memory_cap() {
    let world = World::with_fixture();
    std::fs::File::create(world.project.join("sparse.csv")).unwrap().set_len(3 << 30).unwrap();
    for (source, arguments, code, part) in [
        ("yes", "run echo text=@-", "VALUE_TOO_LARGE", "32 MiB"),
        ("yes", "run echo --inputs -", "VALUE_TOO_LARGE", "32 MiB"),
        ("yes", "send run stage --file -", "VALUE_TOO_LARGE", "32 MiB"),
        (":", "run echo --each /dev/zero", "FILE_NOT_TEXT", "/dev/zero"),
        (":", "run echo --each sparse.csv", "FILE_NOT_TEXT", "sparse.csv"),
        ("echo text; cat /dev/zero | tr '\\0' a", "run echo --each -", "VALUE_TOO_LARGE", "32 MiB"),
        ("echo text; yes ''", "run echo --each -", "TOO_MANY_ROWS", "1,000,000"),
        ("echo text; yes '' | tr '\\n' '\\r'", "run echo --each -", "TOO_MANY_ROWS", "1,000,000"),
        ("echo text,flag; yes ,", "run echo --each -", "TOO_MANY_ROWS", "1,000,000"),
        ("echo text,flag; yes a,b,c", "run echo --each -", "TOO_MANY_ROWS", "1,000,000"),
        ("echo [; yes {},", "run echo --each -", "TOO_MANY_ROWS", "1,000,000"),
    ] {
        let refused = shell(&world, &format!("{MEMORY_CAP}; ({source}) | \"$0\" --json {arguments}"));
        let error = &refused.exits(2).json()["error"];
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(part),
            "{arguments}: {error}"
        );
    }
    assert_eq!(world.json(0, &["status"]), json!([]));
}

#[test]
fn a_large_table_is_read_whole_wherever_its_characters_are_cut() {
    let world = World::with_fixture();
    for lead in ["", "a", "aa"] {
        let text = format!("{lead}{}", "上".repeat(1_500_000));
        world.write("rows.csv", format!("\u{feff}text\n{text}\n"));
        let table =
            callboard_client::rows::InputTable::read(&world.project.join("rows.csv"), None, &[]).unwrap();
        assert!(table.rows[0].values.to_value().unwrap()["text"] == text);
    }
}
