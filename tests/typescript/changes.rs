//! A saved result goes only to its own call, and a changed call is never a silent repeat.

use serde_json::json;

use super::*;
use crate::support::{Reply, Request};

pub(super) const END: &str = r#"await ctx.tool("gate", {}, () => gate("end"));"#;

/// Runs `before` until it has made all its calls, kills it, and leaves `after` in its place.
pub(super) fn edited(world: &World, before: &str, after: &str) {
    let write =
        |body| world.main(&format!("const seen = await (async () => {{ {body} }})(); {END} return seen;"));
    write(before);
    crash_at_end(world);
    write(after);
}

pub(super) fn prompts(world: &World) -> Vec<String> {
    world.model.requests().iter().map(Request::last).collect()
}

pub(super) fn warnings(run: &Value) -> Vec<&str> {
    run["warnings"].as_array().unwrap().iter().map(|warning| text(&warning["code"])).collect()
}

/// Gives the error of a command that has to block the run before anything is run or paid for.
#[track_caller]
pub(super) fn blocks(world: &World, command: &[&str]) -> Value {
    let before = (world.effects(), prompts(world));
    let mut run = world.json(3, command);
    assert_eq!((&run["error"]["code"], &run["resumable"]), (&json!("CALL_CHANGED"), &json!(true)), "{run}");
    assert_eq!((world.effects(), prompts(world)), before);
    run["error"].take()
}

pub(super) const REDO: &[&str] = &["resume", "r", "--redo-changed"];
const KEEP: &[&str] = &["resume", "r", "--keep-changed"];

#[test]
fn a_retried_fetch_gets_its_own_summary_and_the_others_are_not_paid_for_again() {
    for fetch in ["await fetch(c)", "await fetched[c]"] {
        let world = world();
        world.main(&format!(
            r#"const fetch = (c) => ctx.tool("fetch", {{ c }}, () => assert(c !== "Acme" || isOpen("Acme")) ?? c);
            const [found, fetched] = [{{}}, {{}}];
            if ({fetch:?}.includes("fetched")) {{
                for (const c of ["Acme", "Bolt", "Cobb"]) await (fetched[c] = fetch(c)).catch(() => {{}});
            }}
            for (const c of ["Acme", "Bolt", "Cobb"]) {{
                try {{ {fetch} }} catch {{ continue }}
                found[c] = (await ctx.task("summarise", {{ prompt: c }})).text;
            }}
            return found;"#
        ));
        world.json(1, RUN);
        world.open_gate("Acme");
        let run = world.json(0, RESUME);
        assert_eq!(seen(run), json!({"Acme": "re: Acme", "Bolt": "re: Bolt", "Cobb": "re: Cobb"}));
        assert_eq!(prompts(&world), ["Bolt", "Cobb", "Acme"]);
    }
}

pub(super) fn charge(arguments: &str) -> String {
    format!(
        r#"return ctx.tool("charge", {arguments}, () => (effect("charged"), {arguments}), {{ once: true }});"#
    )
}

#[test]
fn a_once_tool_with_other_arguments_blocks_until_a_person_chooses() {
    let (before, after) = (charge("{ amount: 10 }"), charge(r#"{ amount: 10, currency: "EUR" }"#));
    for (choice, charges, result) in
        [(REDO, 2, json!({"amount": 10, "currency": "EUR"})), (KEEP, 1, json!({"amount": 10}))]
    {
        let world = world();
        edited(&world, &before, &after);
        let error = blocks(&world, RESUME);
        assert_has(&error["message"], r#"from `{"amount":10}` to `{"amount":10,"currency":"EUR"}`"#);
        assert_has(&error["help"], "resume r --redo-changed");
        blocks(&world, RUN);
        assert_eq!((seen(world.json(0, choice)), world.count("charged")), (result, charges));
    }
}

#[test]
fn a_call_added_or_removed_before_a_once_tool_does_not_hide_its_change() {
    let first = r#"await ctx.task("first", { prompt: "first" });"#;
    let world = world();
    edited(&world, &format!("{first} {}", charge("{ amount: 10 }")), &charge("{ amount: 11 }"));
    blocks(&world, RESUME);
    world.main(&format!(r#"await ctx.tool("new", {{}}, () => 1); {}"#, charge("{ amount: 11 }")));
    blocks(&world, RESUME);
}

#[test]
fn a_once_tool_blocks_if_a_retry_may_have_changed_its_arguments() {
    let world = world();
    world.main(
        r#"const extra = await ctx.tool("extra", {}, () => assert(isOpen("extra")) ?? 5).catch(() => 0);
        await ctx.tool("charge", { amount: 10 + extra }, () => effect("charged"), { once: true });"#,
    );
    world.json(1, RUN);
    world.open_gate("extra");
    assert_has(&blocks(&world, RESUME)["message"], r#"{"amount":15}"#);
}

#[test]
fn a_worker_blocks_on_any_changed_call_and_a_resume_then_redoes_it() {
    for call in [
        r#"(await ctx.task("plan", { prompt: "@" })).text"#,
        r#"await ctx.tool("note", ["@"], () => "re: @")"#,
    ] {
        let world = world();
        let write =
            |word| world.main(&format!("const seen = {}; {END} return seen;", call.replace('@', word)));
        write("old");
        world.json(0, &[RUN, &["--queue", "q"]].concat());
        let worker = world.start(&["worker", "--queue", "q"]);
        world.until_effect("end");
        worker.crash();
        write("new");
        let _worker = world.start(&["worker", "--queue", "q"]);
        assert_has(&blocks(&world, &["wait", "r"])["message"], "new");
        world.open_gate("end");
        world.json(0, RESUME);
        assert_eq!(seen(world.json(0, &["wait", "r"])), "re: new");
    }
}

#[test]
fn a_body_that_reads_outside_ctx_blocks_on_a_stage_and_runs_a_tool() {
    let world = world();
    let read = |file| format!("fs.readFileSync({file:?}, 'utf8')");
    let body = format!(
        r#"const note = {}; return [await ctx.tool("note", [note], () => note), (await ctx.task("plan", {{ prompt: {} }})).text];"#,
        read("note"),
        read("topic")
    );
    ["note", "topic"].into_iter().for_each(|file| drop(world.write(file, "old")));
    edited(&world, &body, &body);
    ["note", "topic"].into_iter().for_each(|file| drop(world.write(file, "new")));
    let error = blocks(&world, RESUME);
    assert_has(
        &error["message"],
        r#"the stage "plan" is not the call that n2 saved: its prompt changed from `old` to `new`"#,
    );
    assert_has(&error["help"], "read something outside `ctx`");
    let kept = world.json(0, KEEP);
    assert_eq!(
        (warnings(&kept), &kept["outputs"]["seen"]),
        (vec!["CALL_KEPT", "STAGE_REUSED"], &json!(["new", "re: old"]))
    );
}

#[test]
fn a_stage_is_redone_when_anything_that_shapes_its_answer_changes() {
    let schema = |more| format!("schema: Type.Object({{ a: Type.String(){more} }})");
    let tool = |text| {
        format!(
            r#"customTools: [{{ name: "t", description: "{text}", parameters: Type.Object({{}}), execute() {{}} }}]"#
        )
    };
    let cases = [
        (schema(""), schema(", b: Type.String()"), true),
        (schema(""), schema(", c: Type.Optional(Type.String())"), false),
        (String::new(), schema(""), true),
        (r#"tools: ["read"]"#.into(), r#"tools: ["read", "ls"]"#.into(), true),
        (r#"tools: ["ls", "read"]"#.into(), r#"tools: ["read", "ls"]"#.into(), false),
        (tool("old"), tool("new"), true),
        (String::new(), r#"thinkingLevel: "high""#.into(), true),
        (r#"model: "openai/a:low""#.into(), r#"model: "openai/a:high""#.into(), true),
        (r#"model: "openai/a""#.into(), r#"model: "openai/b""#.into(), false),
        (String::new(), r#"cwd: "gates""#.into(), true),
    ];
    let body = |after: bool| {
        let options = cases.iter().map(|case| if after { &case.1 } else { &case.0 });
        let steps =
            options.zip(0..).map(|(options, n)| format!(r#"{{ name: "s{n}", prompt: "{n}", {options} }}"#));
        format!("return (await ctx.parallel([{}]))[0].structured;", steps.collect::<Vec<_>>().join(","))
    };
    let world = world();
    world.model.script(|request| match request.0.to_string() {
        asked if asked.contains(r#""required":["a","b"]"#) => Reply::structured(json!({"a": "a", "b": "b"})),
        _ if request.tools().contains(&"structured_output") => Reply::structured(json!({"a": "a"})),
        _ => Reply::text("text"),
    });
    edited(&world, &body(false), &body(true));
    let plan = world.json(0, &["fork", "r", "--changed", "--dry-run"]).to_string();
    let run = world.json(0, RESUME);
    for ((before, after, is_redone), n) in cases.iter().zip(0..) {
        assert_eq!(
            world.model.asked(&n.to_string()).len(),
            1 + usize::from(*is_redone),
            "{before} to {after}"
        );
        assert_eq!(
            plan.contains(&format!("\"s{n}\"")),
            *is_redone || after.contains("openai/b"),
            "{after}: {plan}"
        );
    }
    assert_eq!(warnings(&run), ["MODEL_CHANGED", "CALLS_REDONE"]);
    assert_has(&run["warnings"], "s3 (its tools changed since n4)");
    assert_eq!(seen(run), json!({"a": "a", "b": "b"}));
    assert_eq!(world.json(0, &["stage", "r", "s0"])["value"], json!({"a": "a", "b": "b"}));
}

#[test]
fn stages_that_differ_only_in_their_model_or_folder_keep_their_own_answers() {
    let world = world();
    world.model.script(|request| {
        Reply::text(format!("{} {}", request.model(), request.texts("system")[0].contains("/lib")))
    });
    let body = |order: &str| {
        format!(
            r#"const all = [{{ model: "openai/a" }}, {{ model: "openai/b" }}, {{ model: "openai/b", cwd: ".callboard/workflows/lib" }}], found = [];
        for (const at of {order}) found[at] = (await ctx.task("ask", {{ prompt: "Ask", ...all[at] }})).text;
        return found;"#
        )
    };
    edited(&world, &body("[0, 1, 2]"), &body("[2, 1, 0]"));
    assert_eq!(seen(world.json(0, RESUME)), json!(["a false", "b false", "b true"]));
    assert_eq!(prompts(&world).len(), 3);
}

#[test]
fn a_corrected_prompt_is_sent_alone_and_gets_the_resumes_message() {
    for call in [r#"ctx.task("ask", { prompt: "@" })"#, r#"ctx.stage("ask").prompt("@")"#] {
        let world = world();
        world.model.script(|request| match request.texts("user").contains(&"bad".to_owned()) {
            true => Reply::refusal(400, "not that"),
            false => Reply::text("fine"),
        });
        world.main(&format!("await {};", call.replace('@', "bad")));
        world.json(1, RUN);
        world.main(&format!("await {};", call.replace('@', "good")));
        world.json(0, &[RESUME, &["--message", "Be brief"]].concat());
        assert_eq!(world.model.requests().pop().unwrap().texts("user"), ["good", "Be brief"]);
        assert_eq!(world.json(0, &["stage", "r", "ask"])["text"], "fine");
    }
}

#[test]
fn a_changed_turn_goes_on_from_the_turns_before_it_and_those_after_are_redone() {
    let world = world();
    world.model.script(|request| Reply::text(request.texts("user").join("+")));
    let body = |second| {
        format!(
            r#"const talk = ctx.stage("talk");
        return [await talk.prompt("a"), await talk.prompt("{second}"), await talk.prompt("c")];"#
        )
    };
    edited(&world, &body("b"), &body("B"));
    assert_eq!(seen(world.json(0, RESUME)), json!(["a", "a+B", "a+B+c"]));
    assert_eq!(prompts(&world), ["a", "b", "c", "B", "c"]);
    assert_eq!(world.json(0, &["transcript", "r", "talk"]).as_array().unwrap().len(), 6);
    assert_eq!(seen(world.json(0, &["fork", "r", "--from", "gate"])), json!(["a", "a+B", "a+B+c"]));
    assert_eq!(prompts(&world).len(), 5);
}

#[test]
fn a_stage_is_redone_with_the_stage_that_it_is_forked_from_or_whose_file_it_reads() {
    let world = world();
    world.model.script(|request| match (request.last().as_str(), request.texts("tool").first()) {
        (notes, None) if notes.starts_with("notes") => {
            Reply::call("write", json!({"path": "notes.md", "content": notes}))
        }
        _ => Reply::text(request.last()),
    });
    let body = |word| {
        format!(
            r#"const draft = await ctx.task("draft", {{ prompt: "draft {word}", output: "draft.md" }});
        await ctx.task("notes", {{ prompt: "notes {word}" }});
        await ctx.task("forked", {{ prompt: "forked", context: "fork", forkFromSessionFile: draft.sessionFile }});
        for (const file of ["draft.md", "notes.md", "other.md"]) await ctx.task("read", {{ prompt: "read", reads: [file] }});"#
        )
    };
    world.write("other.md", "unchanged");
    edited(&world, &body("old"), &body("new"));
    assert_has(&world.json(0, RESUME)["warnings"], "a file or a conversation that it reads has changed");
    let asked = |part| prompts(&world).iter().filter(|prompt| prompt.contains(part)).count();
    assert_eq!(["forked", "draft.md]", "notes.md]", "other.md]"].map(asked), [2, 2, 2, 1]);
}

#[test]
fn a_reworded_question_is_asked_again_and_an_open_one_is_withdrawn() {
    let world = world();
    let write = |first, second| {
        world.main(&format!("return [await ctx.ui.input({first:?}), await ctx.ui.input({second:?})];"))
    };
    let asks = |message: &str| {
        world.until_run("r", message, |run| {
            run["awaitingInput"].as_array().unwrap().iter().map(|open| &open["message"]).eq([message])
        })["awaitingInput"][0]["stageId"]
            .take()
    };
    let answer = |message, answer| world.json(0, &["send", "r", text(&asks(message)), answer]);
    write("Name?", "Town?");
    world.json(0, DETACH);
    answer("Name?", "Ann");
    asks("Town?");
    world.json(0, &["quit", "r"]);
    write("Full name?", "City?");
    world.json(0, &["resume", "r", "--detach"]);
    world.until_run("r", "it asks again", |run| run["awaitingInput"].to_string().contains("Full name?"));
    let open = world.status("r")["awaitingInput"].take();
    world.json(0, &["send", "r", text(&open.as_array().unwrap().last().unwrap()["stageId"]), "Ann Lee"]);
    answer("City?", "Oslo");
    assert_eq!(seen(world.json(0, &["wait", "r"])), json!(["Ann Lee", "Oslo"]));
}

#[test]
fn redoing_more_than_ten_stages_needs_a_word_and_shows_their_cost() {
    let at_once =
        r#"await ctx.parallel([...Array(11).keys()].map((n) => ({ name: "s", prompt: `@ ${n}` })));"#;
    let in_children = r#"const child = flow("child", (ctx) => ctx.task("s", { prompt: `@ ${ctx.runId}` }).then(() => 1));
        await Promise.all([...Array(11).keys()].map(() => ctx.workflow(child)));"#;
    for body in [at_once, in_children] {
        let world = world();
        world
            .write("callboard.toml", "[models.\"openai/scripted\"]\ninput_price = 1000\noutput_price = 2000");
        edited(&world, &body.replace('@', "old"), &body.replace('@', "new"));
        for _ in 0..2 {
            assert_has(
                &blocks(&world, RESUME)["message"],
                "redo 11 finished stages, which used 165 tokens and $0.22",
            );
        }
        world.json(0, REDO);
        assert_eq!(world.model.asked("new").len(), 11);
    }
}

#[test]
fn a_change_that_spreads_down_a_chain_stops_after_ten_stages() {
    let world = world();
    let body = r#"return (await ctx.chain([...Array(14).keys()].map((n) => ({ name: `s${n}` })), { task: "@" }))[13].text;"#;
    edited(&world, &body.replace('@', "old"), &body.replace('@', "new"));
    assert_has(
        &world.json(3, RESUME)["error"]["message"],
        "has redone 10 finished stages and would redo 1 more, which used 15 tokens, and perhaps 3 after them",
    );
    assert_eq!(world.model.asked("new").len(), 10);
    assert_eq!(seen(world.json(0, REDO)), "re: ".repeat(14) + "new");
}

#[test]
fn an_item_added_at_the_front_of_a_loop_costs_only_itself() {
    let world = world();
    let body = |items| {
        format!(
            r#"const found = []; for (const n of [{items}, ...Array(12).keys()]) found.push((await ctx.task("s", {{ prompt: `${{n}}` }})).text); return found;"#
        )
    };
    edited(&world, &body("'a'"), &body("'b', 'c', 'a'"));
    let found = seen(world.json(0, RESUME));
    assert_eq!(found.as_array().unwrap()[..4], ["re: b", "re: c", "re: a", "re: 0"]);
    assert_eq!(prompts(&world)[13..], ["b", "c"]);
    assert!(world.stages("r").iter().all(|node| node["superseded"].is_null()));
}

#[test]
fn a_fork_of_a_fork_keeps_calls_that_name_their_runs_id() {
    let world = world();
    world.open_gate("end");
    world.main(&format!(
        r#"const {{ sessionId }} = await ctx.task("talk", {{ prompt: `Write to out/${{ctx.runId}}.md` }});
        await ctx.tool("charge", {{ sessionId }}, () => effect("charged"), {{ once: true }}); {END}"#
    ));
    world.json(0, RUN);
    world.json(0, &["fork", "r", "--from", "gate", "--id", "first"]);
    world.json(0, &["fork", "first", "--changed", "--from", "gate", "--id", "second"]);
    assert_eq!((prompts(&world).len(), world.count("charged"), world.count("end")), (1, 1, 3));
}

#[test]
fn placeholders_are_filled_only_with_what_the_call_was_given() {
    let world = world();
    world.model.script(|request| Reply::text(request.last()));
    let found = world.completes(
        r#"const [code, texts] = ["<Row task={task} was={previous} />", (all) => all.map((one) => one.text)];
        return [
            texts(await ctx.parallel([{ name: "a", prompt: "first" }, { name: "b", prompt: code }])),
            texts(await ctx.chain([{ name: "a", prompt: code }])),
            texts(await ctx.chain([{ name: "a", prompt: "P" }, { name: "b", prompt: "{task} {previous}" }], { task: code })),
            texts(await ctx.parallel([{ name: "a", prompt: code }, { name: "b" }], { task: "T", literal: true })),
            (await ctx.task("a", { prompt: code, previous: "P", literal: true })).text,
        ];"#,
    );
    let code = "<Row task={task} was={previous} />";
    let after = format!("{code}\n\n---\nContext:\nP");
    assert_eq!(found, json!([["first", code], [code], ["P", format!("{code} P")], [code, "T"], after]));
}

#[test]
fn a_redone_stage_is_forked_from_the_turns_before_it_alone() {
    let world = world();
    world.model.script(|request| Reply::text(request.texts("user").join("+")));
    let body = |word| {
        r#"const talk = ctx.stage("talk");
        await talk.prompt("a");
        const { text } = await ctx.task("aside", { prompt: "@", context: "fork", forkFromSessionFile: talk.sessionFile });
        await talk.prompt("b");
        await ctx.tool("save", {}, () => effect(text));
        return text;"#.replace('@', word)
    };
    edited(&world, &body("old"), &body("new"));
    let run = world.json(0, RESUME);
    assert_eq!(warnings(&run), ["CALLS_REDONE", "TOOL_REUSED"]);
    assert_eq!(seen(run), "a+new");
}

#[test]
fn a_redone_stage_reads_an_output_as_it_was_at_its_turn_and_a_tools_file_stays() {
    let world = world();
    world.model.script(|request| match (request.prompt(), request.turn()) {
        (prompt, 0) if prompt.contains("check") => Reply::call("read", json!({"path": "draft.md"})),
        _ => Reply::text(request.last()),
    });
    let body = r#"await ctx.task("first", { prompt: "first draft", output: "draft.md" });
        await ctx.task("notes", { prompt: "rough notes", output: "notes.md" });
        const checked = await ctx.task("check", { prompt: "check @", reads: ["draft.md"] });
        await ctx.task("second", { prompt: "second draft", output: "draft.md" });
        const { text } = await ctx.task("tidy", { prompt: "tidy notes" });
        await ctx.tool("save", { text }, () => fs.writeFileSync("notes.md", text));
        return checked.text;"#;
    edited(&world, &body.replace('@', "once"), &body.replace('@', "twice"));
    assert_has(&seen(world.json(0, RESUME)), "first draft");
    assert_eq!(["draft.md", "notes.md"].map(|file| world.read(file)), ["second draft", "tidy notes"]);
}

#[test]
fn a_turn_that_never_got_an_edited_message_is_marked() {
    let body = r#"const stage = ctx.stage("study"), answer = stage.prompt("research");
        await stage.followUp("Now about @");
        return answer;"#;
    for (company, expected) in [("Acme", &[][..]), ("Bolt", &["CALL_KEPT"])] {
        let world = world();
        edited(&world, &body.replace('@', "Acme"), &body.replace('@', company));
        assert_eq!(warnings(&world.json(0, RESUME)), expected);
        assert_eq!(warnings(&world.json(0, &["fork", "r", "--from", "gate"])), expected);
    }
}

#[test]
fn a_stage_is_redone_if_its_fork_source_has_lost_a_turn_or_its_folder_was_rewritten() {
    let forked = r#"const stage = ctx.stage("study");
        await stage.prompt("facts"); @
        await ctx.task("sum", { prompt: "sum up", context: "fork", forkFromSessionFile: stage.sessionFile });"#;
    let reading = r#"fs.mkdirSync("data", { recursive: true });
        await ctx.tool("download", ["@"], () => fs.writeFileSync("data/page.txt", "@"));
        await ctx.task("sum", { prompt: "sum up", reads: ["data"] });"#;
    for (body, before, after) in
        [(forked, r#"await stage.prompt("correction");"#, ""), (reading, "Acme", "Bolt")]
    {
        let world = world();
        edited(&world, &body.replace('@', before), &body.replace('@', after));
        assert!(warnings(&world.json(0, RESUME)).contains(&"CALLS_REDONE"));
        assert_eq!(prompts(&world).iter().filter(|prompt| prompt.contains("sum up")).count(), 2);
    }
}

#[test]
fn a_forks_id_is_an_ordinary_word_to_a_body_that_never_reads_it() {
    let world = world();
    world.main(
        r#"const price = (c) => ctx.tool("price", { c }, () => (assert(c === "acme" || isOpen("bolt")), c)).catch(() => {});
        return Promise.all(["bolt", "acme"].map(price));"#,
    );
    world.json(1, &["run", "main", "--id", "acme"]);
    world.open_gate("bolt");
    assert_eq!(seen(world.json(0, &["fork", "acme", "--failed", "--id", "bolt"])), json!(["bolt", "acme"]));
}

#[test]
fn an_answer_that_outlasts_a_redone_stage_is_marked() {
    let world = world();
    let write = |word| {
        world.main(&format!(
            r#"await ctx.task("draft", {{ prompt: "{word}" }});
            await ctx.ui.confirm("Approve the draft?");
            await ctx.tool("send", [1], () => assert(isOpen("send")));"#
        ));
    };
    write("old");
    world.json(0, DETACH);
    world.until_run("r", "it asks", |run| run["awaitingInput"][0].is_object());
    world.json(0, &["send", "r", "confirm", "yes"]);
    world.json(1, &["wait", "r"]);
    write("new");
    world.open_gate("send");
    assert_eq!(warnings(&world.json(0, RESUME)), ["CALLS_REDONE", "ANSWER_REUSED"]);
}
