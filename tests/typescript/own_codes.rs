//! A workflow's own error is an ordinary failure, even with one of callboard's codes.

use callboard_engine::Code;
use serde_json::json;
use strum::VariantArray;

use super::*;

#[test]
fn no_code_that_a_workflow_throws_steers_its_run_live_or_in_a_replay() {
    let typescript = world();
    typescript.flow(
        "lookalikes",
        r#"export default flow("lookalikes", async (ctx) => {
            const seen = [];
            for (const code of ctx.inputs.codes) {
                const fail = () => { effect(code); throw Object.assign(new Error("own"), { code }) };
                const options = { once: true, failureMode: "return", retriesAllowed: true, maxAttempts: 2, intervalMs: 1 };
                const { error, attempts } = await ctx.tool(code, {}, fail, options);
                seen.push(`${error.code} ${attempts}`);
            }
            await ctx.tool("last", {}, () => {
                if (!isOpen("mended")) throw Object.assign(new Error("own"), { code: "CALL_CHANGED" });
            });
            return seen;
        }, { inputs: { codes: Type.Array(Type.String()) } });"#,
    );
    let codes: Vec<&str> = Code::VARIANTS.iter().map(Code::as_ref).collect();
    let input = format!("codes={}", json!(codes));
    for world in [typescript, World::with_fixture()] {
        let failed = world.cli(&["run", "lookalikes", &input, "--id", "r"]).exits(1);
        let said = failed.stdout + &failed.stderr;
        assert!(said.contains("error[CALL_CHANGED]: own") && said.contains("resume it with"), "{said}");

        world.open_gate("mended");
        let seen = seen(world.json(0, &["resume", "r", "--retry-unknown"]));
        assert_eq!(seen, codes.iter().map(|code| format!("{code} 2")).collect::<Value>());
        // Each was retried once, and none ran again on the resume.
        assert_eq!(world.effects(), codes.iter().flat_map(|&code| [code; 2]).collect::<Vec<_>>());
    }
}
