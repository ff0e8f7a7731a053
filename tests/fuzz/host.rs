//! Damaged reports on the socket of a real Node host.

use super::mutation::{pick, rounds, text};
use crate::support::World;

/// A report's kind, details and value.
const REPORTS: &[[&str; 3]] = &[
    [
        "tool",
        r#"["t",{"timeoutMs":10,"retriesAllowed":true,"maxAttempts":2,"intervalMs":1,"backoffRate":2}]"#,
        r#"{"a":1}"#,
    ],
    ["tool", r#"["t",{}]"#, r#"!{"tooLarge":40000000}"#],
    ["task", r#"["a",{"prompt":"p {previous}","previous":"x","maxOutput":{"bytes":10,"lines":1}}]"#, ""],
    [
        "task",
        r#"["a",{"prompt":"p","schema":{"type":"object","properties":{"a":{"type":"string","minLength":1}}}}]"#,
        "",
    ],
    ["parallel", r#"[[{"name":"a","prompt":"p"},{"name":"b","prompt":"q"}],{"concurrency":2}]"#, ""],
    ["chain", r#"[[{"name":"a","prompt":"{task}"}],{"task":"t"}]"#, ""],
    ["stage", r#"["s",{}]"#, ""],
    ["member", r#"[1,"prompt",["p"]]"#, ""],
    ["ui", r#"{"select":["which?",["a","b"]]}"#, ""],
    ["workflow", "[1,{}]", "{}"],
    ["?models", "null", ""],
];

/// It learns its run's number from a report of its own, and reads the answer to each query that it makes.
const WORKFLOW: &str = r#"import fs from "node:fs"; import { workflow } from "callboard";
export default workflow({ description: "", outputs: {}, async run(ctx) {
    const write = fs.writeSync;
    let run;
    fs.writeSync = (fd, bytes, ...rest) => ((run ??= /^tool\t(\d+)/m.exec(bytes)?.[1]), write(fd, bytes, ...rest));
    await ctx.tool("first", {}, () => 1);
    for (const report of JSON.parse(fs.readFileSync("reports.json", "utf8"))) {
        write(4, report.replace("RUN", run));
        if (report.startsWith("?")) fs.readSync(4, Buffer.alloc(1 << 20));
    }
    await ctx.tool("last", {}, () => 1);
    throw new Error(`run ${Number(run) > 0} is still served`);
} });"#;

#[test]
fn a_bad_report_fails_its_own_call_alone() {
    let world = World::new().with_node();
    world.write("main.ts", WORKFLOW);
    rounds(2, |random| {
        let report = |id| {
            let mut fields = pick(random, REPORTS).map(str::to_owned);
            let damaged = &mut fields[pick(random, &[0, 1, 1, 1, 1, 2])];
            *damaged = text(random, &[damaged.as_str()]).replace(['\n', '\t'], " ");
            let ([kind, details, value], position) = (fields, pick(random, &[0, 1, u32::MAX]));
            format!("{kind}\tRUN\t{id}\t{position}\t{details}\t{value}\n")
        };
        let reports: Vec<_> = (1000..1300).map(report).collect();
        world.write("reports.json", serde_json::to_string(&reports).unwrap());
        let finished = world.cli(&["--json", "run", "main.ts", "--model", "dry-run"]);
        let said = finished.stderr.find("panicked").map(|at| &finished.stderr[at..]);
        assert_eq!(said, None);
        let run = finished.json();
        assert_eq!(run["error"]["message"], "run true is still served");
        assert!(world.stages(run["runId"].as_str().unwrap()).len() > 2);
    });
}

#[test]
fn a_line_that_is_no_report_ends_its_host_and_fails_the_run() {
    let world = World::new().with_node();
    world.write("main.ts", WORKFLOW);
    for line in ["tool\tRUN\t4294967296\t0\tnull\t\n", "\n"] {
        world.write("reports.json", serde_json::to_string(&[line]).unwrap());
        let run = world.json(1, &["run", "main.ts"]);
        assert!(run["error"]["code"].as_str().unwrap().starts_with("HOST_"), "{run}");
    }
}
