//! Which project a command is in, and that it leaves the others alone.

use serde_json::json;

use super::{BATCH, PROFILE, asking, assert_says};
use crate::batches::column;
use crate::support::{Reply, World, git};

const OTHER: &str = "../other";

fn run<'a>(company: &'a str, id: &'a str) -> [&'a str; 5] {
    ["run", "profile", company, "--id", id]
}

/// Leaves a database as 0.1 stored it, with each run's folder only in its first frame.
fn forget_folders(world: &World) {
    world.sql("UPDATE callboard.runs SET cwd = NULL");
    world.sql("UPDATE callboard.batches SET cwd = NULL");
}

#[test]
fn a_subfolder_has_the_project_s_workflows_and_settings_and_its_own_paths() {
    let world = World::new().with_node();
    world.write_profile(
        PROFILE,
        "",
        "return { result: `${await ask('profile', `/about ${company}`)} in ${ctx.cwd}` };",
    );
    world.write(".atomic/prompts/about.md", "About $1");
    world.write("hook.sh", "cat >> notices.log");
    world.write_price(".", 10);
    world.write("callboard.toml", world.read("callboard.toml") + "[notices]\ncommand = 'sh hook.sh'\n");
    world.write("a/b/in.csv", "company\nAcme\n");
    let row = world.cli_in("a/b", &[&["--json"], BATCH].concat()).exits(0).json();
    assert_eq!(row["outputs"]["result"], format!("re: About Acme in {}/a/b", world.project.display()));
    assert_eq!((&row["project"], &row["usage"]["costUsd"]), (&json!(world.project), &json!(0.1)));
    assert!(world.read("notices.log").contains("companies"));

    world.cli_in("a/b", BATCH).exits(0);
    world.cli(&["run", "profile", "--each", "a/b/in.csv", "--id", "companies"]).exits(0);
    assert_eq!(world.model.requests().len(), 1);
    assert_eq!(world.listed(".", &["status", "--project"]), ["companies"]);
    assert_says(&world.cli_in("a/b", &["new", "next"]).exits(0), "../../.callboard/workflows/next.ts");
    assert!(world.project.join(".callboard/workflows/next.ts").is_file());
}

#[test]
fn an_mcp_server_starts_in_the_project_s_root() {
    let world = World::with_fixture();
    world.write("callboard.toml", "[mcp.notes]\ncommand = 'sh'\nargs = ['server.sh']\n");
    world.write("server.sh", "pwd > started.log");
    world.cli_in("sub", &["run", "profile", "company=Acme", "--tools", "notes_find"]).exits(2);
    assert_eq!(world.read("started.log").trim(), world.project.display().to_string());
}

#[test]
fn the_search_for_the_root_ends_at_the_git_root_and_the_home_folder() {
    let mut world = World::with_fixture();
    world.write_price(".", 10);
    world.write("repository/sub/file", "");
    world.write("me/.atomic/agent/settings.json", "{}");
    git(&world.project.join("repository"), &["init", "-q"]);
    world.env.insert("HOME".into(), world.project.join("me").display().to_string());
    for (folder, root) in [("repository/sub", "repository"), ("me/work", "me/work")] {
        let run = world.cli_in(folder, &["--json", "run", "profile", "company=Acme"]).exits(0).json();
        assert_eq!((&run["project"], run["usage"].get("costUsd")), (&json!(world.project.join(root)), None));
    }
}

#[test]
fn a_second_folder_cannot_take_an_id_and_the_first_table_is_untouched() {
    let world = World::new().with_node();
    for (folder, verb, rows) in
        [(".", "Profile", "Acme\nBolt"), (OTHER, "Rate", "Acme\nCobb"), ("a", "Rank", "Dunn")]
    {
        world.write_profile(&format!("{folder}/profile.ts"), "", &asking(verb));
        world.write(&format!("{folder}/in.csv"), format!("company\n{rows}\n"));
    }
    world.write_price(".", 10);
    let batch = ["run", "profile.ts", "--each", "in.csv", "--id", "companies", "--max-cost", "5"];
    let plain = ["run", "profile.ts", "company=Acme", "--id", "one"];
    world.cli(&batch).exits(0);
    world.cli(&plain).exits(0);
    world.cli(&["fork", "companies", "--failed", "--id", "copy"]).exits(0);
    let table = world.cli(&["results", "companies"]).exits(0).stdout;
    forget_folders(&world);
    for folder in [OTHER, "a"] {
        for command in [&batch[..], &plain, &[&batch[..5], &["copy"]].concat()] {
            let refused = world.cli_in(folder, command).exits(4);
            assert_says(&refused, &format!("was launched in another folder, {}", world.project.display()));
            assert_says(&refused, "choose another id");
        }
    }
    assert_eq!((world.cli(&["results", "companies"]).stdout, world.model.requests().len()), (table, 3));
}

#[test]
fn commands_that_name_no_run_keep_to_this_project() {
    for is_from_0_1 in [false, true] {
        let world = World::with_fixture();
        world.write("callboard.toml", "");
        world.write("in.csv", "company\nAcme\n");
        world.cli(&run("company=Old", "old")).exits(0);
        let gate = world.model.hold(|_| Reply::text("done"));
        let _mine = [world.start_in("sub", &run("company=Bolt", "mine")), world.start(BATCH)];
        world.model.until_requests(3);
        let theirs = world.start_in(OTHER, &run("company=Cobb", "theirs"));
        world.model.until_requests(4);
        if is_from_0_1 {
            forget_folders(&world);
        }
        for command in ["pause", "quit", "interrupt"] {
            assert_says(
                &world.cli_in("../third", &[command]).exits(2),
                "every run of this project has ended",
            );
        }
        assert_eq!(world.listed(".", &["interrupt", "--all"]), ["companies", "mine"]);
        assert_eq!(world.listed(".", &["quit", "--all"]), ["companies", "mine"]);
        assert_eq!(world.status("theirs")["status"], "running");
        gate.open();
        theirs.finish().exits(0);
        assert_eq!(world.listed(OTHER, &["resume"]), [""; 0]);
        assert_eq!(world.listed(OTHER, &["resume", "--status", "paused"]), [""; 0]);
        assert_eq!(world.listed("sub", &["resume"]), ["companies", "mine"]);
        let prune = ["prune", "--older-than", "0s", "-y"];
        assert_eq!(world.listed(".", &prune), ["old"]);
        assert_eq!(world.listed(".", &[&prune[..], &["--all-projects"]].concat()), ["theirs"]);
    }
}

#[test]
fn status_shows_the_project_and_filters_before_its_limit() {
    let world = World::with_fixture();
    world.write("in.csv", "company\nAcme\n");
    world
        .model
        .script(|request| Reply::text(if request.prompt().contains("Acme") { "give up" } else { "fine" }));
    world.cli(BATCH).exits(1);
    world.cli(&run("company=Acme", "failed")).exits(1);
    world.cli(&["run", "echo-row", "company=A", "--id", "echo"]).exits(0);
    world.model.hold(|_| Reply::text("never"));
    let crashed = world.start(&run("company=Bolt", "crashed"));
    world.model.until_requests(3);
    crashed.crash();
    let _running = world.start_in(OTHER, &run("company=Cobb", "running"));
    world.model.until_requests(4);
    let listed = |filter: &str| world.listed(".", &format!("status {filter}").split(' ').collect::<Vec<_>>());
    assert_eq!(listed("--project"), ["companies", "crashed", "echo", "failed"]);
    assert_eq!(listed("--project ../other"), ["running"]);
    assert_eq!(listed("--project --limit 1"), ["crashed"]);
    assert_eq!(listed("--workflow echo-row --limit 1"), ["echo"]);
    assert_eq!(listed("--status failed --limit 2"), ["companies", "failed"]);
    assert_eq!(listed("--status crashed --limit 1"), ["crashed"]);
    assert_eq!(listed("--status running --project"), [""; 0]);
    assert_says(&world.cli(&["status", "--status", "done"]).exits(2), "give one of pending, running");
    let other = world.project.with_file_name("other").display().to_string();
    assert_says(&world.cli(&["status"]).exits(0), &other);
    assert_says(&world.cli(&["status", "running"]).exits(0), &other);
}

#[test]
fn another_project_s_run_goes_on_with_its_own_settings() {
    let world = World::with_fixture();
    world.write_price(".", 120);
    world.write_price(OTHER, 8);
    world.write("in.csv", "company\nAcme\n");
    world.model.script(|_| Reply::refusal(400, "no"));
    world.cli(&run("company=Acme", "r")).exits(1);
    world.cli(BATCH).exits(1);
    world.model.script(|_| Reply::text("fine"));
    for id in ["r", "companies"] {
        for command in [&["--json", "resume", id][..], &["--json", "fork", id, "--from", "profile"]] {
            let run = world.cli_in(OTHER, command).exits(0).json();
            assert_eq!((&run["usage"]["costUsd"], &run["project"]), (&json!(1.2), &json!(world.project)));
        }
    }
}

#[test]
fn a_moved_project_keeps_its_runs_those_of_its_subfolders_too() {
    let mut world = World::new().with_node();
    world.write_profile(PROFILE, "", &asking("Profile"));
    world.write("in.csv", "company\nAcme\n");
    world.cli(BATCH).exits(0);
    world.model.script(|_| Reply::refusal(400, "no"));
    world.cli_in("sub", &run("company=Bolt", "r")).exits(1);
    let renamed = world.project.with_file_name("renamed");
    std::fs::rename(&world.project, &renamed).unwrap();
    world.project = renamed;

    assert_eq!(world.listed(".", &["status", "--project"]), ["companies", "r"]);
    assert_eq!(world.listed(OTHER, &["status", "--project"]), [""; 0]);
    assert_eq!(world.json(1, &["resume", "r"])["project"], json!(world.project));
    world.model.script(|_| Reply::text("fine"));
    world.cli(&["resume", "r"]).exits(0);
    world.write("in.csv", "company\nAcme\nCobb\n");
    world.cli(BATCH).exits(0);
    assert_eq!(column(&world, "companies", "/outputs/result"), ["re: Profile Acme", "fine"]);
}

#[test]
fn a_run_whose_folder_is_gone_says_whose_settings_it_uses() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::refusal(400, "no"));
    world.cli_in(OTHER, &run("company=Acme", "r")).exits(1);
    std::fs::remove_dir_all(world.project.join(OTHER)).unwrap();
    world.model.script(|_| Reply::text("fine"));
    assert_says(&world.cli(&["resume", "r"]).exits(0), "PROJECT_GONE");
}

#[test]
fn any_checkout_may_repeat_what_it_leaves_to_a_queue() {
    let world = World::with_fixture();
    world.write("in.csv", "company\nAcme\n");
    world.write("../other/in.csv", "company\nAcme\nBolt\n");
    let _worker = world.start_in("../worker", &["worker", "--queue", "q"]);
    for (command, id) in [(BATCH, "companies"), (&run("company=Cobb", "r"), "r")] {
        let queued = [command, &["--queue", "q"]].concat();
        world.cli(&queued).exits(0);
        world.cli(command).exits(0);
        world.cli_in(OTHER, command).exits(4);
        world.cli_in(OTHER, &queued).exits(0);
        world.cli(&["wait", id]).exits(0);
    }
    world.write("../third/in.csv", "company\nDunn\n");
    let replacing = world.cli_in("../third", &[BATCH, &["--queue", "q"]].concat());
    assert_says(&replacing.exits(4), "was launched in another folder");
    assert_eq!(world.model.requests().len(), 3);
    let fork = ["fork", "r", "--from", "profile", "--id", "f"];
    world.cli(&fork).exits(0);
    assert_says(&world.cli_in(OTHER, &fork).exits(4), "f was launched in another folder");
}

#[test]
fn a_queue_s_id_is_shared_only_by_checkouts_with_the_same_code() {
    let world = World::new().with_node();
    for (folder, verb) in [(".", "Profile"), ("../checkout", "Profile"), (OTHER, "Rate")] {
        world.write_profile(&format!("{folder}/{PROFILE}"), "", &asking(verb));
        world.write(&format!("{folder}/in.csv"), format!("company\nAcme\n{verb}\n"));
    }
    let commands = [BATCH, &run("company=Cobb", "r")].map(|command| [command, &["--queue", "q"]].concat());
    let repeat_all = || {
        for command in &commands {
            world.cli(command).exits(0);
            assert_says(&world.cli_in(OTHER, command).exits(4), "was launched in another folder");
            world.cli_in("../checkout", command).exits(0);
        }
    };
    repeat_all();
    let _worker = world.start(&["worker", "--queue", "q"]);
    world.cli(&["wait", "companies"]).exits(0);
    world.cli(&["wait", "r"]).exits(0);
    repeat_all();
    assert_eq!(column(&world, "companies", "/outputs/result"), ["re: Profile Acme", "re: Profile Profile"]);
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn a_moved_project_is_known_by_its_runs_files_or_its_code_and_not_by_a_file_s_name() {
    // A finished stage gives the run a folder.
    let body = |verb: &str| format!("await ask('first', 'Begin'); {}", asking(verb));
    for has_files in [true, false] {
        let mut world = World::new().with_node();
        for (folder, verb) in [(".", "Profile"), (OTHER, "Rate")] {
            world.write_profile(&format!("{folder}/{PROFILE}"), "", &body(verb));
            world.write(&format!("{folder}/in.csv"), format!("company\n{verb}\n"));
        }
        let commands = [BATCH, &run("company=Bolt", "r")];
        world.model.script(|request| {
            if request.prompt() == "Begin" { Reply::text("begun") } else { Reply::refusal(400, "no") }
        });
        for command in commands {
            world.cli(command).exits(1);
        }
        world.model.script(|request| Reply::text(request.prompt()));
        let archive = world.project.with_file_name("archive");
        std::fs::rename(&world.project, &archive).unwrap();
        world.project = archive;
        if has_files {
            world.write_profile(PROFILE, "", &(body("Profile") + " // edited"));
        } else {
            std::fs::remove_dir_all(world.project.join(".callboard/runs")).unwrap();
        }
        for command in commands {
            assert_says(&world.cli_in(OTHER, command).exits(4), "was launched in another folder");
            world.cli(command).exits(0);
        }
        assert_eq!(column(&world, "companies", "/outputs/result"), ["Profile Profile"]);
        assert_eq!(world.status("r")["outputs"]["result"], "Profile Bolt");
    }
}
