//! One row of many that crashes its Node process.

use std::collections::HashSet;

use super::*;

/// Runs 30 rows at once. Row 7 does `crash` once all have begun, and the others wait until it has failed.
/// Gives its error, how many Node processes there were in all, and how often a body began.
fn with_one_row_that(crash: &str) -> (Value, usize, usize) {
    let world = world();
    world.write("rows.csv", (0..30).fold("n\n".to_owned(), |rows, n| format!("{rows}{n}\n")));
    world.flow(
        "main",
        &format!(
            r#"export default flow("main", async (ctx) => {{
                effect(`in ${{process.pid}}`);
                if (ctx.inputs.n !== 7) return ctx.tool("wait", {{}}, () => gate("others"));
                await ctx.tool("wait", {{}}, () => gate("crash"));
                await ctx.workflow(flow("child", (ctx) => ctx.tool("crash", {{}}, () => new Promise(() => {{ {crash} }}))));
            }}, {{ inputs: {{ n: Type.Integer() }} }});"#
        ),
    );
    let batch = world.start(&["run", "main", "--each", "rows.csv", "--id", "b", "--jobs", "30"]);
    crate::support::until("all have begun", || world.count("others") == 29);
    world.open_gate("crash");
    let rows = |status: &str| world.sql(&format!("SELECT id FROM callboard.runs WHERE status = '{status}'"));
    let failed = crate::support::until_some("a row fails", || rows("failed").pop());
    world.open_gate("others");
    batch.finish();
    let mut failed = world.status(&failed);
    assert_eq!((&failed["inputs"]["n"], rows("completed").len()), (&7.into(), 29));
    assert_eq!(failed["error"]["code"], "HOST_DIED");
    let starts: Vec<_> = world.effects().into_iter().filter(|line| line.starts_with("in ")).collect();
    (failed["error"].take(), starts.iter().collect::<HashSet<_>>().len(), starts.len())
}

#[test]
fn a_row_that_throws_outside_a_promise_fails_alone() {
    let (error, hosts, starts) = with_one_row_that("setTimeout(() => { throw new Error('stray'); })");
    assert_has(&error["message"], "uncaught stray");
    assert!(hosts <= 4 && starts <= 61, "{hosts} hosts, {starts} starts");
}

#[test]
fn where_commands_are_tracked_the_other_rows_do_not_even_replay() {
    let crash = "import('node:child_process').then(({ exec }) => exec('false', (error) => { throw error; }))";
    let (_, hosts, starts) = with_one_row_that(crash);
    assert_eq!((hosts, starts), (2, 31));
}

#[test]
fn a_row_that_exits_fails_alone() {
    let (error, hosts, _) = with_one_row_that("process.exit(9)");
    assert_has(&error["message"], "status 9");
    assert!(hosts <= 5, "{hosts} hosts");
}

#[test]
fn a_row_that_kills_node_without_a_word_is_found_by_halving() {
    let (error, hosts, _) = with_one_row_that("process.kill(process.pid, 'SIGKILL')");
    assert_has(&error["message"], "SIGKILL");
    assert!(hosts <= 11, "{hosts} hosts");
}
