//! Branches that make like calls, or await something outside `ctx`, each keep their own results.

use serde_json::json;

use super::changes::{END, edited, prompts, warnings};
use super::*;

/// Runs `body` for Acme and Bolt at once. Bolt's first result comes after Acme has finished.
fn branches(body: &str) -> String {
    format!(
        r#"const found = {{}};
        await Promise.all(["Acme", "Bolt"].map(async (c) => {{ {body} if (c === "Acme") fs.writeFileSync("done", ""); }}));
        return found;"#
    )
}

const AFTER_ACME: &str = r#"async () => {
    while (c === "Bolt" && !fs.existsSync("done")) await new Promise((go) => setTimeout(go, 5));
}"#;

#[test]
fn like_calls_go_to_their_own_branches_after_an_edit() {
    let body = |version: u32, between: &str| {
        branches(&format!(
            r#"await ctx.tool("start", {{ c, version: c === "Acme" ? {version} : 1 }}, {AFTER_ACME}); {between}
            found[c] = await ctx.tool("latest", {{}}, () => (effect("latest"), c));"#
        ))
    };
    // Bolt's addition ends first, so it comes to its like call first.
    let addition = r#"await ctx.tool("added", { c }, async () => {
        while (c === "Acme" && !found.Bolt) await new Promise((go) => setTimeout(go, 5));
    });"#;
    for after in [body(2, ""), body(1, addition)] {
        let world = world();
        edited(&world, &body(1, ""), &after);
        assert_eq!(seen(world.json(0, RESUME)), json!({"Acme": "Acme", "Bolt": "Bolt"}));
        assert_eq!(world.count("latest"), 2);
    }
}

#[test]
fn a_branch_that_awaits_a_timer_keeps_its_like_calls_and_its_random_ids() {
    let world = world();
    let body = branches(&format!(
        r#"await ctx.tool("start", {{ c }}, {AFTER_ACME});
        await new Promise((go) => setTimeout(go, c === "Acme" ? 50 : 0));
        const id = crypto.randomUUID();
        found[c] = await ctx.tool("latest", {{}}, () => c);
        await ctx.task("write", {{ prompt: `${{c}} ${{id}}` }});"#
    ));
    edited(&world, &body, &body);
    let run = world.json(0, RESUME);
    assert_eq!((warnings(&run).len(), prompts(&world).len()), (0, 2));
    assert_eq!(seen(run), json!({"Acme": "Acme", "Bolt": "Bolt"}));
}

#[test]
fn like_calls_that_nothing_tells_apart_are_marked() {
    let latest = r#"found[c] = await ctx.tool("latest", {}, () => c);"#;
    let after_tool = |name| branches(&format!(r#"await ctx.tool("{name}", {{ c }}, () => c); {latest}"#));
    let raced = r#"const found = {};
        await Promise.all(["Acme", "Bolt"].map(async (c) => {
            await fs.promises.stat(".");
            found[c] = await ctx.tool("latest", {}, async () => {
                effect("latest");
                while (fs.readFileSync("effects.log", "utf8") === "latest\n") await new Promise(setImmediate);
                return c;
            });
        }));"#;
    for (before, after) in [(after_tool("fetch"), after_tool("load")), (raced.into(), raced.into())] {
        let world = world();
        edited(&world, &before, &after);
        assert!(warnings(&world.json(0, RESUME)).contains(&"CALL_AMBIGUOUS"), "{after}");
    }
}

#[test]
fn like_calls_that_timers_have_reordered_are_marked_and_those_of_one_branch_are_not() {
    // Bolt's wait ends only when Acme has its result, and on the resume the other way round.
    let raced = |call: &str, halts: bool| {
        format!(
            r#"const [found, first] = [{{}}, isOpen("end") ? "Bolt" : "Acme"];
            await Promise.all(["Acme", "Bolt"].map(async (c) => {{
                do await sleep(); while (c !== first && !(first in found && (isOpen("end") || !{halts})));
                found[c] = await {call};
                if ({halts} && !isOpen("end")) await gate("end");
            }}));"#
        )
    };
    let latest = r#"ctx.tool("latest", {}, () => c)"#;
    let child = r#"ctx.workflow(flow("child", (ctx) => ctx.tool("latest", {}, () => c)))"#;
    let poll = r#"ctx.tool("poll", {}, () => Math.random())"#;
    let rounds = |round: &str| {
        format!(
            r#"for (let i = 0; i < 4; i++) {{ {round}; if (i === 1 && !isOpen("end")) await gate("end"); }}"#
        )
    };
    for (body, is_marked) in [
        (raced(latest, true), true),
        (raced(latest, false), true),
        (raced(child, true), true),
        (rounds(&format!("await {poll}")), false),
        (rounds(&format!("await sleep(); await fs.promises.stat('.'); await {poll}")), false),
        (rounds(&format!("await Promise.all([{poll}, {poll}]); await sleep()")), false),
    ] {
        let world = world();
        let body = format!("const sleep = () => new Promise((go) => setTimeout(go, 5)); {body}");
        edited(&world, &body, &body);
        let expected = Vec::from_iter(is_marked.then_some("CALL_AMBIGUOUS"));
        assert_eq!(warnings(&world.json(0, RESUME)), expected, "{body}");
    }
}

#[test]
fn a_loop_that_sleeps_beside_another_branch_keeps_every_round() {
    let world = world();
    // The other branch ends in the second sleep, which on a replay would be long after its result was ready.
    let body = r#"const pages = [];
        const until = async (isOver) => { while (!isOver()) await new Promise((go) => setTimeout(go, 5)); };
        const page = async () => {
            while (pages.push(await ctx.tool("next", {}, () => pages.length + 1)) < 3) await new Promise((go) => setTimeout(go, 1300));
        };
        await Promise.all([page(), ctx.tool("other", {}, () => until(() => pages.length > 1))]);
        return pages;"#;
    edited(&world, body, body);
    let run = world.json(0, RESUME);
    assert_eq!((warnings(&run).len(), seen(run)), (0, json!([1, 2, 3])));
}

/// Passes each company on through one file, to a call that is the same for all.
fn through_a_file(companies: &str, call: &str) -> String {
    format!(
        r#"const found = {{}};
        for (const c of {companies}) {{
            const fetch = () => (assert(c !== "Acme" || isOpen("Acme")), fs.writeFileSync("page.txt", c));
            try {{ await ctx.tool("fetch", {{ c }}, fetch); }} catch {{ continue; }}
            found[c] = {call};
        }}
        return found;"#
    )
}

const PARSE: &str =
    r#"await ctx.tool("parse", { file: "page.txt" }, () => fs.readFileSync("page.txt", "utf8"))"#;

#[test]
fn a_retried_round_of_a_loop_does_not_take_a_later_one_s_like_call() {
    let stage =
        |options| format!(r#"(await ctx.task("sum", {{ prompt: "Sum up page.txt", {options} }})).text"#);
    for (call, requests) in [(PARSE.into(), 0), (stage(""), 3), (stage("reads: ['page.txt']"), 3)] {
        let world = world();
        let page = world.project.join("page.txt");
        world.model.script(move |_| crate::support::Reply::text(std::fs::read_to_string(&page).unwrap()));
        let body = through_a_file(r#"["Acme", "Bolt", "Cobb"]"#, &call);
        world.main(&body.replace(
            "return found",
            r#"await ctx.tool("end", {}, () => assert(isOpen("end"))); return found"#,
        ));
        world.json(1, RUN);
        world.open_gate("Acme");
        world.json(1, RESUME);
        world.open_gate("end");
        assert_eq!(seen(world.json(0, RESUME)), json!({"Acme": "Acme", "Bolt": "Bolt", "Cobb": "Cobb"}));
        assert_eq!(prompts(&world).len(), requests);
    }
}

#[test]
fn a_tool_that_follows_a_changed_one_is_marked() {
    let world = world();
    edited(&world, &through_a_file(r#"["Bolt"]"#, PARSE), &through_a_file(r#"["Cobb"]"#, PARSE));
    assert_eq!(warnings(&world.json(0, RESUME)), ["TOOL_REUSED"]);
}

#[test]
fn like_calls_that_are_redone_after_replayed_tools_are_marked() {
    let world = world();
    let body = |verb| {
        let call =
            format!(r#"(await ctx.task("sum", {{ prompt: "{verb} page.txt", reads: ["page.txt"] }})).text"#);
        through_a_file(r#"["Bolt", "Cobb"]"#, &call)
    };
    edited(&world, &body("Read"), &body("Study"));
    assert!(warnings(&world.json(0, RESUME)).contains(&"CALL_AMBIGUOUS"));
}

#[test]
fn a_prompt_may_hold_a_tool_s_outcome() {
    let world = world();
    let body = r#"const outcome = await ctx.tool("look", {}, () => 1, { failureMode: "return" });
        await ctx.task("explain", { prompt: JSON.stringify(outcome) });
        return outcome.cached;"#;
    edited(&world, body, body);
    assert_eq!((seen(world.json(0, RESUME)), prompts(&world).len()), (json!(true), 1));
}

#[test]
fn a_fork_whose_id_may_be_an_edited_word_is_marked() {
    let world = world();
    let write = |style| {
        world.main(&format!(
            r#"effect(ctx.runId); await ctx.task("write", {{ prompt: "Use style {style}" }});
            await ctx.task("last", {{ prompt: "Sign" }});"#
        ));
    };
    write("v3");
    world.json(0, &["run", "main", "--id", "v3"]);
    assert_eq!(warnings(&world.json(0, &["fork", "v3", "--from", "last", "--id", "v5"])), [""; 0]);
    write("v4");
    assert_eq!(warnings(&world.json(0, &["fork", "v3", "--from", "last", "--id", "v4"])), ["CALL_AMBIGUOUS"]);
}

#[test]
fn a_stage_that_gets_anothers_random_file_name_is_marked() {
    let world = world();
    let body = |companies| {
        format!(
            r#"for (const [c, file] of {companies}.map((c) => [c, crypto.randomUUID()])) {{
                await ctx.tool("download", {{ c, file }}, () => fs.writeFileSync(file, c));
                await ctx.task("study", {{ prompt: `Read ${{file}}` }});
            }}"#
        )
    };
    edited(&world, &body(r#"["Acme", "Bolt"]"#), &body(r#"["Bolt"]"#));
    assert_eq!(warnings(&world.json(0, RESUME)), ["STAGE_REUSED", "RESULTS_UNUSED"]);
}

#[test]
fn a_random_id_that_has_moved_is_not_given_twice() {
    let world = world();
    let write = |between: &str| {
        world.main(&format!(
            r#"const ids = [];
            await ctx.tool("first", {{}}, () => 1); {between}
            ids.push(crypto.randomUUID());
            await ctx.tool("use", ids, () => assert(isOpen("use")));
            {END} return ids;"#
        ));
    };
    let added = r#"await ctx.tool("added", {}, () => 1);"#;
    for between in ["", added] {
        write(between);
        world.json(1, if between.is_empty() { RUN } else { RESUME });
    }
    write(&format!("ids.push(crypto.randomUUID()); {added}"));
    ["use", "end"].into_iter().for_each(|gate| world.open_gate(gate));
    let ids = seen(world.json(0, RESUME));
    assert_ne!(ids[0], ids[1]);
}
