//! Finding workflow files, and saying what is wrong with them.

use serde_json::json;

use super::*;

/// An ES module that defines each of `names`, described by where it is.
fn defining(place: &str, names: &[&str]) -> String {
    let define = |(i, name)| {
        format!(
            "export const w{i} = workflow({{ name: {name:?}, description: {place:?}, outputs: {{}}, run: (ctx) => ctx.exit() }});\n"
        )
    };
    format!(
        "import {{ workflow }} from '@bastani/workflows';\n{}",
        names.iter().enumerate().map(define).collect::<String>()
    )
}

fn described(listing: &Value, name: &str) -> Value {
    let found = listing["workflows"].as_array().unwrap().iter().find(|workflow| workflow["name"] == name);
    found.map_or(Value::Null, |workflow| workflow["description"].clone())
}

#[test]
fn the_first_place_to_supply_a_name_wins() {
    let world = world();
    let places = [
        ".callboard/workflows/a.ts",
        "configured/a.ts",
        ".atomic/workflows/a.ts",
        ".atomic/workflows/b.mjs",
        ".pi/workflows/a.js",
        "../user/.atomic/agent/one.ts",
        "../user/.atomic/agent/workflows/a.ts",
        "../user/.pi/agent/workflows/a.ts",
        ".atomic/npm/node_modules/listed/flows/a.ts",
        "local/workflow/a.ts",
    ];
    let names: Vec<_> = (0..places.len()).map(|i| format!("n{i}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    for (i, place) in places.iter().enumerate() {
        world.write(place, defining(place, &names[..=i]));
    }
    world.write(
        ".atomic/extensions/workflow/config.json",
        r#"{"workflows": {"label": {"path": "configured"}}}"#,
    );
    world.write(
        "../user/.atomic/agent/extensions/workflow/config.json",
        r#"{"workflows": {"mine": {"path": "one.ts"}}}"#,
    );
    world.write(".atomic/settings.json", r#"{"packages": ["npm:listed@1.0.0", {"source": "../local"}]}"#);
    world.write(".atomic/npm/node_modules/listed/package.json", r#"{"atomic": {"workflows": ["./flows"]}}"#);
    let helper = world.write(".atomic/workflows/lib/helper.ts", defining("helper", &["hidden"]));
    std::os::unix::fs::symlink(helper, world.project.join(".atomic/workflows/link.ts")).unwrap();

    let listing = world.json(0, &["list"]);
    assert_eq!(names.iter().map(|name| described(&listing, name)).collect::<Vec<_>>(), places);
    assert_eq!([described(&listing, "hidden"), described(&listing, "label")], [Value::Null, Value::Null]);
    let diagnostics = listing["diagnostics"].as_array().unwrap();
    assert!(
        diagnostics.len() == 45 && diagnostics.iter().all(|found| found["code"] == "DUPLICATE_NAME"),
        "{listing}"
    );
    assert_eq!(world.json(0, &["inputs", "N4"])["description"], places[4]);

    let world = world.with_env("ATOMIC_CODING_AGENT_DIR", "~/.pi/agent");
    assert_eq!(world.json(0, &["inputs", "n5"])["description"], places[7]);
}

#[test]
fn a_bad_file_gets_a_diagnostic_and_its_siblings_load() {
    let world = world();
    world.flow("a-syntax", "\n\nconst x = ;");
    world.flow("b-throws", "\nthrow new RangeError('at import');");
    world.flow("c-exits", "process.exit(3);");
    world.flow("d-imports", "import 'absent-package';");
    world.flow("e-mixed", "export const copy = { ...flow('copy', () => {}) }; export default flow('good', (ctx) => ctx.exit());");
    world.write(".callboard/workflows/types.d.ts", "export type A = 1;");
    world.write(
        ".atomic/extensions/workflow/config.json",
        r#"{"workflows": {"gone": {"path": "gone.ts"}}, "persistRuns": false, "resumeInFlight": "auto"}"#,
    );
    world.write(".pi/extensions/workflow/config.json", r#"{"persistRuns": true, "resumeInFlight": "ask"}"#);
    world.write("../user/.atomic/agent/extensions/workflow/config.json", r#"{"defaultConcurrency": 0}"#);

    let listing = world.json(0, &["list"]);
    let found = listing["diagnostics"].as_array().unwrap();
    let expected = [
        ("SETTING_IGNORED", "persistRuns"),
        ("SETTING_IGNORED", "resumeInFlight"),
        ("PATH_NOT_FOUND", "gone.ts"),
        ("CONFIG_INVALID", "config.json"),
        ("IMPORT_FAILED", "a-syntax.ts:3"),
        ("IMPORT_FAILED", "b-throws.ts:2"),
        ("IMPORT_FAILED", "exit status: 3"),
        ("IMPORT_FAILED", "absent-package"),
        ("INVALID_DEFINITION", "copy"),
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (diagnostic, (code, part)) in found.iter().zip(expected) {
        assert_eq!(diagnostic["code"], code);
        assert_has(diagnostic, part);
    }
    world.json(0, &["run", "good"]);
    let error = &world.json(2, &["run", "b-throws"])["error"];
    assert_eq!(error["code"], "IMPORT_FAILED");
    assert_has(&error["message"], "RangeError: at import");
}

#[test]
fn files_of_every_kind_run_by_path_with_their_helpers_and_packages() {
    let world = world();
    world.write("my flows/lib/helper.ts", "export enum Kind { Helper = 'helper' }");
    world.write("node_modules/installed/index.js", "module.exports = () => 'installed';");
    world.write("node_modules/callboard/index.js", "throw new Error('the installed copy was used');");
    let spec = |more: &str| {
        format!(
            "{{ description: '', outputs: {{ seen: Type.Any() }}, run: async (ctx) => ({{ seen: await ctx.tool('t', {{}}, () => [Kind.Helper, installed(), {more}]) }}) }}"
        )
    };
    let imports = "import { workflow } from 'callboard'; import Type from 'typebox'; import installed from 'installed'; import { Kind } from './lib/helper.js';";
    let module = format!(
        "{imports} await null; export const also = 1; export default workflow({});",
        spec("import.meta.url.split('/').pop()")
    );
    let requires = "const { workflow } = require('callboard'), { Type } = require('typebox'), installed = require('installed'), { Kind } = require('./lib/helper.js');";
    let script = format!(
        "{requires} module.exports = workflow({});",
        spec("require('node:path').basename(__filename)")
    );
    for (file, code) in
        [("a.ts", &module), ("b.mjs", &module), ("c.js", &module), ("d.cjs", &script), ("e.js", &script)]
    {
        world.write(&format!("my flows/{file}"), code);
        let run = world.json(0, &["run", &format!("my flows/{file}")]);
        assert_eq!(run["name"], file[..1]);
        assert_eq!(seen(run), json!(["helper", "installed", file]));
    }
}

#[test]
fn node_is_needed_only_for_files() {
    let world = world();
    let builtin = ["run", "fan-out-and-synthesize", "prompt=x", "--model", "dry-run"];
    world.flow("main", "effect('loaded'); export default flow('main', (ctx) => ctx.exit());");
    world.json(0, &builtin);
    assert!(world.effects().is_empty());
    world.flow(
        "own",
        "export default flow('Fan out and synthesize', (ctx) => ctx.exit(), { description: 'mine' });",
    );
    assert_eq!(world.json(0, &["inputs", builtin[1]])["description"], "mine");

    let world = world.with_env("PATH", "/nowhere");
    let error = &world.json(5, &["run", "main"])["error"];
    assert_eq!(error["code"], "NODE_NOT_FOUND");
    assert_has(&error["help"], "nodejs.org");
    assert_has(&world.json(0, &["list"])["diagnostics"], "NODE_NOT_FOUND");
    std::fs::remove_file(world.project.join(".callboard/workflows/own.ts")).unwrap();
    world.json(0, &builtin);
}

#[test]
fn check_says_what_would_fail_and_runs_nothing() {
    let world = world();
    world.flow("a", "export default flow('taken', (ctx) => ctx.exit());");
    world.flow(
        "b",
        r#"export default flow("taken", async (ctx) => {
            effect("ran"); // model: "x"
            await ctx.task("t", { prompt: "x", model: "openai/fine", tools: ["read", "teleport"] });
            await ctx.task("t", { prompt: "x", fallbackModels: ["nowhere/model"] });
            Bun.serve({});
        });"#,
    );
    let verdict = world.json(0, &["check", ".callboard/workflows/b.ts"]);
    let found = verdict["diagnostics"].as_array().unwrap();
    assert_eq!(
        found.iter().map(|finding| finding["line"].as_u64()).collect::<Vec<_>>(),
        [None, Some(3), Some(4), Some(5)],
        "{verdict}"
    );
    found
        .iter()
        .zip(["a.ts", "teleport", "nowhere", "Bun.serve"])
        .for_each(|(finding, part)| assert_has(finding, part));
    assert!(world.effects().is_empty());

    world.flow("c", "export default flow('c', () => {}, { inputs: { n: Type.Number({ default: 'one' }) } }); export const d = 1;");
    let said = world.cli(&["check", ".callboard/workflows/c.ts"]).exits(2).stdout;
    assert!(
        said.contains("INVALID_DEFINITION") && said.contains(r#"the default of the input "n""#),
        "{said}"
    );
    assert_eq!(world.json(2, &["check", "absent.ts"])["error"]["code"], "WORKFLOW_NOT_FOUND");
}

#[test]
fn a_broken_file_that_gives_way_to_another_of_its_name_is_named() {
    let world = world();
    world.write(".callboard/workflows/twin.ts", "export default (");
    world.write(
        ".atomic/workflows/twin.ts",
        r#"import { workflow } from "callboard";
        export default workflow({ description: "", outputs: {}, run: (ctx) => ctx.tool("work", {}, () => ({})) });"#,
    );
    let warnings = world.cli(&["run", "twin"]).exits(0).stderr;
    assert!(warnings.contains(".callboard/workflows/twin.ts") && warnings.contains("instead"), "{warnings}");
}

#[test]
fn a_package_gives_what_its_manifest_and_its_settings_choose() {
    let world = world();
    let prefix = world.project.join("global");
    let world = world.with_env("npm_config_prefix", prefix.display());
    for file in [
        ".atomic/npm/node_modules/globbed/src/deep/matched.ts",
        ".atomic/npm/node_modules/globbed/src/old-excluded.ts",
        ".atomic/npm/node_modules/globbed/src/old-forced.ts",
        ".atomic/npm/node_modules/globbed/src/refused.ts",
        "../user/.atomic/agent/npm/node_modules/globbed/workflows/hidden.ts",
        ".atomic/git/example.com/acme/flows/workflows/chosen.ts",
        ".atomic/git/example.com/acme/flows/workflows/unchosen.ts",
        ".atomic/off/workflows/off.ts",
        "global/lib/node_modules/everywhere/workflows/global.ts",
    ] {
        world.write(file, defining("packaged", &[file.rsplit(['/', '.']).nth(1).unwrap()]));
    }
    let manifest = json!({"pi": {"workflows": ["./src/**/*.ts", "!old-*", "+src/old-forced.ts"]}});
    world.write(".atomic/npm/node_modules/globbed/package.json", manifest.to_string());
    let packages = json!([
        {"source": "npm:globbed", "workflows": ["-src/refused.ts"]},
        {"source": "git:example.com/acme/flows@v1", "workflows": ["workflows/chosen.ts"]},
        {"source": "./off", "workflows": []},
    ]);
    world.write(".atomic/settings.json", json!({"packages": packages}).to_string());
    let packages = json!({"packages": ["npm:globbed@2", "npm:everywhere", "./absent"]});
    world.write("../user/.atomic/agent/settings.json", packages.to_string());

    let listing = world.json(0, &["list"]);
    let found =
        listing["workflows"].as_array().unwrap().iter().filter(|found| found["description"] == "packaged");
    let mut names: Vec<_> = found.map(|found| text(&found["name"])).collect();
    names.sort_unstable();
    assert_eq!(names, ["chosen", "global", "matched", "old-forced"]);
    assert_eq!(listing["diagnostics"].as_array().unwrap().len(), 1);
    assert_has(&listing["diagnostics"][0]["file"], "absent");
}

#[test]
fn config_is_read_as_windows_saves_it_and_code_is_never_misread() {
    let world = world();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    world.write(
        ".atomic/extensions/workflow/config.json",
        utf16("\u{feff}{\"workflows\": {\"a\": {\"path\": \"é\"}}}"),
    );
    world.write("é/marked.ts", format!("\u{feff}{}", defining("café", &["marked"]).replace('\n', "\r\n")));
    world.write("é/wide.ts", utf16(&defining("café", &["wide"])));
    world.write("é/lib/latin.ts", b"export const prompt = 'caf\xe9';");
    world.write("é/user.ts", format!("import './lib/latin.js';{}", defining("café", &["user"])));
    assert_eq!(described(&world.json(0, &["list"]), "marked"), "café");
    for (name, file) in [("wide", "wide.ts"), ("user", "latin.ts")] {
        assert_has(&world.json(2, &["run", name])["error"]["message"], &format!("{file} is not UTF-8"));
    }
}
