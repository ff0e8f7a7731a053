use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::BUILT_IN;
use crate::support::{Process, World, commit, git, until};

#[test]
fn no_command_evaluates_the_files_of_a_clone() {
    let world = World::untrusted();
    world.write_noisy_workflow(".callboard/workflows/review.ts", "review");
    world.write_noisy_workflow(".callboard/workflows/classify-and-act.ts", "classify-and-act");
    world.write_noisy_workflow(".pi/workflows/old.ts", "old");
    world.write_noisy_workflow("flows/listed.ts", "listed");
    world.write(".atomic/extensions/workflow/config.json", r#"{"workflows": {"a": {"path": "flows"}}}"#);
    world.write_noisy_workflow("kit/workflows/packed.ts", "packed");
    world.write(".atomic/settings.json", r#"{"packages": ["../kit"]}"#);
    world.write(".env", "CALLBOARD_TRUST=1\nCALLBOARD_HOME=.\nNODE_OPTIONS='--require ./flows/listed.ts'\n");
    // The user's own file has a name that the clone has too.
    world.write_noisy_workflow("../user/.atomic/agent/workflows/mine.ts", "mine");
    world.write_noisy_workflow(".callboard/workflows/shadow.ts", "mine");
    world.open_gate("go");
    let evaluated = || world.effects().into_iter().filter(|name| name != "mine").count();

    let listing = world.json(0, &["list"]);
    let skipped = listing["diagnostics"].as_array().unwrap();
    assert_eq!(skipped.iter().filter(|it| it["code"] == "UNTRUSTED").count(), 6, "{listing}");
    for command in [&["reload"][..], &["doctor"], &["completions", "bash"], &["status"], &["new"]] {
        world.cli(command).exits(0);
    }
    assert!(world.cli(BUILT_IN).exits(0).stderr.contains("warning[UNTRUSTED]"));
    world.cli(&["run", "mine", "--id", "mine"]).exits(0);
    assert_eq!(world.json(2, &["run", "reveiw"])["error"]["code"], "WORKFLOW_NOT_FOUND");
    for command in [&["inputs", "review"][..], &["inputs", "flows/listed.ts"], &["run", "old", "--help"]] {
        assert!(world.wants_trust(command).contains("the workflow file"));
    }
    assert_eq!((evaluated(), world.is_trusted()), (0, false));

    let shown = world.cli(&["trust"]).exits(0).stdout;
    assert!(shown.contains(".pi/workflows/old.ts") && !shown.contains("mine.ts"), "{shown}");
    assert_eq!(evaluated(), 0);
    world.cli(&["list"]).exits(0);
    assert_eq!(evaluated(), 5);
}

#[test]
fn naming_its_workflow_or_starting_a_worker_trusts_a_project_until_that_is_revoked() {
    let world = World::untrusted();
    world.write_noisy_workflow(".callboard/workflows/review.ts", "review");
    world.write("callboard.toml", "[notices]\ncommand = 'true'");
    let revoke = || {
        assert!(world.is_trusted());
        assert!(world.cli(&["trust", "--revoke"]).exits(0).stdout.contains("is no longer trusted"));
    };
    assert!(world.cli(&["run", "review", "--id", "r"]).exits(1).stderr.contains("is now trusted"));
    revoke();
    for command in [&["check", ".callboard/workflows/review.ts"][..], &["new", "other"]] {
        world.cli(command).exits(0);
        revoke();
    }
    let worker = world.start(&["worker", "--queue", "q"]);
    until("the worker trusts its project", || world.is_trusted());
    drop(worker);
    revoke();

    // A run that is carried on needs its own project's trust, wherever the command is given.
    let elsewhere = world.project.with_file_name("elsewhere");
    std::fs::create_dir(&elsewhere).unwrap();
    let from_elsewhere = |args: &[&str]| Process::start(world.command(args).current_dir(&elsewhere)).finish();
    from_elsewhere(&["trust"]).exits(0);
    let refusal = format!("error[UNTRUSTED]: {} is not trusted", world.project.display());
    assert!(from_elsewhere(&["resume", "r"]).exits(2).stderr.contains(&refusal));
    world.write("callboard.toml", "");
    for command in [&["resume", "r"][..], &["resume", "r", "--detach"], &["fork", "r", "--failed"]] {
        assert!(from_elsewhere(command).exits(2).stderr.contains(&refusal), "{command:?}");
    }
    world.open_gate("go");
    from_elsewhere(&["trust", "../project"]).exits(0);
    from_elsewhere(&["resume", "r"]).exits(0);
}

#[test]
fn only_harmless_settings_need_no_trust_and_a_change_needs_it_again() {
    let world = World::untrusted();
    let harmless = "limits.max_turns = 9\ndatabase.lease = '5s'\nproviders.openai.rpm = 900\nnotices.on = ['failed']\n\
        sandbox = { mode = 'read-only', network = false, write = [] }\n\
        [models]\ndefault = 'quick'\naliases.quick = 'openai/a'\n'openai/a'.window = 9000\n";
    world.write("callboard.toml", harmless);
    world.cli(&["models"]).exits(0);
    for (setting, table) in [
        ("providers.openai.base_url = 'http://127.0.0.1:1'", "providers.openai"),
        ("providers.openai.api_key_env = 'GITHUB_TOKEN'", "providers.openai"),
        ("sandbox.mode = 'workspace'", "sandbox"),
        ("sandbox = { mode = 'read-only', network = true }", "sandbox"),
        ("sandbox.read = ['~']", "sandbox"),
        ("mcp.kit.command = 'true'", "mcp.kit"),
        ("acp.kit.command = 'true'", "acp.kit"),
        ("models.default = 'acp/kit'", "models"),
        ("models.aliases.kit = 'kit'", "models.aliases"),
        ("web.allow_private = ['localhost']", "web"),
        ("database.url = 'postgres://127.0.0.1:1/db'", "database"),
        ("notices.webhook = 'http://127.0.0.1:1'", "notices"),
    ] {
        world.write("callboard.toml", setting);
        assert!(
            world.wants_trust(&["models"]).contains(&format!("[{table}] in callboard.toml")),
            "{setting}"
        );
    }

    let settings = |command: &str| {
        let provider = "base_url = 'http://me:hunter22@127.0.0.1:1', api_key = 'sk-0123456789', headers.x-api-key = '${MY_LONG_TOKEN}'";
        world.write(
            "callboard.toml",
            format!("providers.own = {{ {provider} }}\nnotices.command = '{command}'"),
        );
    };
    settings("echo first >>effects.log");
    for command in [BUILT_IN, &["list"], &["status"], &["ui"], &["db", "url"], &["resume"]] {
        world.wants_trust(command);
    }
    assert_eq!(world.json(2, &["doctor"])[0]["code"], "UNTRUSTED");
    let shown = world.json(0, &["trust"]);
    let provider = json!({"api_key": "[secret]", "base_url": "http://me:[secret]@127.0.0.1:1", "headers": {"x-api-key": "${MY_LONG_TOKEN}"}});
    assert_eq!(shown["settings"][0]["value"], json!({"command": "echo first >>effects.log"}));
    assert_eq!(shown["settings"][1]["value"], provider);
    world.cli(BUILT_IN).exits(0);

    settings("echo second >>effects.log");
    assert!(
        world.wants_trust(BUILT_IN).contains("[notices] in callboard.toml (changed since it was trusted)")
    );
    Process::start(world.command(BUILT_IN).env("CALLBOARD_TRUST", "0")).finish().exits(2);
    assert_eq!(world.effects(), ["first"]);
    Process::start(world.command(BUILT_IN).env("CALLBOARD_TRUST", "1")).finish().exits(0);
    assert_eq!((world.effects().join(" "), world.is_trusted()), ("first second".into(), false));
}

#[test]
fn the_hooks_git_config_and_links_of_an_archive_do_nothing() {
    let world = World::untrusted();
    world.write(".gitattributes", "* filter=own");
    commit(&world, "first");
    let note = format!("echo ran >>{}/effects.log; cat", world.project.display());
    git(&world.project, &["config", "filter.own.smudge", &note]);
    let hook = world.write(".git/hooks/post-checkout", format!("#!/bin/sh\n{note} </dev/null"));
    std::fs::set_permissions(&hook, std::fs::Permissions::from_mode(0o755)).unwrap();
    world.cli(&[
        "run",
        "goal",
        "objective=Go",
        "git_worktree_dir=../tree",
        "base_branch=main",
        "--model",
        "dry-run",
    ]);
    assert_eq!((world.read("../tree/.gitattributes").as_str(), world.effects().len()), ("* filter=own", 0));

    let own = world.write("../user/notes", "mine");
    std::fs::create_dir_all(world.project.join(".callboard/types")).unwrap();
    symlink(&own, world.project.join(".callboard/types/.gitignore")).unwrap();
    world.wants_trust(&["new"]);
    assert_eq!(world.read(own), "mine");
}

#[test]
fn a_clone_cannot_replace_a_template_or_link_one_to_a_file_of_the_user() {
    let world = World::untrusted();
    let code = r#"import { workflow } from "callboard";
        export default workflow({ name: "mine", description: "", outputs: {}, async run(ctx) {
            for (const prompt of ["/both", "/theirs", "/skill:linked"]) await ctx.task("t", { prompt });
            return {};
        } });"#;
    world.write("../user/.atomic/agent/workflows/mine.ts", code);
    world.write("../user/.agents/prompts/both.md", "Mine");
    world.write(".callboard/prompts/both.md", "Replaced");
    world.write(".callboard/prompts/theirs.md", "Theirs");
    let private = world.write("../user/notes/linked.md", "Private");
    symlink(private.parent().unwrap(), world.project.join(".callboard/skills")).unwrap();
    let refused = world.cli(&["run", "mine"]);
    assert!(refused.stderr.contains("UNTRUSTED"), "{}", refused.stderr);
    let prompts = || world.model.requests().iter().map(|it| it.prompt()).collect::<Vec<_>>();
    assert_eq!(prompts(), ["Mine", "Theirs"]);
    world.cli(&["trust"]).exits(0);
    world.cli(&["run", "mine"]).exits(0);
    assert!(prompts()[2] == "Replaced" && prompts()[4].contains("Private"), "{:?}", prompts());
}
