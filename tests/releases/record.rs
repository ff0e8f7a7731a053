//! Makes this version's dump, once, as it is released: `cargo test -- --ignored record_this_release`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use super::{folder, printed, project, reply};
use crate::support::{Gate, Reply, World, until};

#[test]
#[ignore = "writes to the repository"]
fn record_this_release() {
    let file = |extension| folder().join(format!("{}.{extension}", env!("CARGO_PKG_VERSION")));
    assert!(!file("sql").exists(), "a released version's dump never changes");
    let world = project();
    store_runs(&world);

    let runs = ["finished", "paused", "failed", "crashed", "blocked", "asking", "queued", "builtin"];
    let of_runs = runs.iter().flat_map(|run| ["status", "stages"].map(|command| format!("{command} {run}")));
    let others = [
        "events paused",
        "stage paused study",
        "transcript paused plan",
        "transcript crashed study",
        "status rows",
        "results rows --format jsonl",
    ];
    let commands = of_runs.chain(others.map(str::to_owned));
    let shown: BTreeMap<_, _> =
        commands.map(|command| (command.clone(), printed(&world, &command))).collect();
    let lines: Vec<_> = shown.iter().map(|(command, shown)| format!("{command:?}: {shown}")).collect();
    std::fs::write(file("json"), format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
    std::fs::write(file("sql"), dump(&world)).unwrap();
}

fn store_runs(world: &World) {
    let never = Gate::default();
    world.model.script(move |request| match (request.prompt().as_str(), request.turn()) {
        ("Study paused" | "Study crashed", 1) => Reply::text("half a reply").held_by(&never),
        (prompt, 1) if prompt.starts_with("Study failed") => Reply::refusal(400, "not today"),
        (prompt, _) if prompt.contains("walrus") && !prompt.contains("otter") => {
            Reply::text("half a reply").held_by(&never)
        }
        _ => reply(request),
    });
    let launch = |id: &str, more: &[&str]| {
        world.start(&[&["run", "survey", &format!("label={id}"), "--id", id], more].concat())
    };
    let until_held = |prompt| until("a reply is held", || world.model.asked(prompt).len() == 2);

    launch("finished", &[]).finish().exits(0);
    launch("failed", &[]).finish().exits(1);
    launch("blocked", &["--max-tokens", "30"]).finish().exits(3);
    launch("queued", &["--queue", "night"]).finish().exits(0);

    let crashed = launch("crashed", &[]);
    until_held("Study crashed");
    crashed.crash();

    let paused = launch("paused", &[]);
    until_held("Study paused");
    world.json(0, &["send", "paused", "plan", "Why three?"]);
    world.json(0, &["quit", "paused"]);
    paused.finish().exits(3);
    world.json(0, &["send", "paused", "study", "Held steer", "--delivery", "steer"]);
    world.json(0, &["send", "paused", "study", "Held follow-up", "--delivery", "followUp"]);

    launch("asking", &["asks=true", "--detach"]).finish().exits(0);
    world.until_run("asking", "it asks", |run| run["awaitingInput"][0].is_object());
    world.json(0, &["quit", "asking"]);
    world.json(3, &["wait", "asking"]);

    world.write("rows.csv", "label,note\ngood row,007\nfailed row,=1+1\n");
    world.cli(&["run", "survey", "--each", "rows.csv", "--id", "rows", "--max-tokens", "1M"]).exits(1);

    let inputs = ["prompt=Describe it", r#"items=["otter","walrus"]"#, "max_concurrency=1"];
    let builtin = world.start(&[&["run", "fan-out-and-synthesize", "--id", "builtin"], &inputs[..]].concat());
    until("the second branch asks", || !world.model.asked("walrus").is_empty());
    builtin.crash();

    until("every lease has run out", || {
        world.sql("SELECT id FROM callboard.executors WHERE lease_until > now()").is_empty()
    });
}

/// Plain SQL, without psql's commands.
fn dump(world: &World) -> String {
    let programs = world.sql("SELECT setting FROM pg_config WHERE name = 'BINDIR'").remove(0);
    let output = Command::new(Path::new(&programs).join("pg_dump"))
        .args(["--schema=callboard", "--inserts", "--no-owner", "--no-privileges", "--no-toast-compression"])
        .arg(world.database_url())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let is_filler = |line: &str| line.is_empty() || line.starts_with("--") || line.starts_with('\\');
    text.lines().filter(|line| !is_filler(line)).flat_map(|line| [line, "\n"]).collect()
}
