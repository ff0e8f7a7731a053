//! Prompts that name a skill or a template.

use serde_json::json;

use super::*;
use crate::support::Reply;

#[test]
fn a_prompt_that_names_a_file_is_expanded_and_any_other_is_sent_as_written() {
    let world = world();
    world.model.script(|request| Reply::text(request.last()));
    world.write(
        ".atomic/prompts/fix.md",
        "---\r\ndescription: x\r\n---\r\n$2|$1|${3:-none}|${@:2}|${@:1:1}|$@|$9",
    );
    world.write(".pi/prompts/fix.md", "Outranked");
    world.write(".callboard/prompts/plain.md", "Be brief.\n");
    world.write(".agents/skills/team/folder/SKILL.md", "---\nname: \"audit\"\n---\nLook twice.");
    let seen = world.completes(
        r#"const ask = async (prompt, options) => (await ctx.task("t", { prompt, ...options })).text;
        for (const prompt of ["/skill:none x", "/none x", "/../prompts/fix", "see /fix", "/fix/x"]) assert.equal(await ask(prompt), prompt);
        assert.equal(await ask("/fix", { expandPromptTemplates: false }), "/fix");
        assert.equal((await ctx.chain([{ name: "c", previous: "/fix", prompt: "{previous}" }]))[0].text, "/fix");
        const steps = [{ name: "a", prompt: "Translate {task}" }, { name: "b", expandPromptTemplates: false }];
        assert.deepEqual((await ctx.parallel(steps, { task: "/fix" })).map(({ text }) => text), ["Translate /fix", "/fix"]);
        return [
            await ask(`/fix "a b" $1`),
            await ctx.stage("s").prompt("/plain it's late"),
            (await ctx.parallel([{ name: "p" }], { task: "/skill:audit src" }))[0].text.replace(ctx.cwd, ""),
        ];"#,
    );
    let skill = "<skill name=\"audit\">\nIts paths start at /.agents/skills/team/folder.\n\nLook twice.\n</skill>\n\nsrc";
    assert_eq!(seen, json!([r#"$1|a b|none|$1|a b|"a b" $1|"#, "Be brief.\n\nit's late", skill]));
}
