//! Stages in git worktrees, on real repositories.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{assert_error, commit, found, git, never};
use crate::support::{Process, Reply, World};

/// A repository whose branch `old` is one commit behind `main`.
fn repository() -> World {
    let world = World::with_fixture();
    world.write(".gitignore", "node_modules/\n*.env\n");
    world.write("src/a.txt", "old\n");
    commit(&world, "Begin");
    git(&world.project, &["branch", "old"]);
    world.write("src/a.txt", "new\n");
    commit(&world, "Go on");
    world
}

/// Has the model run `command`, and answer with what that printed.
fn runs(world: &World, command: &'static str) {
    world.model.script(move |request| match request.texts("tool").pop() {
        None => Reply::call("bash", json!({"command": command})),
        Some(printed) => Reply::text(printed.trim()),
    });
}

fn beside(world: &World, name: &str) -> PathBuf {
    world.project.with_file_name(name)
}

fn isolated(world: &World, inputs: &[&str]) -> Value {
    found(world, &[&["run", "isolated"], inputs].concat())[0].take()
}

/// The temporary worktrees that there are.
fn temporaries(world: &World) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(world.project.join(".callboard/worktrees")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

#[track_caller]
fn assert_nothing_is_left(world: &World) {
    assert_eq!(temporaries(world), [] as [PathBuf; 0]);
    assert_eq!(git(&world.project, &["worktree", "list"]).lines().count(), 1);
    assert_eq!(git(&world.project, &["branch", "--list", "worktree-*"]), "");
    assert_eq!(git(&world.project, &["status", "--porcelain", "--untracked-files=no"]), "");
}

/// The paths that the warnings of `run` with this code end in.
fn named_in(run: &Value, code: &str) -> Vec<String> {
    let warnings = run["warnings"].as_array().unwrap().iter().filter(|warning| warning["code"] == code);
    warnings.map(|it| it["message"].as_str().unwrap().rsplit_once(" in ").unwrap().1.to_owned()).collect()
}

/// Checks that the run `r` names this many patches, each of which makes `half.txt`.
#[track_caller]
fn assert_half_is_saved(world: &World, count: usize) -> Vec<String> {
    let patches = named_in(&world.status("r"), "WORKTREE_PATCH");
    assert_eq!(patches.len(), count, "{patches:?}");
    for patch in &patches {
        assert_eq!(git(&world.project, &["apply", "--numstat", patch]), "1\t0\thalf.txt");
    }
    patches
}

fn fails_half_done(world: &World, command: &'static str, status: u16) {
    world.model.script(move |request| match request.turn() {
        0 => Reply::call("bash", json!({"command": command})),
        _ => Reply::refusal(status, "no"),
    });
}

/// Starts a run whose stage has written a file in its temporary worktree, and waits for the model.
fn start_half_done(world: &World) -> Process {
    world.model.script(|request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "echo half > half.txt"})),
        _ => never(),
    });
    let process = world.start(&["run", "isolated", "temporary=true", "--id", "r"]);
    world.model.until_requests(2);
    process
}

#[test]
fn ignored_files_outlast_a_temporary_worktree_and_caches_do_not() {
    let world = repository();
    world.write(".gitignore", "out/\n*.env\n");
    world.write(".worktreeinclude", "*.env\n");
    commit(&world, "Ignore more");
    world.write("same.env", "same");
    world.write("edited.env", "old");
    runs(
        &world,
        "mkdir -p out/deep out/node_modules out/build && echo report > out/deep/report.md && echo new > edited.env \
         && touch out/node_modules/x out/build/CACHEDIR.TAG \
         && mkdir .cache && echo '*' > .cache/.gitignore && touch .cache/CACHEDIR.TAG .cache/x && echo done",
    );
    isolated(&world, &["temporary=true", "--id", "r"]);
    assert_nothing_is_left(&world);
    let saved = Path::new(&named_in(&world.status("r"), "WORKTREE_IGNORED")[0]).join("n1.1");
    assert_eq!(world.read(saved.join("out/deep/report.md")), "report\n");
    assert_eq!(world.read(saved.join("edited.env")), "new\n");
    assert_eq!(crate::support::files_under(&saved).len(), 2);
}

#[test]
fn a_reusable_worktree_is_made_once_and_kept() {
    let world = repository();
    runs(&world, "cat src/a.txt; echo more >> src/a.txt");
    let inputs = ["dir=../my work; $(true)", "base=old", "output=answer.md"];
    assert!(isolated(&world, &inputs)["text"].as_str().unwrap().starts_with("old\n\nOutput saved"));
    isolated(&world, &inputs);
    let worktree = beside(&world, "my work; $(true)");
    assert_eq!(world.read(worktree.join("answer.md")), "old\nmore");
    assert_eq!(world.read("src/a.txt"), "new\n");
    std::fs::remove_dir_all(&worktree).unwrap();
    assert_eq!(isolated(&world, &inputs[..1])["text"], "new");
}

#[test]
fn a_stage_s_folder_is_mapped_into_the_worktree() {
    let mut world = repository();
    runs(&world, "pwd");
    let (worktree, top) = (beside(&world, "work"), world.project.clone());
    world.project.push("src");
    for (cwd, expected) in
        [(Path::new("."), worktree.join("src")), (Path::new(".."), worktree.clone()), (&top, worktree)]
    {
        assert_eq!(
            isolated(&world, &["dir=../work", &format!("cwd={}", cwd.display())])["text"],
            json!(expected)
        );
    }
}

#[test]
fn what_would_not_be_isolated_is_refused_before_any_request() {
    let world = repository();
    std::os::unix::fs::symlink(&world.project, beside(&world, "alias")).unwrap();
    std::os::unix::fs::symlink(beside(&world, "user"), world.project.join("way-out")).unwrap();
    commit(&world, "Link");
    std::fs::create_dir(beside(&world, "other")).unwrap();
    git(&beside(&world, "other"), &["init", "-q"]);
    for (inputs, code, problem) in [
        (&["dir= "][..], "INVALID_WORKTREE", "blank"),
        (&["dir=."], "INVALID_WORKTREE", "in the checkout"),
        (&["dir=src/work"], "INVALID_WORKTREE", "in the checkout"),
        (&["dir=../alias/work"], "INVALID_WORKTREE", "in the checkout"),
        (&["dir=../user"], "INVALID_WORKTREE", "not a worktree"),
        (&["dir=../other"], "INVALID_WORKTREE", "not a worktree"),
        (&["dir=../work", "base=--orphan"], "INVALID_WORKTREE", "names no commit"),
        (&["dir=../work", "cwd=../user"], "INVALID_WORKTREE", "outside the worktree"),
        (&["dir=../work", "cwd=way-out"], "INVALID_WORKTREE", "outside the worktree"),
        (&["dir=../fresh", "output=way-out/a.md"], "INVALID_WORKTREE", "outside the worktree"),
        (&["dir=../work", "output=../a.md"], "INVALID_WORKTREE", "outside the worktree"),
        (&["dir=../work", "temporary=true"], "INVALID_OPTION", "both"),
        (&["temporary=true", "output=../a.md"], "INVALID_OPTION", "outside its worktree"),
        (&["temporary=true", "cwd=way-out"], "INVALID_OPTION", "a link that a stage could have made"),
        (&["temporary=true", "cwd=../user"], "INVALID_WORKTREE", "not in one"),
        (&["temporary=true", "base=--help"], "INVALID_WORKTREE", "names no commit"),
    ] {
        assert_error(&world.json(1, &[&["run", "isolated"], inputs].concat()), code, problem);
    }
    world.write("src/a.txt", "unsaved\n");
    assert_error(&world.json(1, &["run", "isolated", "temporary=true"]), "INVALID_WORKTREE", "has changes");
    assert_eq!(world.model.requests().len(), 0);
}

#[test]
fn an_input_moves_a_run_and_its_children_into_a_worktree() {
    let world = repository();
    runs(&world, "cat src/a.txt");
    let expected = |name| json!([beside(&world, name), "old"]);
    assert_eq!(found(&world, &["run", "bound", "dir=../work", "base=old"]), expected("work"));
    let inputs = r#"inputs={"dir":"../own","base":"old"}"#;
    assert_eq!(found(&world, &["run", "bound-in-child", inputs])["found"], expected("own"));
    assert_eq!(found(&world, &["run", "bound", "dir= "]), json!([world.project, "new"]));
}

#[test]
fn a_run_s_worktree_is_checked_before_a_launch_or_resume_changes_anything() {
    let world = repository();
    assert_error(&world.json(2, &["run", "bound", "dir=../work", "base=nope"]), "INVALID_WORKTREE", "nope");
    assert_eq!(world.json(0, &["status"]), json!([]));
    world.model.script(|_| Reply::refusal(400, "no"));
    world.json(1, &["run", "bound", "dir=../work", "--id", "r"]);
    std::fs::remove_file(beside(&world, "work/.git")).unwrap();
    assert_error(&world.json(2, &["resume", "r"]), "INVALID_WORKTREE", "not a worktree");
    assert_error(&world.status("r"), "CHILD_FAILED", "no");
    std::fs::remove_dir_all(beside(&world, "work")).unwrap();
    runs(&world, "cat src/a.txt");
    assert_eq!(found(&world, &["resume", "r"])[1], "new");
}

#[test]
fn temporary_worktrees_leave_only_their_patches_and_outputs() {
    let world = repository();
    for (path, text) in [
        (".worktreeinclude", "*.env\nnotes.md\n"),
        ("src/key.env", "K"),
        ("node_modules/m", "M"),
        ("notes.md", "N"),
    ] {
        world.write(path, text);
    }
    runs(
        &world,
        "cat src/key.env node_modules/m; test -e notes.md && echo copied; echo more >> src/a.txt; \
         git -c user.name=t -c user.email=t@example.com commit -qam More; printf '\\0' > blob",
    );
    let inputs = ["temporary=true", "copies=3", "output=out/a.md", r#"reads=["src/a.txt","notes.md"]"#];
    let results = found(&world, &[&["run", "isolated", "--id", "r"], &inputs[..]].concat());
    assert_nothing_is_left(&world);
    for (result, node) in results.as_array().unwrap().iter().zip(["n1", "n2", "n3"]) {
        assert_eq!(world.read(format!(".callboard/runs/isolated-r/{node}/out/a.md")), "KM");
        let diff = &result["artifacts"][0];
        assert_eq!([&diff["filesChanged"], &diff["insertions"], &diff["deletions"]], [2, 1, 0], "{diff}");
        assert_eq!([&diff["kind"], &diff["taskName"]], ["diff", "fix the bug"]);
        let name = diff["branch"].as_str().unwrap().strip_prefix("worktree-").unwrap();
        let top = world.project.display();
        let reads =
            format!("[Read from: {top}/.callboard/worktrees/{name}/src/a.txt, {top}/notes.md]\n\nFix");
        assert_eq!(world.model.asked(&reads).len(), 2);
    }
    git(&world.project, &["apply", results[0]["artifacts"][0]["path"].as_str().unwrap()]);
    assert_eq!(
        [world.read("src/a.txt"), world.read("blob"), world.read("node_modules/m")],
        ["new\nmore\n", "\0", "M"]
    );
}

#[test]
fn a_temporary_worktree_starts_from_its_base_or_else_from_origin() {
    let world = repository();
    runs(&world, "cat src/a.txt");
    let plain = |base: &[&str]| isolated(&world, &[&["temporary=true", "artifacts=false"], base].concat());
    assert_eq!(plain(&["base=old"]), json!({"text": "old", "artifacts": []}));
    git(&world.project, &["clone", "-q", "--bare", "--branch", "old", ".", "../origin"]);
    git(&world.project, &["remote", "add", "origin", beside(&world, "origin").to_str().unwrap()]);
    assert_eq!(plain(&[])["text"], "old");
}

#[test]
fn a_temporary_worktree_outlasts_a_crash_and_a_quit() {
    let world = repository();
    start_half_done(&world).crash();
    let process = world.start(&["resume", "r"]);
    world.model.until_requests(3);
    process.signal(nix::sys::signal::Signal::SIGTERM);
    process.finish().exits(3);
    world.model.script(|_| Reply::text("done"));
    assert_eq!(found(&world, &["resume", "r"])[0]["artifacts"][0]["filesChanged"], 1);
    assert_eq!(world.model.requests().pop().unwrap().turn(), 1);
    assert_nothing_is_left(&world);
}

#[test]
fn a_stage_whose_temporary_worktree_is_gone_starts_over() {
    let world = repository();
    start_half_done(&world).crash();
    std::fs::remove_dir_all(&temporaries(&world)[0]).unwrap();
    runs(&world, "ls");
    let run = world.json(0, &["resume", "r"]);
    assert_eq!([&run["outputs"]["found"][0]["text"], &run["warnings"][0]["code"]], ["src", "WORKTREE_GONE"]);
    let fresh = &world.model.requests()[2];
    assert_eq!((fresh.texts("user"), fresh.turn()), (vec!["Fix".to_owned()], 0));
    assert_nothing_is_left(&world);
}

#[test]
fn a_failure_leaves_a_patch_for_a_temporary_worktree_and_a_resume_starts_over() {
    let world = repository();
    fails_half_done(&world, "echo half > half.txt", 400);
    let printed = world.cli(&["run", "isolated", "temporary=true", "--id", "r"]).exits(1).stderr;
    let patch = assert_half_is_saved(&world, 1).remove(0);
    assert!(printed.contains(&patch), "{printed}");
    assert_nothing_is_left(&world);
    runs(&world, "ls");
    assert_eq!(found(&world, &["resume", "r"])[0]["text"], "src");
    assert!(world.read(patch).contains("+half"));
    let fresh = &world.model.requests()[2];
    assert_eq!((fresh.texts("user"), fresh.turn()), (vec!["Fix".to_owned()], 0));
}

#[test]
fn a_cancel_leaves_a_patch_for_a_temporary_worktree_with_or_without_an_owner() {
    for has_owner in [true, false] {
        let world = repository();
        let process = Some(start_half_done(&world)).filter(|_| has_owner);
        assert_eq!(temporaries(&world).len(), 1);
        world.json(0, &["cancel", "r"]);
        process.map(|process| process.finish().exits(1));
        assert_nothing_is_left(&world);
        assert_half_is_saved(&world, 1);
    }
}

#[test]
fn stages_that_fail_fast_skips_leave_their_patches() {
    let (world, half_done) = (repository(), AtomicUsize::new(0));
    world.model.script(move |request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "echo half > half.txt"})),
        _ if half_done.fetch_add(1, SeqCst) == 2 => Reply::refusal(400, "no"),
        _ => never(),
    });
    let run = world.json(1, &["run", "isolated", "temporary=true", "copies=3", "--id", "r"]);
    assert_eq!(run["counts"]["skipped"], 2);
    assert_half_is_saved(&world, 3);
    assert_nothing_is_left(&world);
}

#[test]
fn a_blocked_run_keeps_its_temporary_worktree_for_the_resume() {
    let world = repository();
    fails_half_done(&world, "echo half > half.txt", 401);
    world.json(3, &["run", "isolated", "temporary=true", "--id", "r"]);
    world.model.script(|_| Reply::text("done"));
    assert_eq!(found(&world, &["resume", "r"])[0]["artifacts"][0]["filesChanged"], 1);
    assert_nothing_is_left(&world);
}

#[test]
fn a_worktree_whose_patch_cannot_be_saved_is_kept() {
    let world = repository();
    fails_half_done(&world, "echo half > half.txt; rm .git", 400);
    let run = world.json(1, &["run", "isolated", "temporary=true", "--id", "r", "--sandbox", "off"]);
    assert_error(&world.json(1, &["resume", "r"]), "INVALID_WORKTREE", "lost its .git");
    assert_eq!(world.read(Path::new(&named_in(&run, "WORKTREE_KEPT")[0]).join("half.txt")), "half\n");
}

/// A repository with the submodule `lib`.
fn with_submodule() -> World {
    let world = repository();
    git(&world.project, &["clone", "-q", "--bare", ".", "../lib"]);
    let url = beside(&world, "lib");
    git(
        &world.project,
        &["-c", "protocol.file.allow=always", "submodule", "-q", "add", url.to_str().unwrap()],
    );
    commit(&world, "Add lib");
    world
}

/// It makes a `.git`, which no confined stage may.
const CHECK_OUT: &str = "git -c protocol.file.allow=always submodule -q update --init";

#[test]
fn a_worktree_with_work_in_a_submodule_or_nested_repository_is_kept() {
    let commit = "git add .; git -c user.name=t -c user.email=t@example.com commit -qm Half";
    for command in [
        "echo half > lib/half.txt".to_owned(),
        format!("{CHECK_OUT}; echo half > lib/half.txt"),
        format!("{CHECK_OUT}; cd lib; echo half > half.txt; {commit}"),
        format!("git init -q new; cd new; echo half > half.txt; {commit}"),
    ] {
        for (exit, last) in [(0, Reply::text("done")), (1, Reply::refusal(400, "no"))] {
            let (world, call) = (with_submodule(), Reply::call("bash", json!({"command": command})));
            world.model.script(move |request| if request.turn() == 0 { call.clone() } else { last.clone() });
            let run = world.json(exit, &["run", "isolated", "temporary=true", "--sandbox", "off"]);
            let kept = named_in(&run, "WORKTREE_KEPT");
            assert_eq!(kept.len(), 1, "{command}: {run}");
            let file = if command.contains("lib") { "lib/half.txt" } else { "new/half.txt" };
            assert_eq!(world.read(Path::new(&kept[0]).join(file)), "half\n");
        }
    }
}

#[test]
fn a_submodule_that_is_only_read_keeps_no_worktree() {
    let world = with_submodule();
    for command in ["echo read".to_owned(), format!("{CHECK_OUT} && test -e lib/src/a.txt && echo read")] {
        world.model.script(move |request| match request.turn() {
            0 => Reply::call("bash", json!({"command": command})),
            _ => Reply::text(request.last().trim()),
        });
        let run = world.json(0, &["run", "isolated", "temporary=true", "--sandbox", "off"]);
        assert_eq!([&run["outputs"]["found"][0]["text"], &run["warnings"]], [&json!("read"), &json!([])]);
        assert_nothing_is_left(&world);
    }
}
