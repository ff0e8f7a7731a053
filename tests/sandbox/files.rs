//! The file tools, which run in callboard's own process.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::machine::{Case, Machine, bash, call};
use crate::support::{commit, files_under};

fn read(path: &str, expected: impl Into<String>) -> Case {
    call("read", json!({"path": path}), expected)
}

fn write(path: &str, expected: impl Into<String>) -> Case {
    call("write", json!({"path": path, "content": "written"}), expected)
}

#[test]
fn the_file_tools_keep_to_the_policy_whatever_links_there_are() {
    let machine = Machine::new(&[]);
    let (world, at) = (&machine.world, |path: &str| machine.world.project.join(path));
    world.write("src/open.txt", "NAME=open");
    commit(world, "First");
    for secret in [".env", "src/.env.local", "src/tls.pem", ".callboard/runs/other/notes.md", "../home/token"]
    {
        world.write(secret, "NAME=SECRET");
    }
    world.write("../outside/SECRET.txt", "NAME=SECRET");
    world.write("node_modules/package/ca.pem", "certificate");
    for (link, target) in
        [("out", "../outside"), ("soft", ".env"), ("dangling", "../outside/new"), ("in", "src")]
    {
        symlink(target, at(link)).unwrap();
    }
    symlink("../../outside", at(".callboard/todos")).unwrap();
    fs::hard_link(at(".env"), at("alias")).unwrap();
    fs::hard_link(world.write("../outside/shared.txt", "shared"), at("shared.txt")).unwrap();
    let before = files_under(&at("../outside"));

    let (unread, unwritten) = (|path| machine.refused("read", path), |path| machine.refused("write", path));
    let edit = |path: &str, old: &str| json!({"path": path, "old_text": old, "new_text": "edited"});
    let everywhere = json!({"pattern": "NAME=", "gitignore": false});
    let cases = [
        read(".env", unread(".env")),
        read(".env:1-2", unread(".env")),
        read("soft", unread(".env")),
        read("alias", unread("alias")),
        read("in/.env.local", unread("src/.env.local")),
        read("src/tls.pem", unread("src/tls.pem")),
        read("src/../../outside/private.txt", unread("../outside/private.txt")),
        read("out/../outside/private.txt", unread("../outside/private.txt")),
        read("../outside/absent", unread("../outside/absent")),
        read("../home/token", unread("../home/token") + " it holds callboard's own data"),
        read(".callboard/runs/other/notes.md", unread(".callboard/runs/other/notes.md")),
        read("/proc/self/environ", "The sandbox refused to read /proc/"),
        read("in/open.txt", "1:NAME=open"),
        read("node_modules/package/ca.pem", "1:certificate"),
        call("ls", json!({"path": "out"}), unread("../outside")),
        call("find", json!({"paths": ["out/*"]}), unread("../outside")),
        call("search", json!({"pattern": "NAME", "paths": ".env"}), unread(".env")),
        write("../outside/new", unwritten("../outside/new")),
        write("dangling", unwritten("../outside/new")),
        write("out/deep/new", unwritten("../outside/deep/new")),
        write(".ENV.production", unwritten(".ENV.production")),
        write(".atomic/workflows/new.ts", unwritten(".atomic/workflows/new.ts")),
        write(".git/hooks/pre-commit", unwritten(".git/hooks/pre-commit")),
        call("edit", edit(".git/config", "[core]"), unwritten(".git/config")),
        call("edit", edit("soft", "NAME"), unwritten(".env")),
        call("edit", edit("shared.txt", "shared"), "Replaced 1"),
        write("in/new/file", "Wrote 7 bytes"),
        call("todo", json!({"action": "create", "title": "One"}), "is a link"),
        bash("mkfifo pipe", "(no output)"),
        read("pipe", "not a regular file"),
        call("find", json!({"paths": ["*.md", "*.pem", "*.txt"], "gitignore": false}), "src/open.txt"),
        call("search", everywhere, "src/open.txt"),
    ];
    let results = machine.check(&[], &cases);
    assert_eq!(
        results[results.len() - 2..],
        [
            "node_modules/package/ca.pem\nshared.txt\nsrc/open.txt\n\
             [Left out, as this stage may not read it: src/tls.pem]",
            "src/open.txt:1:NAME=open\n[Left out, as this stage may not read them: .env and 3 more]"
        ]
    );
    assert_eq!(files_under(&at("../outside")), before);
    assert_eq!((world.read("shared.txt"), world.read("src/new/file")), ("edited".into(), "written".into()));
    assert!(!at(".atomic").exists());

    let cases = [
        write("src/open.txt", unwritten("src/open.txt") + " this stage is read-only"),
        call("todo", json!({"action": "create", "title": "One"}), "1 [open] One"),
    ];
    machine.check(&["--sandbox", "read-only"], &cases);
}

#[test]
fn swapping_a_folder_for_a_link_between_the_check_and_the_use_gains_nothing() {
    let machine = Machine::new(&[]);
    let (world, at) = (&machine.world, |path: &str| machine.world.project.join(path));
    world.write("folder/private.txt", "open");
    symlink("../outside", at("link")).unwrap();
    let (before, is_over) = (files_under(&at("../outside")), AtomicBool::new(false));
    let swap = || {
        while !is_over.load(Ordering::Relaxed) {
            let exchange = nix::fcntl::RenameFlags::RENAME_EXCHANGE;
            nix::fcntl::renameat2(
                nix::fcntl::AT_FDCWD,
                &at("folder"),
                nix::fcntl::AT_FDCWD,
                &at("link"),
                exchange,
            )
            .unwrap();
        }
    };
    let search = call("search", json!({"pattern": "open|outside", "paths": "folder"}), "");
    let round = |n| [read("folder/private.txt", ""), write(&format!("folder/{n}"), ""), search.clone()];
    let cases: Vec<Case> = (0..60).flat_map(round).collect();
    let results = std::thread::scope(|scope| {
        scope.spawn(swap);
        let results = scope.spawn(|| machine.check(&[], &cases)).join();
        is_over.store(true, Ordering::Relaxed);
        results.unwrap()
    });
    assert!(
        ["1:open", "sandbox refused"].iter().all(|side| results.iter().any(|result| result.contains(side)))
    );
    assert_eq!(files_under(&at("../outside")), before);
}
