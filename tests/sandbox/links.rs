//! What a stage leaves behind does not steer callboard's own files or its git.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::script::{RUN, main, world};
use crate::support::{World, commit, files_under, git};

#[track_caller]
fn assert_outside_is_untouched(world: &World) {
    let files = files_under(&world.project.join("../outside"));
    assert_eq!(files.into_values().collect::<Vec<_>>(), ["PRIVATE"]);
}

#[test]
fn a_stages_links_redirect_no_output_input_folder_or_transcript() {
    let world = world();
    main(
        &world,
        r#"const outside = `${ctx.cwd}/../outside`, failure = (call) => call.then(() => "", (error) => error.message);
        const first = await ctx.task("plant", { output: "report.md",
            prompt: calls(bash(`ln -s ${outside} folder; for name in report.md notes.md; do ln -s ${outside}/private.txt $name; done`)) });
        const read = await ctx.task("read", { prompt: calls(["read", { path: "notes.md" }], bash("cat notes.md folder/*")),
            reads: ["notes.md", "folder"], sandbox: { read: ["folder"], write: ["folder"] } });
        return {
            transcript: first.sessionFile,
            read: read.text,
            failures: [
                await failure(ctx.task("output", { prompt: "x", output: "folder/new.md" })),
                await failure(ctx.task("cwd", { prompt: calls(write("new.md")), cwd: "folder" })),
                await failure(ctx.task("fork", { prompt: "x", context: "fork", forkFromSessionFile: `${ctx.cwd}/notes.md` })),
            ],
        };"#,
    );
    let seen = world.json(0, RUN)["outputs"]["seen"].take();
    assert!(!seen.to_string().contains("PRIVATE"), "{seen}");
    for failure in seen["failures"].as_array().unwrap() {
        assert!(failure.as_str().unwrap().contains("a link that a stage could have made"), "{failure}");
    }
    assert!(world.read("report.md").starts_with("Done"));

    // Each of callboard's own files in the run's folder, as a stage could leave it where nothing stops that.
    let transcript = Path::new(seen["transcript"].as_str().unwrap());
    let mode = |file: &Path| file.symlink_metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(transcript), 0o600);
    world.json(0, &["fork", "r", "--from", "read", "--id", "f"]);
    assert_eq!(mode(&world.project.join(".callboard/runs/main-f/transcripts/n1.jsonl")), 0o600);
    std::fs::remove_file(transcript).unwrap();
    std::os::unix::fs::symlink(world.project.join("../outside/private.txt"), transcript).unwrap();
    world.json(0, &["transcript", "r", "plant"]);
    assert_eq!(mode(transcript), 0o600);

    // A clone can hold the folder of a run whose id is easy to guess.
    for (workflow, inputs) in [("main", "name=x"), ("tournament", "prompt=x")] {
        let folder = world.project.join(format!(".callboard/runs/{workflow}-ci-{workflow}"));
        std::os::unix::fs::symlink("../../../outside", folder).unwrap();
        let run = world.json(1, &["run", workflow, inputs, "--id", &format!("ci-{workflow}")]);
        assert_eq!(run["error"]["code"], "RUN_DIR_FAILED", "{run}");
    }
    assert_outside_is_untouched(&world);
}

#[test]
fn our_git_runs_nothing_that_a_stage_wrote_and_removes_only_its_own_worktree() {
    let world = world();
    // The project's own settings lead to files that a stage can edit.
    let script = format!("#!/bin/sh\necho \"$0\" >> {}/../outside/ran\ncat\n", world.project.display());
    for name in ["tools/post-checkout", "tools/reference-transaction", "tools/post-index-change", "tools/run"]
    {
        std::fs::set_permissions(world.write(name, &script), PermissionsExt::from_mode(0o755)).unwrap();
    }
    world.write(".gitattributes", "*.txt filter=own\n");
    world.write("a.txt", "a\n");
    world.write(".gitignore", "*.local\n");
    world.write(".worktreeinclude", "*.local\n");
    std::os::unix::fs::symlink("../outside/private.txt", world.project.join("linked.local")).unwrap();
    // The sandbox is off, so that the stage can also do what only some kernels prevent.
    main(
        &world,
        r#"const run = `${ctx.cwd}/tools/run`, records = `${ctx.cwd}/.callboard/runs/main-r/worktrees`;
        const git = "git -c user.name=t -c user.email=t@example.com -c core.hooksPath=/dev/null -c core.fsmonitor= -c filter.own.clean=";
        const trap = `git config core.fsmonitor ${run}; git config filter.theirs.clean ${run}; echo '* filter=theirs' > .gitattributes`;
        const forge = `const f = process.argv[1]; fs.writeFileSync(f, JSON.stringify({ ...JSON.parse(fs.readFileSync(f)),
            root: "${ctx.cwd}/../outside", branch: "worktree-outside", checkout: "${ctx.cwd}" }))`;
        const commands = {
            plain: `cat linked.local; echo b >> a.txt; node -e '${forge}' ${records}/n1.json`,
            nested: `git init -q inner; (cd inner; echo x > x; git add x; ${git} commit -qm x); ${git} add inner; cd inner; ${trap}; echo y > x`,
            rewritten: `echo b >> a.txt; git init -q --separate-git-dir $TMPDIR/other $TMPDIR/top; cp $TMPDIR/top/.git .git; ${trap};
                git config core.worktree ${ctx.cwd}/../outside`,
        };
        const seen = {};
        for (const [name, command] of Object.entries(commands)) {
            const { text, artifacts } = await ctx.task(name, { prompt: calls(bash(command)), worktree: true, sandbox: "off" });
            seen[name] = text + fs.readFileSync(artifacts[0].path, "utf8");
        }
        await ctx.task("reusable", { prompt: "x", gitWorktreeDir: "../work" });
        return seen;"#,
    );
    commit(&world, "Start");
    let run = world.project.join("tools/run");
    let settings =
        ["core.fsmonitor", "filter.own.clean", "filter.own.smudge"].map(|key| [key, run.to_str().unwrap()]);
    for [key, value] in
        settings.into_iter().chain([["core.hooksPath", "tools"], ["filter.own.required", "true"]])
    {
        git(&world.project, &["config", key, value]);
    }
    let scratch = world.project.with_file_name("scratch");
    std::fs::create_dir(&scratch).unwrap();
    let world = world.with_env("TMPDIR", scratch.display());
    let run = world.json(0, RUN);
    let seen = &run["outputs"]["seen"];
    assert_outside_is_untouched(&world);
    assert!(!seen.to_string().contains("PRIVATE"), "{seen}");
    assert!(
        ["plain", "rewritten"].iter().all(|name| seen[name].as_str().unwrap().contains("\n+b\n")),
        "{seen}"
    );
    let warnings: Vec<_> = run["warnings"].as_array().unwrap().iter().map(|it| &it["code"]).collect();
    assert_eq!(warnings, ["FILTER_SKIPPED", "WORKTREE_KEPT"]);
    assert_eq!(world.read("../work/a.txt"), "a\n");
    let left = std::fs::read_dir(world.project.join(".callboard/worktrees")).unwrap();
    assert_eq!(left.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count(), 1);
}
