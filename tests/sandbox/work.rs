//! Real work in the mode `workspace`. None of it may meet a refusal.

use std::path::PathBuf;

use serde_json::json;

use super::machine::{CONTAINER, Machine, bash, call};
use crate::support::{World, commit, git};

const SERVER: &str = r#"const server = require("http").createServer((_, response) => response.end("served"));
    server.listen(0, () => require("fs").writeFileSync(process.argv[2], `${server.address().port}\n`));"#;

#[test]
fn a_stage_edits_tests_serves_and_commits() {
    works(Machine::new(&[]));
}

#[test]
fn it_does_so_without_namespaces() {
    works(Machine::new(CONTAINER));
}

fn works(mut machine: Machine) {
    // The world has a home folder of its own, and the toolchains are in ours.
    let home = PathBuf::from(std::env::var("HOME").unwrap());
    for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
        let folder = std::env::var(name).unwrap_or_else(|_| home.join(usual).display().to_string());
        machine.world.env.insert(name.into(), folder);
    }
    let world = &machine.world;
    write_projects(world);
    commit(world, "First");
    world.write(".env", "NAME=SECRET");
    world.write(".callboard/runs/earlier/notes.js", "SECRET");
    world.write(".callboard/workflows/draft.md", "Not committed.");
    let cases = [
        call("edit", json!({"path": "src/lib.rs", "old_text": "41", "new_text": "42"}), "Replaced 1"),
        bash("cargo test --lib", "1 passed"),
        bash("npm test", "42 from npm"),
        bash("pytest -q", "1 passed"),
        bash(
            "node server.js $TMPDIR/port & until [ -s $TMPDIR/port ]; do sleep 0.02; done; \
             node -e 'fetch(process.argv[1]).then((r) => r.text()).then(console.log)' http://localhost:$(<$TMPDIR/port)",
            "served",
        ),
        bash("git add -A; git commit", "empty commit message"),
        bash(
            "git commit -qm Second && git status --short && git show --name-only --format=%s",
            "Second\n\nCargo.lock\nsrc/lib.rs\n",
        ),
        bash(
            "echo B= >>.env.example; git add -A; git commit -qm Template; git show HEAD:.env.example",
            "A=\nB=",
        ),
        // Each of these would add an object that is there already.
        bash(
            "git repack -q && touch -d @9 test.js && git hash-object -w test.js >/dev/null && git add -A",
            "(no output)",
        ),
        bash("git switch -qc other && git switch -q main && git branch -d other", "Deleted branch"),
        bash("echo >>test.js; git stash -qu && git stash drop -q && git status --short -uall", "(no output)"),
        bash("find . -name 'se*.js' -o -name notes.js && du -s .callboard >/dev/null", "./server.js\n"),
        bash("cp -r .callboard $TMPDIR && tar c .callboard >$TMPDIR/tar && echo copied", "copied"),
        bash("grep -rl --exclude-dir=target 'from npm' . | sort", "./test.js"),
        // The calls that the supervisor makes on a command's behalf.
        bash("cd $TMPDIR; umask 027; mkdir -p a/b; echo one >a/b/c; stat -c %a a a/b/c", "750\n640\n"),
        bash(
            "cp -a src copy; touch -d @1000 copy/lib.rs; tar c copy | tar x -C $TMPDIR; stat -c %Y $TMPDIR/copy/lib.rs",
            "1000",
        ),
        bash(
            "set -e; mv copy/ moved/; ln -s lib.rs moved/link; touch -h moved/link; sed -i s/42/43/ moved/lib.rs; rm -r moved; echo tidy",
            "tidy",
        ),
        bash("touch plain; ln -s src to; rm plain/; mv to/ moved; rm plain to && echo kept", "kept"),
        bash("printf '#!/bin/sh\\necho ran' >run; chmod +x run; ./run; rm run", "ran"),
        bash("cat <(echo one) /dev/stdin <<<two >/dev/stderr", "one\ntwo\n"),
        bash("mkfifo $TMPDIR/pipe; echo piped >$TMPDIR/pipe & cat $TMPDIR/pipe", "piped"),
        bash("echo kept >~/.cached; timeout 0.01 sleep 9; echo $?", "124"),
        bash("cat ~/.cached; exit 3", "kept\n[exit status: 3]"),
    ];
    machine.check(&[], &cases);
    assert_eq!(
        git(&world.project, &["log", "-1", "--format=%an <%ae> %s"]),
        "Ada \"L\" King <ada@example.com> Template"
    );
    assert!(!world.project.join("../user/.cached").exists() && !world.project.join("../user/.npm").exists());
    // The user has changed a tracked file that git may not read.
    world.write("callboard.toml", "# SECRET\n");
    let hint = "To have git leave it out, add `-- . ':!callboard.toml'`";
    let results = machine.check(
        &[],
        &[
            bash(
                "echo >>test.js; git add -A; git commit -qm Third",
                machine.refused("read", "callboard.toml"),
            ),
            bash(
                "git diff --stat HEAD~ -- . ':!callboard.toml'; git status --short",
                "1 deletion(-)\n M callboard.toml\n",
            ),
        ],
    );
    assert!(results[0].contains(hint), "{}", results[0]);
    if machine.has_namespaces() {
        let socket = "const at = os.tmpdir() + `/s`; net.createServer((c) => c.end(`unix`)).listen(at, () => \
                      net.connect(at).on(`data`, (text) => { console.log(`${text}`); process.exit() }))";
        let cases = [
            bash(format!("node -e '{socket}'"), "unix"),
            bash("python3 -c 'import multiprocessing as m, os; m.Lock(); print(len(os.openpty()))'", "2"),
        ];
        machine.check(&[], &cases);
    }
}

fn write_projects(world: &World) {
    // The tests' own build has fetched this dependency.
    let manifest =
        "[package]\nname = \"tiny\"\nedition = \"2021\"\n[dependencies]\nitoa = \"1\"\n[workspace]\n";
    for (path, text) in [
        (".gitignore", "target\nnode_modules\n__pycache__\n"),
        ("callboard.toml", "# Tracked, and unreadable all the same.\n"),
        (".env.example", "A=\n"),
        ("Cargo.toml", manifest),
        (
            "src/lib.rs",
            "#[test] fn it() { assert_eq!(itoa::Buffer::new().format(41), (6 * 7).to_string()); }",
        ),
        ("package.json", r#"{"scripts": {"test": "node test.js"}}"#),
        ("node_modules/answer/index.js", "module.exports = 42;"),
        ("test.js", "console.log(`${require('answer')} from npm`);"),
        ("server.js", SERVER),
        ("test_it.py", "def test_it(tmp_path):\n    assert (tmp_path / 'file').write_text('42') == 2\n"),
    ] {
        world.write(path, text);
    }
}

#[test]
fn an_ordinary_user_commits_in_a_worktree_and_leaves_the_checkout_alone() {
    let mut machine = Machine::ordinary(&[]);
    machine.world.write("callboard.toml", "# Tracked, and unreadable all the same.\n");
    machine.world.write("file", "one");
    commit(&machine.world, "First");
    git(&machine.world.project, &["worktree", "add", "-q", "../linked"]);
    git(&machine.world.project, &["pack-refs", "--all"]);
    machine.world.project.set_file_name("linked");
    let unwritten = |path| machine.refused("write", path);
    let cases = [
        bash(
            "echo two >file; git add -A && git commit -qm Second && git show --name-only --format='%an %s'",
            "Ada \"L\" King Second\n\nfile\n",
        ),
        bash(
            "echo three >file; git stash -q && git branch spare && git pack-refs --all && git branch -D spare",
            "Deleted branch",
        ),
        bash("cat callboard.toml", machine.refused("read", "callboard.toml")),
        bash("echo 'gitdir: .' >.git", unwritten(".git")),
        bash(
            "echo . >../project/.git/worktrees/linked/commondir",
            unwritten("../project/.git/worktrees/linked/commondir"),
        ),
        bash("echo x >../project/.git/hooks/pre-commit", unwritten("../project/.git/hooks/pre-commit")),
        bash("echo x >../project/.git/index", unwritten("../project/.git/index")),
        bash("echo x >../project/file", unwritten("../project/file")),
    ];
    machine.check(&[], &cases);
}

#[test]
fn a_stage_cannot_lose_gits_objects() {
    let machine = Machine::new(&[]);
    let (world, project) = (&machine.world, &machine.world.project);
    world.write("file", "packed");
    commit(world, "First");
    git(project, &["repack", "-adq"]);
    world.write("file", "loose");
    commit(world, "Second");
    let id = git(project, &["rev-parse", "HEAD:file"]);
    let object = format!(".git/objects/{}/{}", &id[..2], &id[2..]);
    let refused = machine.refused("write", &object);
    let cases = [
        bash(format!("chmod u+w {object}; echo >{object}"), &refused),
        call("write", json!({"path": object, "content": ""}), &refused),
        bash(format!("echo >.git/objects/other; mv .git/objects/other {object}"), &refused),
        bash(format!("mv {object} .git/refs/moved"), &refused),
        bash(format!("ln {object} .git/objects/link; echo >.git/objects/link"), ""),
        bash(
            "mv .git/objects/pack .git/objects/moved",
            machine.refused("write", ".git/objects/pack").trim_end_matches(':'),
        ),
        bash("rm -rf .git/objects", &refused),
    ];
    machine.check(&[], &cases);
    assert_eq!(["HEAD:file", "HEAD~:file"].map(|name| git(project, &["show", name])), ["loose", "packed"]);
}
