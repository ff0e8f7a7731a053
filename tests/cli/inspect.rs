//! Reading runs.

use super::{assert_has, refusal};
use crate::support::{Reply, World};

#[test]
fn a_run_and_its_stages_can_be_read() {
    let world = World::with_fixture();
    world.write("notes.txt", "forty-two");
    world.model.script(|request| match request.turn() {
        0 => Reply::call("read", r#"{"path":"notes.txt"}"#),
        _ => Reply::text("It is 42.\nSurely."),
    });
    let printed = |args: &[&str]| world.cli(args).exits(0).stdout;
    assert_eq!(printed(&["run", "ask", "text=What is it?", "--id", "first"]), "It is 42.\nSurely.\n");
    assert_has(&printed(&["status"]), &["first  ask", "completed  1/1"]);
    assert_has(&printed(&["status", "fi"]), &["1/1 done, 30 tokens", "text: What is it?", "Surely."]);
    assert_has(&printed(&["stages", "fi"]), &["ask   stage  completed", "It is 42. Surely."]);
    assert_eq!(printed(&["stages", "fi", "--status", "failed", "--json"]), "[]\n");
    assert_has(
        &printed(&["stage", "fi", "ask"]),
        &["openai/scripted", "20 in, 10 out", "It is 42.\nSurely."],
    );
    assert_has(
        &printed(&["transcript", "fi", "ask"]),
        &["What is it?", "calls read", "forty-two", "Surely."],
    );

    let tail = world.json(0, &["transcript", "fi", "ask", "--tail", "2"]);
    let roles: Vec<_> = tail.as_array().unwrap().iter().map(|entry| &entry["role"]).collect();
    assert_eq!(roles, ["tool", "assistant"]);
    refusal(&world, &["stage", "fi", "absent"], 2, "STAGE_NOT_FOUND");
}

#[test]
fn no_text_can_control_the_terminal() {
    let (world, text) = (World::with_fixture(), "a\x1b]0;title\x07\u{9b}2J\r\x08\x7fz");
    let run = ["run", "loud", &format!("name={text}"), "--id", "loud"];
    let commands: [&[&str]; 8] = [
        &run,
        &["status", "loud"],
        &["stages", "loud"],
        &["stage", "loud", "n1"],
        &["transcript", "loud", "ask"],
        &["graph", "loud"],
        &["graph", "loud", "--format", "dot"],
        &["status", text],
    ];
    for args in commands.iter().flat_map(|args| [args.to_vec(), [args, &["--json"][..]].concat()]) {
        let done = world.cli(&args);
        let all = done.stdout + &done.stderr;
        assert!(
            all.contains("title") && !all.contains(|c: char| c.is_control() && c != '\n'),
            "{args:?}: {all:?}"
        );
    }
    assert_eq!(world.status("loud")["inputs"]["name"], text);
}

#[test]
fn a_graph_has_its_edges_and_keeps_names_as_text() {
    let world = World::with_fixture();
    world.open_gate("c");
    world.cli(&["run", "diamond", "--id", "diamond"]).exits(0);
    let diamond = world.cli(&["graph", "diamond"]).exits(0).stdout;
    let mut edges: Vec<_> = diamond.lines().map(str::trim).filter(|line| line.contains("-->")).collect();
    edges.sort_unstable();
    assert_eq!(edges, ["v0 --> v1", "v0 --> v2", "v1 --> v3", "v2 --> v3"]);

    world.cli(&["run", "loud", r#"name="]; <b>&\"#, "--id", "loud"]).exits(1);
    let drawn = |format| world.cli(&["graph", "loud", "--format", format]).exits(0).stdout;
    assert_has(&drawn("mermaid"), &[r##"v0["#34;#93;#59; #60;b#62;#38;#92;<br>tool completed"]"##]);
    assert_has(&drawn("dot"), &[r#"v0 [label="\"]; <b>&amp;\\\ntool completed""#]);
}

#[test]
fn two_wide_waves_meet_in_one_point() {
    let world = World::with_fixture();
    world.cli(&["run", "waves", "n=1000", "--id", "waves"]).exits(0);
    let dot = world.cli(&["graph", "waves", "--format", "dot"]).exits(0).stdout;
    assert_eq!([" -> ", " -> j0", "j0 -> "].map(|edge| dot.matches(edge).count()), [2000, 1000, 1000]);
}

#[test]
fn the_list_has_your_workflows_first_and_says_what_it_passed_over() {
    let world = World::with_fixture();
    let listed = world.cli(&["list"]).exits(0);
    assert!(listed.stdout.find("Returns its inputs").unwrap() < listed.stdout.find("fan-out-and").unwrap());
    assert_has(&listed.stderr, &["warning[DUPLICATE_NAME]: echo"]);
    assert_eq!(world.json(0, &["list"])["diagnostics"][0]["code"], "DUPLICATE_NAME");
}

#[test]
fn list_and_reload_name_the_file_that_did_not_load() {
    let world = World::new().with_node();
    world.write(".callboard/workflows/empty.ts", "");
    for command in ["list", "reload"] {
        assert_has(&world.cli(&[command]).exits(0).stderr, &["warning[INVALID_DEFINITION]", "empty.ts"]);
    }
}
