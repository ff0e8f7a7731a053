//! The usual mistakes in a first workflow file.

use super::*;

#[test]
fn a_call_of_the_wrong_shape_shows_the_right_one() {
    let world = world();
    world.completes(
        r#"assert.throws(() => workflow({ outputs: {}, run() {} }), /description is required/);
        assert.throws(() => workflow({ description: "", run() {} }), /outputs is required/);
        await assert.rejects(ctx.task("a", "Say hi"), /takes \(name, \{prompt/);
        await assert.rejects(ctx.parallel(["Say hi"]), /takes \(\[\{name, prompt/);
        await assert.rejects(ctx.parallel([Promise.resolve()]), /\{name, prompt\}/);
        await assert.rejects(ctx.task("a", { prompt: "x", schema: { score: Type.Number() } }), /Type.Object/);
        await ctx.tool("work", {}, () => 1);"#,
    );
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_result_that_is_pasted_into_a_prompt_gets_a_warning() {
    let world = world();
    world.completes(
        r#"const draft = await ctx.task("draft", { prompt: "Write" });
        await ctx.task("good", { prompt: `Shorten ${draft.text}` });
        await ctx.task("bad", { prompt: `Shorten ${draft}` });"#,
    );
    let warnings = world.status("r")["warnings"].take();
    assert_eq!(warnings.as_array().unwrap().len(), 1);
    assert_eq!(warnings[0]["code"], "OBJECT_IN_PROMPT");
}

#[test]
fn check_takes_a_name_as_run_does() {
    let world = world();
    world.main("await ctx.task('a', { prompt: 'x' });");
    assert_eq!(world.json(0, &["check", "main"])["file"], ".callboard/workflows/main.ts");
    assert_eq!(world.json(2, &["check", "tournament"])["error"]["code"], "WORKFLOW_NOT_FOUND");
}

#[test]
fn a_resume_says_what_to_do_about_a_file_that_has_moved() {
    let world = world();
    world.main("await ctx.tool('t', {}, () => assert.ok(isOpen('mended')));");
    world.json(1, RUN);
    let [old, new] =
        ["main", "moved"].map(|name| world.project.join(format!(".callboard/workflows/{name}.ts")));
    std::fs::rename(&old, &new).unwrap();
    assert_has(&world.json(2, RESUME)["error"]["help"], "link that path");
    std::os::unix::fs::symlink(new, old).unwrap();
    world.open_gate("mended");
    world.json(0, RESUME);
}
