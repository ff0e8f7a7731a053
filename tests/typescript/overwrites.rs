//! A call that runs again is marked if its files no longer hold what they held at its place.

use serde_json::json;

use super::changes::warnings;
use super::*;
use crate::support::Reply;

/// Downloads and reads a page for each company, and then fails until the gate `end` opens. The pauses keep the
/// calls further apart than a file's time can be off.
fn write_loop(world: &World, download: &str, read: &str, edited: &str) {
    // The model follows a prompt that begins with a tool and a path.
    world.model.script(|request| {
        match (request.turn(), &request.prompt().split(' ').collect::<Vec<_>>()[..]) {
            (0, ["read", path, ..]) => Reply::call("read", json!({ "path": path })),
            (0, ["cat", path, ..]) => Reply::call("bash", json!({ "command": format!("cat {path}") })),
            _ => Reply::text(request.last()),
        }
    });
    world.main(&format!(
        r#"const pause = () => new Promise((go) => setTimeout(go, 20));
        const tool = (name, c, work) => ctx.tool(name, {{ c }}, async () => (await pause(), work(), pause()));
        const write = (name, c, file, then) => tool(name, c, () => (fs.writeFileSync(file, c), then?.(file)));
        const dir = `.callboard/runs/main-${{ctx.runId}}`;
        for (const folder of [".cache", dir]) fs.mkdirSync(folder, {{ recursive: true }});
        for (const c of ["Acme", "Bolt"]) {{
            const v = c === {edited:?} ? 2 : 1;
            const ask = (what) => ctx.task("sum", {{ prompt: `${{what}} on ${{c}} v${{v}}` }});
            await {download};
            await {read};
        }}
        await ctx.tool("end", {{}}, () => assert(isOpen("end")));"#
    ));
}

const DOWNLOAD: &str = r#"write("download", c, "page.html")"#;
const WITH_READS: &str = r#"ctx.task("sum", { prompt: `Sum up ${c} v${v}`, reads: ["page.html"] })"#;
const WITHOUT_READS: &str = r#"ask("read page.html")"#;
const BY_COMMAND: &str = r#"ask("cat *html")"#;
const CLEANS_UP: &str =
    r#"ask("read page.html").then(() => tool("clean", c, () => fs.rmSync("page.html", { force: true })))"#;
const MISSES_A_FILE: &str = r#"ask("read absent.md")"#;

fn is_marked(run: &Value) -> bool {
    warnings(run).contains(&"FILE_OVERWRITTEN")
}

#[test]
fn a_redone_call_is_marked_only_if_a_later_one_has_overwritten_its_file() {
    let by_stage = r#"(c === "Acme" ? write("download", c, "page.html") : ctx.task("draft", { prompt: c, output: "page.html" }))"#;
    for (download, read, edited, expected) in [
        (DOWNLOAD, WITH_READS, "Acme", true),
        (r#"write(`download ${c}`, c, "page.html")"#, WITHOUT_READS, "Acme", true),
        (by_stage, WITH_READS, "Acme", true),
        (
            DOWNLOAD,
            r#"ctx.tool("parse", { c, v }, () => fs.readFileSync("page.html", "utf8"))"#,
            "Acme",
            true,
        ),
        (
            DOWNLOAD,
            r#"ctx.workflow(flow("child", (ctx) => ctx.task("sum", { prompt: `read page.html v${v}` })), { stageName: c })"#,
            "Acme",
            true,
        ),
        (
            r#"write("download", c, "page.html", (file) => fs.utimesSync(file, 1e9, 1e9))"#,
            BY_COMMAND,
            "Acme",
            true,
        ),
        (r#"write("download", c, ".cache/page.log")"#, r#"ask("read .cache/page.log:1-9")"#, "Acme", true),
        (r#"write("download", c, ".cache/page.log")"#, r#"ask("cat .c*/*")"#, "Acme", true),
        (DOWNLOAD, CLEANS_UP, "Acme", true),
        (DOWNLOAD, WITH_READS, "Bolt", false),
        (DOWNLOAD, r#"ask("Read nothing")"#, "Acme", false),
        (DOWNLOAD, MISSES_A_FILE, "Acme", false),
        (r#"write("download", c, `${c}.html`)"#, BY_COMMAND, "Acme", false),
        (r#"write("download", "the same", "page.html")"#, WITH_READS, "Acme", false),
    ] {
        let world = world();
        write_loop(&world, download, read, "");
        world.json(1, RUN);
        world.open_gate("end");
        write_loop(&world, download, read, edited);
        assert_eq!(is_marked(&world.json(0, RESUME)), expected, "{download}; {read}; {edited}");
    }
}

#[test]
fn a_redone_stage_is_marked_if_an_earlier_round_has_just_overwritten_its_file() {
    let world = world();
    let read = r#"ctx.task("sum", { prompt: `Sum up ${c} ${isOpen("end")}`, reads: ["page.html"] })"#;
    let download = r#"write("download", c + v, "page.html")"#;
    write_loop(&world, download, read, "");
    world.json(1, RUN);
    world.open_gate("end");
    write_loop(&world, download, read, "Acme");
    assert!(is_marked(&world.json(0, RESUME)));
}

#[test]
fn a_fork_is_marked_only_if_it_reads_a_file_that_it_has_not_written_again() {
    let in_own_folder = (r#"write("download", c, `${dir}/page.html`)"#, "ask(`read ${dir}/page.html`)");
    for ((download, read), from, expected) in [
        ((DOWNLOAD, WITH_READS), "n2", true),
        ((DOWNLOAD, BY_COMMAND), "n2", true),
        ((DOWNLOAD, CLEANS_UP), "n2", true),
        (in_own_folder, "n2", true),
        ((DOWNLOAD, WITHOUT_READS), "n1", false),
        ((DOWNLOAD, r#"ask("Read nothing")"#), "n2", false),
        ((DOWNLOAD, MISSES_A_FILE), "n2", false),
    ] {
        let world = world();
        world.open_gate("end");
        write_loop(&world, download, read, "");
        world.json(0, RUN);
        assert_eq!(is_marked(&world.json(0, &["fork", "r", "--from", from])), expected, "{read} from {from}");
    }
}

#[test]
fn a_row_s_retried_tool_is_marked_if_its_file_in_the_project_holds_a_later_round() {
    let world = world();
    let parse = r#"ctx.tool("parse", { c }, () => assert(c === "Bolt" || isOpen("end"))).catch(() => {})"#;
    write_loop(&world, r#"write("download", c, "build.log")"#, parse, "");
    world.write("in.jsonl", "{}\n");
    world.cli(&[RUN, &["--each", "in.jsonl"]].concat()).exits(1);
    world.open_gate("end");
    world.cli(RESUME).exits(0);
    assert_has(&world.json(0, &["results", "r"]).to_string().into(), "FILE_OVERWRITTEN");
}

#[test]
fn a_resume_marks_a_finished_stage_whose_file_has_been_edited_since() {
    for (text, expected) in [("Be brief", &[][..]), ("Be thorough", &["STAGE_REUSED"])] {
        let world = world();
        world.write("new.md", text);
        world.write("instructions.md", "Be brief");
        world.main(
            r#"await ctx.task("sum", { prompt: "Sum up", reads: ["instructions.md", "notes.md"] });
            await ctx.tool("note", {}, () => fs.writeFileSync("notes.md", "The run's own work"));
            const pause = () => new Promise((go) => setTimeout(go, 20));
            await ctx.tool("end", {}, async () => (await pause(), await gate("edited"), await pause(), assert(isOpen("end"))));"#,
        );
        // The run is still going, and the new file is older than it.
        let first = world.start(RUN);
        world.until_effect("edited");
        std::fs::rename(world.project.join("new.md"), world.project.join("instructions.md")).unwrap();
        world.open_gate("edited");
        first.finish().exits(1);
        world.open_gate("end");
        assert_eq!(warnings(&world.json(0, RESUME)), expected);
    }
}

#[test]
fn a_fork_redoes_a_stage_whose_file_was_edited_before_a_resume() {
    let world = world();
    world.write("instructions.md", "Be brief");
    world.main(
        r#"await ctx.task("sum", { prompt: "Sum up", reads: ["instructions.md"] });
        await ctx.tool("end", {}, () => assert(isOpen("end")));"#,
    );
    world.json(1, RUN);
    world.write("instructions.md", "Be thorough");
    world.open_gate("end");
    assert_eq!(warnings(&world.json(0, RESUME)), ["STAGE_REUSED"]);
    assert!(warnings(&world.json(0, &["fork", "r", "--changed"])).is_empty());
    assert_eq!(world.model.asked("Sum up").len(), 2);
}
