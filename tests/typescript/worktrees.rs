//! Git worktrees, asked for from a file.

use serde_json::json;

use super::*;
use crate::support::Reply;

#[test]
fn stages_work_in_reusable_and_temporary_worktrees() {
    let world = world();
    world.model.script(|request| match request.turn() {
        0 => Reply::call(
            "bash",
            json!({"command": "echo changed >made.txt; test -L linked && echo linked; pwd"}),
        ),
        _ => Reply::text(request.last().trim()),
    });
    world.write(".gitignore", "linked\n");
    world.write("linked/file", "");
    world.write("part/file", "");
    world.write(
        ".atomic/extensions/workflow/config.json",
        r#"{"worktree": {"symlinkDirectories": ["linked"]}}"#,
    );
    world.flow(
        "main",
        r#"import path from "node:path";
        import { setupGitWorktree } from "callboard";
        const beside = (name) => path.resolve("..", name);
        const bound = flow("bound", async (ctx) => [ctx.cwd, (await ctx.task("t", { prompt: "x" })).text], {
            inputs: { dir: Type.String() }, worktreeFromInputs: { gitWorktreeDir: "dir" },
        });
        export default flow("main", async (ctx) => {
            const setUp = () => setupGitWorktree({ gitWorktreeDir: "../kept", cwd: ctx.cwd });
            assert.deepEqual(setUp(), { worktreeRoot: beside("kept"), cwd: beside("kept"), repositoryRoot: ctx.cwd, created: true });
            assert.equal(setUp().created, false);
            assert.throws(() => setupGitWorktree({ gitWorktreeDir: "inside", cwd: ctx.cwd }));
            assert.equal((await ctx.task("kept", { prompt: "x", gitWorktreeDir: "../kept" })).text, beside("kept"));
            await assert.rejects(ctx.task("escapes", { prompt: "x", gitWorktreeDir: "../kept", output: "../out.md" }));
            assert.deepEqual((await ctx.workflow(bound, { inputs: { dir: "../bound" } })).outputs.seen, [beside("bound"), beside("bound")]);
            assert.equal((await ctx.workflow(bound, { inputs: { dir: " " } })).outputs.seen[0], ctx.cwd);
            const inside = (cwd) => ctx.task("moved", { prompt: "x", gitWorktreeDir: "../kept", cwd });
            assert.equal((await inside(path.resolve("part"))).text, beside("kept/part"));
            await assert.rejects(inside(".."));
            await assert.rejects(ctx.task("both", { prompt: "x", gitWorktreeDir: "../kept", worktree: true }));
            fs.rmSync("made.txt");

            const [one, bare] = await ctx.parallel([{ name: "with space", output: "answer.md" }, { name: "bare", artifacts: false }], { task: "x", worktree: true });
            const [{ kind, taskName, filesChanged, path: patch }] = one.artifacts;
            assert.deepEqual([kind, taskName, filesChanged, bare.artifacts], ["diff", "with space", 1, undefined]);
            assert.match(fs.readFileSync(patch, "utf8"), /\+changed/);
            assert.match(bare.text, /^linked\n/);
            return one.text.match(/saved to: (.*) \(/)[1];
        });"#,
    );
    commit(&world, "Start");
    let answer = seen(world.json(0, RUN));
    assert!(world.read(text(&answer)).starts_with("linked\n"));
    assert_eq!(git(&world.project, &["status", "--porcelain"]), "");
    assert_eq!(git(&world.project, &["worktree", "list"]).lines().count(), 3);
}

#[test]
fn a_temporary_worktree_starts_at_its_base_with_included_files_and_hooks() {
    let world = world();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "cat version.txt local.txt hooks/note"})),
        _ => Reply::text(request.last().trim()),
    });
    let files = [
        (".gitignore", "local.txt\nhooks\n"),
        (".worktreeinclude", "local.txt\n"),
        ("local.txt", "included "),
        ("hooks/note", "hooked"),
    ];
    files.into_iter().chain([("version.txt", "old ")]).for_each(|(file, text)| drop(world.write(file, text)));
    world.main(
        r#"return (await ctx.task("t", { prompt: "x", worktree: true, baseBranch: "earlier" })).text;"#,
    );
    commit(&world, "Start");
    git(&world.project, &["config", "core.hooksPath", "hooks"]);
    git(&world.project, &["branch", "earlier"]);
    world.write("version.txt", "new ");
    git(&world.project, &["commit", "-qam", "Move on"]);
    assert_eq!(seen(world.json(0, RUN)), "old included hooked");
    world.write("version.txt", "uncommitted");
    assert_has(&world.json(1, &["run", "main"])["error"]["message"], "changes");
}
