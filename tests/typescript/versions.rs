//! Which code a run gets, when files are imported again, and the version that a run records.

use serde_json::json;

use super::*;
use crate::support::{RUNTIME, is_running, until};

const LIB: &str = ".callboard/workflows/lib";

/// Imports a file of each kind in each way, and gives what they hold.
const IMPORTER: &str = r##"import a from "./lib/a.js"; import b from "./lib/b.mjs"; import c from "./lib/c.cjs";
    import linked from "linked"; import mapped from "#mapped";
    const computed = (await import(["./lib", "top.ts"].join("/"))).default;
    const all = async (name = "one") => [a, b, c, linked, mapped, computed,
        (await import("./lib/lazy.tsx")).default, (await import(`./lib/named/${name}.js`)).default].join("");"##;

fn imported(value: u8) -> Vec<(String, String)> {
    let modules = ["a.ts", "b.mjs", "top.ts", "mapped.ts", "lazy.tsx", "named/one.ts", "linked/index.js"];
    let modules = modules.map(|name| (format!("{LIB}/{name}"), format!("export default {value};")));
    [&modules[..], &[(format!("{LIB}/d.json"), format!("[{value}]"))]].concat()
}

fn project(definition: &str) -> World {
    let world = world();
    imported(1).iter().for_each(|(path, text)| drop(world.write(path, text)));
    world.write(&format!("{LIB}/c.cjs"), "module.exports = require('./d.json')[0];");
    world.write("package.json", json!({"imports": {"#mapped": format!("./{LIB}/mapped.ts")}}).to_string());
    world.write("node_modules/.package-lock.json", "{}");
    std::os::unix::fs::symlink(format!("../{LIB}/linked"), world.project.join("node_modules/linked"))
        .unwrap();
    world.flow("main", &format!("{IMPORTER}{definition}"));
    world
}

/// The version that the latest claim of this run recorded.
fn version(world: &World, run: &str) -> String {
    let url = world.database_url();
    RUNTIME.block_on(async {
        let (store, _line) = callboard_store::Store::open(&url, 1).await.unwrap();
        let row = store.find_run(run).await.unwrap();
        store.load(&row).await.unwrap().code.unwrap().to_string()
    })
}

#[test]
fn a_batch_keeps_its_code_through_a_time_out_and_a_crash() {
    let world = project(
        r#"export default flow("main", async (ctx) => {
            effect(`host ${process.pid}`);
            if (ctx.inputs.n === 1) await ctx.tool("edit", {}, () => gate("edited"));
            if (ctx.inputs.n === 1) await ctx.tool("slow", {}, () => gate("never"), { timeoutMs: 10, failureMode: "return" });
            if (ctx.inputs.n === 2) await ctx.tool("die", {}, ({ attempt }) => attempt === 1 && process.exit(1));
            await ctx.tool("read", {}, async () => effect(await all()));
        }, { inputs: { n: Type.Integer() } });"#,
    );
    world.write("rows.csv", "n\n1\n2\n3\n");
    let batch = world.start(&["run", "main", "--each", "rows.csv", "--id", "b", "--jobs", "1"]);
    world.until_effect("edited");
    imported(2).iter().for_each(|(path, text)| drop(world.write(path, text)));
    world.write(".callboard/workflows/main.ts", "export default workflow({ half");
    world.write(&format!("{LIB}/a.js"), "export default 3;");
    ["b.mjs", "kit.ts"]
        .iter()
        .for_each(|name| std::fs::remove_file(world.project.join(LIB).join(name)).unwrap());
    world.open_gate("edited");
    batch.finish().exits(0);
    assert_eq!(world.count("11111111"), 3, "{:?}", world.effects());
    let hosts = world.effects().into_iter().filter(|line| line.starts_with("host "));
    assert!(hosts.collect::<std::collections::HashSet<_>>().len() >= 3);
}

#[test]
fn a_version_covers_every_import_and_no_path() {
    let definition = r#"export default flow("main", (ctx) => ctx.tool("read", {}, () => all()));"#;
    let (world, elsewhere) = (project(definition), project(definition));
    let client = world.client();
    let run = |id: &str| {
        let launch = async {
            client
                .launch(callboard::Launch::new(&client.workflow("main").await?, ()).id(id))
                .await?
                .wait()
                .await
        };
        RUNTIME.block_on(launch).unwrap();
        version(&world, id)
    };
    let mut versions = vec![run("r")];
    // Here another file has loaded some of the same modules first.
    elsewhere.flow(
        "first",
        r#"import "./lib/c.cjs"; import "./lib/top.js"; export default flow("first", () => {});"#,
    );
    assert_eq!(seen(elsewhere.json(0, RUN)), "11111111");
    assert_eq!(version(&elsewhere, "r"), versions[0]);

    for (place, (path, text)) in imported(2).iter().enumerate() {
        world.write(path, text);
        let version = run(&format!("r{place}"));
        assert!(!versions.contains(&version), "{path} is not covered");
        versions.push(version);
    }
    assert_eq!(seen(world.status("r7")), "22222222");
    RUNTIME.block_on(client.close());
}

#[test]
fn an_edit_while_a_file_loads_is_in_neither_its_run_nor_its_version() {
    let world = world();
    let write = |value| world.write(&format!("{LIB}/late.ts"), format!("export default {value};"));
    write(1);
    world.flow(
        "main",
        r#"await gate("loading"); const late = await import("./lib/late.js");
        export default flow("main", (ctx) => ctx.tool("t", {}, () => late.default));"#,
    );
    let run = world.start(&[&["--json"], RUN].concat());
    world.until_effect("loading");
    write(2);
    world.open_gate("loading");
    assert_eq!(seen(run.finish().exits(0).json()), 1);
    write(1);
    world.json(0, &["run", "main", "--id", "unedited"]);
    assert_eq!(version(&world, "r"), version(&world, "unedited"));
}

#[test]
fn modules_that_import_each_other_or_load_slowly_are_whole_and_run_once() {
    let world = world();
    world.write(
        &format!("{LIB}/even.mjs"),
        "import { odd } from './odd.mjs'; export const even = (n) => n === 0 || odd(n - 1);",
    );
    world.write(&format!("{LIB}/odd.mjs"), "#!/usr/bin/env node\nimport { even } from './even.mjs'; export const odd = (n) => n > 0 && even(n - 1);");
    world.write(&format!("{LIB}/slow.ts"), "import { effect } from './kit.js'; effect('slow'); await new Promise((go) => setTimeout(go, 20)); export const done = true;");
    let body = r#"return ctx.tool("t", {}, async () => {
        const [first, second, { even }] = await Promise.all([import("./lib/slow.js"), import("./lib/slow.js"), import("./lib/even.mjs")]);
        return [first.done, second.done, even(4)];
    });"#;
    assert_eq!((world.completes(body), world.count("slow")), (json!([true, true, true]), 1));
}

/// A worker lists its workflows like this every ten seconds.
#[test]
fn listing_again_imports_only_what_has_changed_and_ends_hosts_that_are_left() {
    let world = world();
    let define = |name: &str, rest: &str| {
        world.flow(
            name,
            &format!("effect(`{name} ${{process.pid}}`); export default flow('{name}', () => {{}}); {rest}"),
        );
    };
    define("a", "");
    define("b", "import './lib/helper.js';");
    define("broken", "await import('absent');");
    world.write(&format!("{LIB}/helper.ts"), "");
    let (client, mut read) = (world.client(), 0);
    let mut list = || {
        let names: Vec<_> = RUNTIME
            .block_on(client.workflows())
            .workflows
            .iter()
            .map(|found| found.name().to_owned())
            .collect();
        let imports = world.effects().split_off(read);
        read += imports.len();
        let imported: Vec<_> = imports.iter().map(|line| line.split(' ').next().unwrap()).collect();
        format!("{} / {}", names.join(" "), imported.join(" "))
    };
    assert_eq!(list(), "a b / a b broken");
    assert_eq!(list(), "a b / ");
    world.write(&format!("{LIB}/helper.ts"), "export {};");
    define("c", "");
    assert_eq!(list(), "a b c / b c");
    std::fs::remove_file(world.project.join(".callboard/workflows/a.ts")).unwrap();
    assert_eq!(list(), "b c / ");
    let first = world.effects()[0].replace("a ", "");
    until("the first host has ended", || !is_running(&first));
    world.write("node_modules/absent/index.js", "");
    assert_eq!(list(), "b broken c / b broken c");
    RUNTIME.block_on(client.close());
}

#[test]
fn a_worker_keeps_a_batchs_code_while_other_runs_get_the_edit() {
    let world = world();
    let define = |value: &str| {
        let body = format!("(ctx) => ctx.tool('t', {{}}, async () => (await gate('go'), effect('{value}')))");
        world.flow(
            "main",
            &format!("export default flow('main', {body}, {{ inputs: {{ n: Type.Integer() }} }});"),
        );
    };
    define("old");
    world.write("rows.csv", "n\n1\n2\n3\n");
    let _worker = world.start(&["worker", "--queue", "q"]);
    world
        .cli(&["run", "main", "--each", "rows.csv", "--id", "b", "--jobs", "1", "--queue", "q", "--detach"])
        .exits(0);
    world.until_effect("go");
    define("new");
    world.flow("added", "export default flow('added', (ctx) => ctx.exit());");
    world.json(0, &["run", "added", "--queue", "q", "--detach", "--id", "added"]);
    world.json(0, &["wait", "added"]);
    world.open_gate("go");
    world.cli(&["wait", "b"]).exits(0);
    world.json(0, &["run", "main", "n=4", "--queue", "q", "--detach", "--id", "single"]);
    world.json(0, &["wait", "single"]);
    assert_eq!((world.count("old"), world.count("new")), (3, 1));
}
