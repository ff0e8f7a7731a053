//! Running, repeating and controlling a batch.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{asked_after, column};
use crate::support::{Gate, Process, Reply, World, until};

const RUN: [&str; 6] = ["run", "profile", "--each", "in.csv", "--id", "b"];

fn with_rows(companies: &str) -> World {
    let world = World::with_fixture();
    write_rows(&world, companies);
    world
}

fn write_rows(world: &World, companies: &str) {
    world.write("in.csv", format!("company\n{}\n", companies.replace(' ', "\n")));
}

/// Starts six rows two at a time, and returns once A and B are done and C and D are held.
fn start_held(gate: &Gate) -> (World, Process) {
    let (world, held) = (with_rows("A B C D E F"), gate.clone());
    world.model.script(move |request| match request.prompt() {
        prompt if prompt.as_str() < "Profile C" => Reply::text("done"),
        _ => Reply::text("done").held_by(&held),
    });
    let process = world.start(&[&RUN[..], &["--jobs", "2"]].concat());
    world.model.until_requests(4);
    (world, process)
}

#[test]
fn repeating_a_batch_does_only_the_rows_that_are_new_or_failed() {
    let world = with_rows("A B C D D");
    world.model.script(|request| match request.prompt().as_str() {
        "Profile B" => Reply::refusal(400, "no"),
        "Profile C" => Reply::text("give up"),
        prompt => Reply::text(prompt),
    });
    let first = world.cli(&RUN).exits(1);
    assert!(
        first.stderr.contains("2 of 5 rows failed") && first.stderr.contains("row 4: it gave up"),
        "{first:?}"
    );
    assert_eq!(column(&world, "b", "/status"), ["completed", "failed", "failed", "completed", "completed"]);
    let asked = world.model.requests().len();
    world.model.script(|request| Reply::text(request.prompt()));
    write_rows(&world, "D New C B Edited D");
    let lines = world.cli(&[&["--json"], &RUN[..]].concat()).exits(0).json_lines();
    assert_eq!(world.model.requests().len(), asked + 4);
    let results: Vec<_> = lines.iter().map(|run| run["outputs"]["result"].as_str().unwrap()).collect();
    assert_eq!(results, ["D", "New", "C", "B", "Edited", "D"].map(|name| format!("Profile {name}")));
    assert_eq!(column(&world, "b", "/row"), ["2", "3", "4", "5", "6", "7"]);
    world.cli(&RUN).exits(0);
    assert_eq!(world.model.requests().len(), asked + 4);

    let listed = world.json(0, &["status"]);
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["batch"]["rows"]),
        (1, &json!({"completed": 6}))
    );
    assert_eq!(world.cli(&["--json", "status", "b"]).exits(0).json_lines().len(), 6);
    assert_eq!(world.stages(lines[0]["runId"].as_str().unwrap())[0]["name"], "profile");
    assert_eq!(world.json(2, &["stages", "b"])["error"]["code"], "RUN_IS_BATCH");
}

#[test]
fn a_limit_projects_the_whole_file_and_its_rows_are_not_paid_again() {
    let world = with_rows("A B C D E F");
    world
        .write("callboard.toml", "[models.\"openai/scripted\"]\ninput_price = 10000\noutput_price = 30000\n");
    let trial = world.cli(&[&RUN[..], &["--limit", "2"]].concat()).exits(0);
    assert!(trial.stderr.contains("all 6 rows would take about 90 tokens and $1.50"), "{trial:?}");
    assert_eq!(asked_after(&world, 0), ["Profile A", "Profile B"]);
    world.cli(&RUN).exits(0);
    assert_eq!(asked_after(&world, 2), ["Profile C", "Profile D", "Profile E", "Profile F"]);
}

#[test]
fn one_budget_stops_all_the_rows_until_it_is_raised() {
    let world = with_rows("A B C D E F");
    let stopped = world.cli(&[&RUN[..], &["--jobs", "1", "--max-tokens", "30"]].concat()).exits(3);
    assert!(
        stopped.stderr.contains("BUDGET_EXCEEDED") && stopped.stderr.contains("resume b --max-tokens"),
        "{stopped:?}"
    );
    assert_eq!(
        column(&world, "b", "/status"),
        ["completed", "completed", "blocked", "pending", "pending", "pending"]
    );
    world.cli(&["resume", "b", "--max-tokens", "1000"]).exits(0);
    assert_eq!(world.model.requests().len(), 6);
}

#[test]
fn an_interrupt_or_a_crash_costs_only_the_rows_in_flight() {
    for (signal, status) in [(Signal::SIGINT, "paused"), (Signal::SIGKILL, "crashed")] {
        let gate = Gate::default();
        let (world, process) = start_held(&gate);
        process.signal(signal);
        assert_eq!(process.finish().code, (signal == Signal::SIGINT).then_some(3));
        assert_eq!(
            column(&world, "b", "/status"),
            ["completed", "completed", status, status, "pending", "pending"]
        );
        assert_eq!(world.json(0, &["status"])[0]["status"], status);
        world.cli(&["wait", "b"]).exits(3);
        gate.open();
        world.cli(&["resume", "b", "--message", "Be brief"]).exits(0);
        let mut asked = asked_after(&world, 4);
        asked.retain(|last| !last.starts_with("Carry on"));
        assert_eq!(asked, ["Be brief", "Be brief", "Profile E", "Profile F"]);
    }
}

#[test]
fn a_batch_is_paused_resumed_and_awaited_from_another_process() {
    let gate = Gate::default();
    let (world, mut process) = start_held(&gate);
    assert_eq!(world.json(4, &["resume", "b"])["error"]["code"], "RUN_OWNED");
    assert_eq!(world.json(4, &["delete", "b", "-y"])["error"]["code"], "RUN_OWNED");
    let paused = world.cli(&["--json", "pause", "b"]).exits(0).json_lines();
    let statuses: Vec<_> = paused.iter().map(|run| run["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["completed", "completed", "paused", "paused", "pending", "pending"]);
    gate.open();
    assert_eq!(world.json(0, &["status"])[0]["status"], "paused");
    assert!(!process.has_ended() && world.model.requests().len() == 4);
    world.cli(&["resume", "b", "--model", "openai/other"]).exits(0);
    world.cli(&["wait", "b"]).exits(0);
    process.finish().exits(0);
    assert!(world.model.requests()[4..].iter().all(|request| request.model() == "other"));
    assert_eq!(world.json(4, &["pause", "b"])["error"]["code"], "WORKFLOW_TERMINAL");
}

#[test]
fn quit_lets_the_owner_go_and_cancel_ends_every_row() {
    let (world, process) = start_held(&Gate::default());
    world.cli(&["quit"]).exits(0);
    process.finish().exits(3);
    let process = world.start(&RUN);
    world.model.until_requests(6);
    world.cli(&["cancel", "b"]).exits(0);
    process.finish().exits(1);
    assert_eq!(
        column(&world, "b", "/status")[1..],
        ["completed", "cancelled", "cancelled", "cancelled", "cancelled"]
    );
    assert_eq!(world.model.requests().len(), 6);
    world.cli(&["delete", "b", "-y"]).exits(0);
    let left = "SELECT ((SELECT count(*) FROM callboard.runs) + (SELECT count(*) FROM callboard.journal)
        + (SELECT count(*) FROM callboard.batch_rows) + (SELECT count(*) FROM callboard.shared_budgets))::text";
    assert_eq!(world.sql(left), ["0"]);
}

#[test]
fn a_second_command_joins_a_running_batch_unless_its_rows_differ() {
    let gate = Gate::default();
    let (world, first) = start_held(&gate);
    let second = world.start(&RUN);
    until("the second command watches", || second.stderr().contains("b\n"));
    write_rows(&world, "Other");
    assert_eq!(world.json(4, &RUN)["error"]["code"], "RUN_OWNED");
    gate.open();
    first.finish().exits(0);
    second.finish().exits(0);
    assert_eq!(world.model.requests().len(), 6);
    assert_eq!(
        world.json(4, &["run", "echo-row", "--each", "in.csv", "--id", "b"])["error"]["code"],
        "RUN_ID_TAKEN"
    );
    assert_eq!(world.json(4, &["run", "profile", "company=A", "--id", "b"])["error"]["code"], "RUN_ID_TAKEN");
}

#[test]
fn a_detached_batch_goes_on_alone() {
    let world = with_rows("A B C");
    let id = world.cli(&["run", "profile", "--each", "in.csv", "--detach"]).exits(0).stdout;
    let rows = world.cli(&["--json", "wait", &id.trim()[..8]]).exits(0).json_lines();
    assert_eq!((rows.len(), world.model.requests().len()), (3, 3));
}

#[test]
fn the_fork_of_a_batch_redoes_the_rows_that_had_the_old_prompt() {
    let world = with_rows("A B C");
    world.cli(&[&RUN[..], &["--limit", "2"]].concat()).exits(0);
    world.write("prompts/Profile", "Describe");
    world.cli(&RUN).exits(0);
    let plan = world.cli(&["fork", "b", "--changed", "--dry-run"]).exits(0);
    assert!(plan.stderr.contains("reuse 1 and redo 2"), "{plan:?}");
    world.cli(&["fork", "b", "--changed", "--id", "c"]).exits(0);
    assert_eq!(asked_after(&world, 3), ["Describe A", "Describe B"]);
    assert_eq!(column(&world, "b", "/outputs/result")[0], "re: Profile A");
    write_rows(&world, "A B C D");
    world.cli(&["run", "profile", "--each", "in.csv", "--id", "c"]).exits(0);
    assert_eq!(asked_after(&world, 5), ["Describe D"]);
}

#[test]
fn results_are_a_table_in_which_formulas_stay_text() {
    let world = World::with_fixture();
    world.write("in.csv", "company,status,revenue\n=1+1,@old,-5\n\"Two\nlines, \"\"quoted\"\"\",,\n");
    world.model.script(|request| match request.prompt().contains("Two") {
        true => Reply::refusal(400, "no"),
        false => Reply::text("\t-2+3"),
    });
    world.cli(&[&RUN[..], &["zip_code=007"]].concat()).exits(1);
    let table = world.cli(&["results", "b"]).exits(0).stdout;
    let lines: Vec<_> = table.lines().collect();
    assert_eq!(
        lines[0],
        "row,company,revenue,zip_code,input.status,result,status,error_code,error,tokens,cost_usd,run_id,warnings,finished_at"
    );
    assert!(lines[1].starts_with("2,'=1+1,-5,007,'@old,'\t-2+3,completed,,,15,,b."), "{table}");
    assert!(
        lines[2] == "3,\"Two" && lines[3].starts_with("lines, \"\"quoted\"\"\",,007,,,failed,"),
        "{table}"
    );
}

#[test]
fn the_time_of_short_rows_adds_up_over_repeats_and_counts_against_the_budget() {
    let world = with_rows("A B C D E F G H I J");
    let run =
        |limit| world.cli(&["run", "nap", "--each", "in.csv", "--id", "b", "--jobs=1", "--max-time", limit]);
    let times = || {
        let listed = world.json(0, &["status"]);
        ["createdAt", "elapsedMs"].map(|field| listed[0][field].as_u64().unwrap())
    };
    assert!(run("500ms").exits(3).stderr.contains("BUDGET_EXCEEDED"));
    let [created, first] = times();
    run("1h").exits(0);
    let whole = times();
    assert!(whole[0] == created && first >= 500 && whole[1] >= first.max(900), "{first} and then {whole:?}");
    run("1h").exits(0);
    assert_eq!(times(), whole);
}

#[test]
fn a_batch_adds_up_its_rows_tokens_cached_ones_too() {
    let world = with_rows("A B C D");
    world.model.script(|_| Reply::text("done").cached(4));
    world.cli(&[&RUN[..], &["--limit", "2"]].concat()).exits(0);
    let batch = &world.json(0, &["status"])[0];
    assert_eq!(batch["usage"], json!({"inputTokens": 20, "cachedInputTokens": 8, "outputTokens": 10}));
    assert_eq!(batch["batch"]["projected"]["cachedInputTokens"], 16);
}
