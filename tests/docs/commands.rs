//! The commands in the pages: all of them parse, and those that need no terminal or service are carried out.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::pages::Page;
use super::shell;
use crate::support::{Gate, Reply, World, until};

/// The arguments of the call of callboard in a line of shell, if it has one.
fn arguments(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line)?;
    // The last, because another program may be given a call, as in `claude mcp add callboard -- callboard mcp`.
    let start = words.iter().rposition(|word| word == "callboard")?;
    let is_call =
        start == 0 || ["|", "&&", "--"].contains(&&*words[start - 1]) || words[start - 1].contains('=');
    let rest =
        words[start + 1..].iter().take_while(|word| !["|", "&&", "<", ">", ">>"].contains(&word.as_str()));
    Some(rest.cloned().collect::<Vec<_>>()).filter(|arguments| is_call && !arguments.is_empty())
}

fn shell_lines(page: &Page) -> impl Iterator<Item = &str> {
    page.code("sh").flat_map(str::lines)
}

#[test]
fn every_command_parses() {
    // A bad setting stops each command as soon as it has been parsed.
    let world = World::new().with_env("CALLBOARD_LOG_FORMAT", "neither");
    let complaint = |arguments: &[String]| {
        let said = world.cli(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        (said.code != Some(0) && !said.stderr.contains("CALLBOARD_LOG_FORMAT")).then_some(said.stderr)
    };
    assert!(complaint(&arguments("callboard status --no-such-flag").unwrap()).is_some());

    let pages = Page::all();
    let whole: BTreeSet<_> = pages.iter().flat_map(shell_lines).filter_map(arguments).collect();
    let mentioned: BTreeSet<_> =
        pages.iter().flat_map(|page| &page.spans).filter_map(|span| arguments(span)).collect();
    assert!(whole.len() > 20 && mentioned.len() > 20, "the commands were not found");
    for arguments in &whole {
        assert_eq!(complaint(arguments), None, "{arguments:?}");
    }
    // A sentence may leave a command's arguments out.
    for arguments in mentioned.iter().filter(|arguments| arguments[0] != "COMMAND") {
        let complaint = complaint(arguments).filter(|said| !said.contains("required arguments"));
        assert_eq!(complaint, None, "{arguments:?}");
    }
}

/// Has the model split any task in two, and hold all its other replies at the gate.
fn hold_replies(world: &World) -> Gate {
    let gate = Gate::default();
    let held = gate.clone();
    world.model.script(move |request| {
        if request.tools().contains(&"structured_output") {
            let slices = ["a", "b"].map(|label| json!({"label": label, "objective": label}));
            return Reply::structured(json!({"partitions": slices}));
        }
        Reply::text("An answer").held_by(&held)
    });
    gate
}

/// Carries out each of a page's lines that calls callboard, in order. Each has to succeed.
///
/// A run that is detached, or whose comment says to kill it, stays in mid-reply until the next `resume`.
fn carry_out(world: &World, page: &str, is_wanted: impl Fn(&str) -> bool) {
    let (page, mut gate, mut workers) = (Page::read(page), hold_replies(world), Vec::new());
    gate.open();
    let replies = || {
        world
            .model
            .requests()
            .iter()
            .filter(|request| !request.tools().contains(&"structured_output"))
            .count()
    };
    for line in shell_lines(&page).filter(|line| is_wanted(line)) {
        let Some(arguments) = arguments(line) else { continue };
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        let (is_killed, before) = (line.ends_with("# kill -9 it"), replies());
        let until_held = || until("a reply is held", || replies() > before);
        match arguments[0] {
            "worker" => workers.push(world.start(&arguments)),
            "run" if is_killed => {
                gate = hold_replies(world);
                let run = world.start(&arguments);
                until_held();
                run.crash();
            }
            "run" if arguments.contains(&"--detach") => {
                gate = hold_replies(world);
                shell(world, line).finish().exits(0);
                until_held();
            }
            command => {
                if command == "resume" {
                    gate.open();
                }
                shell(world, line).finish().exits(0);
            }
        }
    }
}

/// Checks that the page left this many runs, all of them completed.
#[track_caller]
fn assert_completed(world: &World, count: usize) {
    let runs: Vec<Value> = serde_json::from_value(world.json(0, &["status"])).unwrap();
    assert_eq!(
        runs.iter().map(|run| run["status"].as_str().unwrap()).collect::<Vec<_>>(),
        vec!["completed"; count]
    );
}

#[test]
fn the_readme_works_as_written() {
    let world = World::new().with_node();
    carry_out(&world, "README.md", |_| true);
    assert_completed(&world, 2);
}

#[test]
fn the_first_steps_work_as_written() {
    let world = World::new().with_node();
    carry_out(&world, "docs/first-steps.md", |_| true);
    assert_completed(&world, 5);
    assert!(world.cli(&["transcript", "second", "risks"]).stdout.contains("small firms"));
}

#[test]
fn a_run_is_steered_as_written() {
    let world = World::new();
    carry_out(&world, "docs/control.md", |_| true);
    assert_completed(&world, 1);
    assert!(world.cli(&["transcript", "study", "branch-02-b"]).stdout.contains("vendored"));
}

#[test]
fn a_budget_is_given_as_written() {
    let world = World::new();
    world.write("callboard.toml", "[models.\"openai/scripted\"]\ninput_price = 1\noutput_price = 1\n");
    carry_out(&world, "docs/budgets.md", |_| true);
    assert_completed(&world, 1);
}

#[test]
fn a_worker_takes_a_run_and_the_query_counts_it() {
    let world = World::new();
    carry_out(&world, "docs/deploying.md", |_| true);
    assert_completed(&world, 1);
    let page = Page::read("docs/deploying.md");
    assert_eq!(
        page.code("sql").flat_map(|sql| world.sql(sql)).collect::<Vec<_>>(),
        ["fan-out-and-synthesize"]
    );
}

#[test]
fn inputs_are_given_in_each_way() {
    let world = World::new().with_env("CALLBOARD_MODEL", "dry-run");
    world.write("inputs.json", r#"{"num_attempts": 2}"#);
    world.write("question.md", "Which name?");
    carry_out(&world, "docs/cli.md", |_| true);
    assert_completed(&world, 4);
}

#[test]
fn the_built_ins_take_the_inputs_that_are_shown() {
    let world = World::new().with_env("CALLBOARD_MODEL", "dry-run");
    world.write("companies.txt", "Acme\nBolt\n");
    let needs_a_remote_or_a_browser = ["run goal", "run ralph", "run open-claude-design"];
    carry_out(&world, "docs/builtins.md", |line| {
        !needs_a_remote_or_a_browser.iter().any(|run| line.contains(run))
    });
    assert_completed(&world, 7);
}
