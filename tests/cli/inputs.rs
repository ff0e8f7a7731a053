//! The ways to give inputs.

use serde_json::{Value, json};

use super::{as_people_save, assert_has, refusal};
use crate::support::{Process, World};

#[track_caller]
fn echo(world: &World, words: &[&str]) -> Value {
    world.json(0, &[&["run", "echo"], words].concat())["outputs"].take()
}

#[test]
fn a_value_follows_its_inputs_schema() {
    let words = ["text=3", "count=3", "flag=true", "mode=1", r#"names=["a"]"#, "any=616581622363398142"];
    let typed = json!({"text": "3", "count": 3, "flag": true, "mode": "1", "names": ["a"], "any": 616581622363398142u64});
    let world = World::with_fixture();
    assert_eq!(echo(&world, &words), typed);
    let plain = json!({"text": "@a=\"b\" 'c'", "any": "two words", "count": 4});
    assert_eq!(echo(&world, &["text=@@a=\"b\" 'c'", "any=two words"]), plain);
}

#[test]
fn words_beat_the_file_and_the_last_word_wins() {
    let world = World::with_fixture();
    let file = world.write("in.json", r#"{"text": "file", "count": 1, "flag": false}"#);
    let words = ["count=2", r#"{"count": 3, "text": "object"}"#, "text=word", "--inputs", "in.json"];
    assert_eq!(echo(&world, &words), json!({"text": "word", "count": 3, "flag": false}));

    let mut piped = world.command(&["run", "echo", "--json", "--inputs", "-"]);
    let run = Process::start(piped.stdin(std::fs::File::open(file).unwrap())).finish().exits(0).json();
    assert_eq!(run["outputs"]["text"], "file");
}

#[test]
fn files_are_read_as_people_save_them() {
    let world = World::with_fixture();
    let [object, text, lines, number] =
        ["{\n\"any\": \"café\"\n}\n", "café\nau lait", "[draft] Zoë\n\n 007 \n", "7\n"].map(as_people_save);
    for form in 0..object.len() {
        for (name, forms) in [("in.json", &object), ("text", &text), ("lines", &lines), ("number", &number)] {
            world.write(name, &forms[form]);
        }
        assert_eq!(
            echo(&world, &["--inputs", "in.json", "text=@text", "names=@lines", "count=@number"]),
            json!({"any": "café", "text": "café\r\nau lait", "names": ["[draft] Zoë", "007"], "count": 7})
        );
    }
}

#[test]
fn a_list_file_is_a_json_array_or_an_item_a_line() {
    let world = World::with_fixture();
    world.write("array.txt", "[\n  \"a\",\n  \"b, c\"\n]");
    world.write("lines.txt", "1\r2.5\r");
    let lists = json!({"names": ["a", "b, c"], "numbers": [1, 2.5], "count": 4});
    assert_eq!(echo(&world, &["names=@array.txt", "numbers=@lines.txt"]), lists);

    world.write("empty.txt", "\n");
    assert_has(&world.cli(&["run", "echo", "names=@empty.txt"]).exits(0).stderr, &["empty.txt is empty"]);

    for name in ["broken.json", "broken.txt"] {
        world.write(name, "[\n  \"a\",\n]");
        let words = refusal(&world, &["run", "echo", &format!("names=@{name}")], 2, "INVALID_INPUTS");
        assert_has(&words, &[name, "line 3"]);
    }
}

#[test]
fn limits_are_checked_without_reading_a_huge_file() {
    let world = World::with_fixture();
    std::fs::File::create(world.project.join("huge")).unwrap().set_len(1 << 40).unwrap();
    for words in [["text=@huge"], ["--inputs=huge"]] {
        assert_has(&refusal(&world, &["run", "echo", words[0]], 2, "VALUE_TOO_LARGE"), &["32 MiB"]);
    }
    refusal(&world, &["run", "echo", "text=@/dev/zero"], 2, "FILE_NOT_TEXT");
    refusal(&world, &["run", "echo", "text=@/dev/zero", "--encoding", "utf-8"], 2, "VALUE_TOO_LARGE");
    let deep = format!("any={}{}", "[".repeat(5000), "]".repeat(5000));
    refusal(&world, &["run", "echo", &deep], 2, "VALUE_TOO_DEEP");
}

#[test]
fn help_for_a_workflow_shows_its_inputs() {
    let world = World::with_fixture();
    let help = world.cli(&["run", "echo", "--help"]).exits(0).stdout;
    assert_has(&help, &["Returns its inputs", "Any words", "integer from 1, default 4", "fast | 1"]);
    assert_has(&help, &[&format!("Usage: {} run echo", world.binary.display())]);
    assert_eq!(world.cli(&["inputs", "echo"]).exits(0).stdout, help);
    assert_eq!(world.json(0, &["inputs", "loud"])["inputs"][0]["required"], true);
}
