//! What a finished built-in prints for a person.

use std::process::{Command, Stdio};

use super::cast::{self, play};
use super::{design, everything};
use crate::support::{Gate, Process, Reply, World, until};

#[test]
fn a_finished_built_in_leads_with_its_report() {
    let world = design::world();
    play(&world, |_, _| None);
    for (name, (key, more)) in everything() {
        let printed =
            world.cli(&[&["run", name, &format!("{key}=x"), "--id", name], more].concat()).exits(0).stdout;
        let outputs = &world.status(name)["outputs"];
        let report = match name {
            "goal" => outputs["result"].as_str().unwrap().to_owned(),
            "open-claude-design" => outputs["handoff"].as_str().unwrap().to_owned(),
            "adversarial-verification" => world.text_at(&outputs["candidate_path"]),
            _ => world.read(outputs["result"].as_str().unwrap().split(' ').nth(3).unwrap()),
        };
        assert!(!report.trim().is_empty() && printed.starts_with(report.trim_end()), "{name}: {printed}");
    }
}

#[test]
fn the_lists_of_a_wide_run_are_short_and_a_report_that_is_gone_is_still_named() {
    let world = World::new();
    world.write("items.txt", (0..40).map(|n| format!("item{n}\n")).collect::<String>());
    let run = ["run", "fan-out-and-synthesize", "prompt=x", "items=@items.txt", "--id", "r"];
    play(&world, |role, _| (role != "branch").then(|| Reply::text("# Report\n\nAll is well.")));
    let printed = world.cli(&run).exits(0).stdout;
    assert!(printed.starts_with("# Report\n\nAll is well.\n\npartitions: item0, "), "{printed}");
    assert!(printed.lines().count() < 12 && printed.contains("and 35 more"), "{printed}");
    assert!(world.cli(&["status", "r"]).stdout.matches("branch-").count() <= 5);
    let outputs = &world.status("r")["outputs"];
    assert_eq!(outputs["branch_artifact_paths"].as_array().unwrap().len(), 40);
    std::fs::remove_file(outputs["synthesis_path"].as_str().unwrap()).unwrap();
    assert!(world.cli(&["wait", "r"]).exits(0).stdout.starts_with("result: Output saved to: "));
}

#[test]
fn the_demo_is_resumed_by_repeating_it_and_prints_its_report() {
    let (world, gate) = (World::new(), Gate::default());
    // The script runs in the folder above its own, which must not be the real repository.
    for script in ["scripts/demo", "scripts/tools.sh"] {
        world.write(script, std::fs::read(format!("{}/{script}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    }
    let demo = || {
        let mut command = Command::new("bash");
        command.arg(world.project.join("scripts/demo")).env_clear().envs(&world.env);
        Process::start(command.env("CALLBOARD_BIN", &world.binary).stdin(Stdio::null()))
    };
    let held = gate.clone();
    play(&world, move |role, _| (role == "synthesize").then(|| Reply::text("In Postgres.").held_by(&held)));
    let first = demo();
    until("it merges the reports", || !cast::asked(&world, "synthesize").is_empty());
    first.crash();
    gate.open();
    let before = world.model.requests().len();
    assert!(demo().finish().exits(0).stdout.starts_with("In Postgres.\n"));
    assert_eq!(world.model.requests().len(), before + 1, "only the merge is asked for again");
}
