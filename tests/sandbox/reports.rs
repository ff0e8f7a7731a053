//! What people are told of what agents did.

use serde_json::json;

use super::script::{RUN, assert_says, main, world};
use crate::support::commit;

#[test]
fn closing_lines_and_status_say_what_agents_did_in_a_few_inert_lines() {
    let world = world();
    world.write("callboard.toml", "web.allow_private = ['127.0.0.1']");
    let page = world.model.url();
    main(
        &world,
        &format!(
            r#"await ctx.task("first", {{ prompt: calls(write("a\u001b[2J\nrefused.md"), bash("echo > b.md # \u001b]0;title\u0007"),
                ["fetch_content", {{ url: "{page}" }}], write(".callboard/runs/main-r/own.md")) }});
            await ctx.task("strict", {{ prompt: calls(write("c.md")), sandbox: "read-only" }});
            const steps = Array.from({{ length: 40 }}, (_, i) => ({{ name: `wide-${{i}}`, prompt: calls(write(`${{i}}.md`), write(`../outside/${{i}}.md`)) }}));
            await ctx.parallel(steps, {{ concurrency: 20 }});"#
        ),
    );
    let (closing, status) = (world.cli(RUN).exits(0), world.cli(&["status", "r"]));
    for printed in [&closing, &status] {
        let lines = [
            "changed  42 files: 0.md, ",
            "ran      1 command: `echo > b.md # \\x1b",
            "fetched  1 page from 127.0.0.1",
        ];
        assert_says(printed, &lines);
        assert_says(
            printed,
            &["refused  41 actions", "under [sandbox] in callboard.toml", "SANDBOX_REFUSED"],
        );
        let all = format!("{}{}", printed.stdout, printed.stderr);
        assert!(!all.contains(['\x1b', '\x07']) && all.lines().count() < 25, "{all}");
    }
    let run = world.status("r");
    let actions = &run["actions"];
    let counts = ["fileCount", "commandCount", "fetchCount", "refusalCount"].map(|key| &actions[key]);
    assert_eq!(counts, [42, 1, 1, 41]);
    assert_eq!((actions["files"].as_array().unwrap().len(), &actions["hosts"]), (20, &json!(["127.0.0.1"])));
    assert!(actions["refusals"].to_string().contains("in the stage's sandbox option"), "{actions}");
    let warned =
        world.stages("r").iter().filter(|node| node["warnings"][0]["code"] == "SANDBOX_REFUSED").count();
    assert_eq!(warned, 41);

    // The setting that is named does allow it.
    let setting = actions["refusals"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|it| it["setting"].as_str()?.split_once(" under "));
    let allowed = actions["refusals"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["setting"].as_str().unwrap().contains(" under "));
    world.write("callboard.toml", format!("[sandbox]\n{}", setting.unwrap().0));
    let fork = world.json(0, &["fork", "r", "--from", "wide-*"]);
    assert_eq!(
        world.read(allowed.unwrap()["action"].as_str().unwrap().strip_prefix("write ").unwrap()),
        "written"
    );
    assert_eq!(fork["resultWarnings"][0]["stageName"], "strict", "a reused result keeps its warning");
}

#[test]
fn no_change_to_what_was_there_and_no_missed_server_goes_unsaid() {
    let world = world();
    world.write(".gitignore", "data\n*.log\nnode_modules\ntarget/\n");
    for file in ["data/a/b.csv", "old.log", "node_modules/x/index.js", "lib/a", "run.sh", "last"] {
        world.write(file, "mine");
    }
    commit(&world, "First");
    let connect = |port: &str| format!("(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; true");
    let url = world.model.url();
    let served = url.rsplit(':').next().unwrap().split('/').next().unwrap();
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let commands = [
        "rm -r data; echo >old.log; echo >node_modules/x/index.js; mv lib moved; chmod +x run.sh; git branch other",
        "mkdir draft; mv draft target; touch target/built new.log; chmod --reference last last",
        &connect(served),
        &connect(&free.to_string()),
        "echo '*' >.gitignore; echo >last",
    ];
    main(&world, &format!("await ctx.task('a', {{ prompt: calls(...{}.map(bash)) }});", json!(commands)));
    let actions = &world.json(0, RUN)["actions"];
    let files: Vec<_> = actions["files"].as_array().unwrap().iter().flat_map(|file| file.as_str()).collect();
    assert_eq!(
        files.join(" "),
        "data last lib moved node_modules old.log run.sh .git/refs/heads/other .gitignore"
    );
    assert_eq!(actions["refusalCount"], 1, "{actions}");
    assert_eq!(actions["refusals"][0]["action"], format!("connect to 127.0.0.1:{served}"));
}
