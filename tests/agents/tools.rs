//! The tools that a model calls: which may run, what they leave behind and what they may see.

use serde_json::json;

use super::{program, until_gone, warnings};
use crate::support::{Gate, RUNTIME, Reply, World, files_under, until_some};

fn bash(command: &str) -> serde_json::Value {
    json!({"command": command})
}

#[test]
fn a_kill_or_a_pause_between_two_tool_results_leaves_no_call_unanswered() {
    for pauses in [false, true] {
        let world = World::with_fixture();
        world.model.script(|request| match request.turn() {
            0 => Reply::call("bash", bash("echo first | tee -a effects.log"))
                .and_call("bash", bash("echo second >> effects.log; sleep 999"))
                .and_call("bash", bash("echo third | tee -a effects.log")),
            _ => Reply::text("done"),
        });
        let process = world.start(&["run", "job", "text=Go", "--id", "r"]);
        world.until_effect("second");
        if pauses {
            world.json(0, &["pause", "r"]);
            world.json(0, &["resume", "r"]);
            process.finish().exits(0);
        } else {
            process.crash();
            world.json(0, &["resume", "r"]);
        }
        let results = world.model.requests()[1].texts("tool");
        let expected = ["first", "outcome is unknown", "third"];
        assert!(
            results.len() == 3 && results.iter().zip(expected).all(|(got, part)| got.contains(part)),
            "{results:?}"
        );
        assert_eq!(world.effects(), ["first", "second", "third"]);
    }
}

#[test]
fn no_unconfined_process_outlives_a_cancel_a_time_out_or_a_kill() {
    for end in ["cancel", "time-out", "kill"] {
        let (world, never) = (World::with_fixture(), Gate::default());
        let timeout = if end == "time-out" { 2 } else { 3600 };
        world.model.script(move |request| match request.turn() {
            0 => Reply::call(
                "bash",
                json!({"command": "sleep 999 & echo $! >> effects.log; wait", "timeout": timeout}),
            ),
            _ => Reply::text("still running").held_by(&never),
        });
        let process = world.start(&["run", "job", "text=Go", "--id", "r", "--sandbox", "off"]);
        let pid = until_some("the sleep has begun", || world.effects().pop());
        match end {
            "cancel" => drop(world.json(0, &["cancel", "r", "-y"])),
            "time-out" => world.model.until_requests(2),
            _ => process.signal(nix::sys::signal::Signal::SIGKILL),
        }
        until_gone(&pid);
    }
}

#[test]
fn a_tool_that_was_not_offered_does_not_run_when_it_is_called() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("bash", bash("echo ran >> effects.log"))
            .and_call("subagent", json!({"task": "Run it"})),
        _ => Reply::text(request.texts("tool").join("\n")),
    });
    for limit in [
        &["tools=[\"read\"]"][..],
        &["excluded=[\"bash\",\"subagent\"]"],
        &["no_tools=all"],
        &["no_tools=builtin"],
        &["--tools", "read"],
        &["tools=[\"bash\",\"subagent\"]", "--tools", "read"],
    ] {
        let run = world.json(0, &[&["run", "job", "text=Go"], limit].concat());
        assert_eq!(
            run["outputs"]["result"].as_str().unwrap().matches("There is no tool").count(),
            2,
            "{limit:?}"
        );
    }
    assert_eq!((world.effects().len(), world.model.asked("Run it").len()), (0, 0));
    assert!(world.model.requests().iter().all(|request| !request.tools().contains(&"bash")));
}

#[test]
fn a_tool_that_is_not_available_is_warned_of_before_the_first_request() {
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("from memory"));
    let process = world.start(&["run", "job", "text=Look it up", "tools=[\"web_search\"]", "--id", "r"]);
    world.model.until_requests(1);
    let warned = warnings(&world.status("r"), "TOOL_UNAVAILABLE");
    assert!(warned.len() == 1 && warned[0].contains("web_search"), "{warned:?}");
    gate.open();
    assert!(process.finish().exits(0).stderr.contains("web_search"));
    assert_eq!(warnings(&world.status("r"), "TOOL_UNAVAILABLE"), warned);
    assert_eq!(
        world.json(2, &["run", "job", "text=Go", "--tools", "web_search"])["error"]["code"],
        "TOOL_UNAVAILABLE"
    );
}

#[test]
fn a_key_reaches_no_tool_journal_transcript_or_log() {
    const KEY: &str = "sk-made-up-0123456789";
    let world = World::with_fixture().with_env("OPENAI_API_KEY", KEY).with_env("CALLBOARD_LOG", "trace");
    world.write("leak.txt", format!("the key is {KEY}"));
    world.model.script(|request| match request.turn() {
        0 => Reply::call("bash", bash("env > env.txt; cat leak.txt"))
            .and_call("read", json!({"path": "leak.txt"})),
        _ => Reply::refusal(401, &format!("Incorrect API key provided: {KEY}")),
    });
    let blocked = world.cli(&["run", "job", "text=Go", "--id", "r"]).exits(3);
    world.model.script(|request| Reply::text(request.texts("tool").concat()));
    let done = world.cli(&["resume", "r"]).exits(0);
    assert_eq!(done.stdout.matches("the key is [secret]").count(), 2);

    let environment = world.read("env.txt");
    assert!(environment.contains("PATH=") && !environment.contains("CALLBOARD_DATABASE_URL"));
    let journal = world.sql("SELECT encode(frame, 'escape') FROM callboard.journal").concat();
    assert!(journal.contains("Incorrect API key provided: [secret]"));
    let folders = [world.project.join(".callboard"), world.home.clone()];
    let files: String = folders.iter().flat_map(|folder| files_under(folder).into_values()).collect();
    let transcript = world.cli(&["transcript", "r", "job"]).exits(0).stdout;
    for (place, text) in
        [("environment", environment), ("journal", journal), ("files", files), ("transcript", transcript)]
            .into_iter()
            .chain([("log", blocked.stderr + &done.stderr)])
    {
        assert!(!text.is_empty() && !text.contains(KEY), "{place}");
    }
}

#[test]
fn stages_share_one_mcp_server_which_ends_with_their_process() {
    let world = World::with_fixture();
    world.write("callboard.toml", format!("[mcp.lab]\n{}", program(&world, "mcp-server")));
    world.model.script(|request| match request.turn() {
        0 => Reply::call(request.tools().iter().find(|tool| tool.ends_with("pid")).unwrap(), "{}"),
        _ => Reply::text("done"),
    });
    world.json(0, &["run", "crowd", "n=8"]);
    let pids: Vec<_> = world.model.requests().iter().flat_map(|request| request.texts("tool")).collect();
    assert_eq!((&pids, world.effects()), (&vec![pids[0].clone(); 8], vec![format!("server {}", pids[0])]));
    until_gone(&pids[0]);
}

#[test]
fn a_cancel_a_pause_or_a_quit_gets_through_a_wide_wave_of_commands() {
    for command in ["cancel", "pause", "quit"] {
        let world = World::with_fixture();
        let gate = world.model.hold(|request| match request.turn() {
            0 => Reply::call("bash", bash("echo ran >> effects.log")),
            _ => Reply::text("done"),
        });
        let process = world.start(&["run", "crowd", "n=1000", "--id", "r"]);
        world.model.until_requests(1000);
        let client = world.client();
        RUNTIME.block_on(client.status("r")).unwrap();
        gate.open();
        until_some("some have run", || (world.effects().len() >= 20).then_some(()));
        match command {
            "cancel" => drop(RUNTIME.block_on(client.cancel("r")).unwrap()),
            "pause" => drop(RUNTIME.block_on(client.pause("r", None)).unwrap()),
            _ => drop(RUNTIME.block_on(client.quit("r")).unwrap()),
        }
        assert!(world.effects().len() < 500, "{command}: {} ran", world.effects().len());
        if command == "pause" {
            world.json(0, &["resume", "r"]);
            process.finish().exits(0);
            assert!((901..=1000).contains(&world.effects().len()), "{} ran", world.effects().len());
        }
    }
}
