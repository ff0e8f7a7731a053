//! Help, completions, `db` and `doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::assert_has;
use crate::support::World;

#[test]
fn every_command_has_an_example_and_completes() {
    let world = World::new();
    let (help, completions) = (world.cli(&["--help"]).exits(0), world.cli(&["completions", "fish"]).exits(0));
    let listed = help.stdout.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names: Vec<_> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"run"), "{}", help.stdout);
    for name in names.into_iter().filter(|name| *name != "help") {
        let help = world.cli(&[name, "--help"]).exits(0).stdout;
        assert_has(
            help.split_once("Example").map_or("", |(_, examples)| examples),
            &[&format!("callboard {name}")],
        );
        assert_has(&completions.stdout, &[&format!("-a \"{name}\"")]);
    }
    assert_has(&world.cli(&[]).exits(2).stderr, &["Commands:"]);
    assert_eq!(
        world.cli(&["--version"]).exits(0).stdout,
        concat!("callboard ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[test]
fn bash_completes_options_whatever_the_program_is_called() {
    let mut world = World::new();
    let callboard = std::mem::replace(&mut world.binary, "bash".into());
    let press_tab = r#"
        eval "$("./$0" completions bash)"
        COMP_WORDS=("$0" run --max-c) COMP_CWORD=2
        "$(complete -p "$0" | sed 's/.*-F \([^ ]*\).*/\1/')" "$0" --max-c run
        echo "${COMPREPLY[@]}"
    "#;
    for name in ["callboard", "my-app"] {
        symlink(&callboard, world.project.join(name)).unwrap();
        assert_eq!(world.cli(&["-c", press_tab, name]).exits(0).stdout, "--max-cost\n", "{name}");
    }
}

#[test]
fn the_private_postgres_starts_and_stops() {
    let world = World::with_private_postgres();
    let running = |action| world.json(0, &["db", action])["running"] == true;
    assert_eq!(["status", "start", "start", "status"].map(running), [false, true, true, true]);
    assert_eq!(world.sql("SHOW fsync"), ["on"]);
    assert_eq!(["stop", "stop", "status"].map(running), [false; 3]);
}

#[test]
fn a_url_is_printed_without_its_password() {
    let url = "postgres://me:opensesame@127.0.0.1:1/runs?password=opensesame&sslmode=require";
    let printed = World::new().with_env("CALLBOARD_DATABASE_URL", url).cli(&["db", "url"]).exits(0).stdout;
    assert_eq!(printed, "postgres://me@127.0.0.1:1/runs?sslmode=require\n");
}

#[test]
fn doctor_names_what_is_wrong() {
    let world = World::new();
    assert_has(&world.cli(&["doctor"]).exits(0).stdout, &["ok       database", "openai/scripted"]);
    let world = world.without_env("OPENAI_BASE_URL").without_env("CALLBOARD_MODEL");
    assert_has(&world.cli(&["doctor"]).exits(5).stdout, &["failed   model", "ANTHROPIC_API_KEY"]);
    world.write("callboard.toml", "[limit]");
    assert_eq!(world.json(2, &["doctor"])[0]["code"], "CONFIG_INVALID");
}

#[test]
fn doctor_warns_of_a_node_that_cannot_run_workflow_files() {
    let world = World::new();
    assert_has(&world.cli(&["doctor"]).exits(0).stdout, &["ok       node", "ok       npm"]);
    let node = world.write("bin/node", "#!/bin/sh\necho v18.1.0\n");
    fs::set_permissions(&node, Permissions::from_mode(0o755)).unwrap();
    let world = world.with_env("PATH", node.parent().unwrap().display());
    assert_has(&world.cli(&["doctor"]).exits(0).stdout, &["warning  node", "20 or newer", "warning  npm"]);
}
