//! A call that runs again is marked if its files no longer hold what they held at its place.

use super::changes::warnings;
use super::*;

/// Downloads and reads a page for each company, and then fails until the gate `end` opens. The pauses keep the
/// calls further apart than a file's time can be off.
fn write_loop(world: &World, download: &str, read: &str, edited: &str) {
    world.main(&format!(
        r#"const pause = () => new Promise((go) => setTimeout(go, 20));
        const write = (name, c, file) => ctx.tool(name, {{ c }}, async () => (await pause(), fs.writeFileSync(file, c), pause()));
        for (const c of ["Acme", "Bolt"]) {{
            const v = c === {edited:?} ? 2 : 1;
            await {download};
            await {read};
        }}
        await ctx.tool("end", {{}}, () => assert(isOpen("end")));"#
    ));
}

const DOWNLOAD: &str = r#"write("download", c, "page.html")"#;
const WITH_READS: &str = r#"ctx.task("sum", { prompt: `Sum up ${c} v${v}`, reads: ["page.html"] })"#;
const WITHOUT_READS: &str = r#"ctx.task("sum", { prompt: `Sum up the page on ${c} v${v}` })"#;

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
            r#"ctx.workflow(flow("child", (ctx) => ctx.task("sum", { prompt: `v${v}` })), { stageName: c })"#,
            "Acme",
            true,
        ),
        (DOWNLOAD, WITH_READS, "Bolt", false),
        (r#"write("download", c, `${c}.html`)"#, WITHOUT_READS, "Acme", false),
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
fn a_fork_is_marked_unless_it_redoes_the_call_that_wrote_the_file() {
    for read in [WITH_READS, WITHOUT_READS] {
        let world = world();
        world.open_gate("end");
        write_loop(&world, DOWNLOAD, read, "");
        world.json(0, RUN);
        assert!(is_marked(&world.json(0, &["fork", "r", "--from", "n2"])), "{read}");
        world.json(0, &["run", "main", "--id", "again"]);
        assert!(!is_marked(&world.json(0, &["fork", "again", "--from", "n1"])), "{read}");
    }
}

#[test]
fn a_resume_marks_a_finished_stage_whose_file_has_been_edited_since() {
    for (text, expected) in [("Be brief", &[][..]), ("Be thorough", &["STAGE_REUSED"])] {
        let world = world();
        world.write("instructions.md", "Be brief");
        world.main(
            r#"await ctx.task("sum", { prompt: "Sum up", reads: ["instructions.md", "notes.md"] });
            await ctx.tool("note", {}, () => fs.writeFileSync("notes.md", "The run's own work"));
            await ctx.tool("end", {}, () => assert(isOpen("end")));"#,
        );
        world.json(1, RUN);
        world.open_gate("end");
        world.write("instructions.md", text);
        assert_eq!(warnings(&world.json(0, RESUME)), expected);
    }
}
