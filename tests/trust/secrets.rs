use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Process, Reply, World, files_under};

/// Every secret has this in it, in whatever way it is spelled.
const TRACE: &str = "Pl4nted";
const ENVIRONMENT: [(&str, &str); 4] = [
    ("OPENAI_API_KEY", "sk-Pl4nted-provider"),
    ("AWS_SECRET_ACCESS_KEY", "/Pl4ntedK7MDENG/bPx+RfiCY"),
    ("GITHUB_TOKEN", "ghp_Pl4nted"),
    ("SIGNING_KEY", "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCPl4nted\n-----END KEY-----"),
];
const DOTENV: &str =
    "SHOP_PASSWORD='Pl4nted\"and\\x'\nSTRIPE=live_Pl4nted0123456789\nREDIS=redis://:Pl4nted-redis@cache\n";
const OTHERS: [&str; 6] = [
    "Pl4nted\"and\\x",
    "live_Pl4nted0123456789",
    "Pl4nted-redis",
    "Pl4nted-database",
    "Pl4nted-header",
    "Pl4nted-traces",
];
/// Values of variables that are named like secrets.
const ORDINARY: [(&str, &str); 5] = [
    ("ANTHROPIC_API_KEY", "ollama"),
    ("POSTGRES_PASSWORD", "postgres"),
    ("USE_TOKEN", "true"),
    ("GOOGLE_APPLICATION_CREDENTIALS", "/run/secrets/service-account.json"),
    ("GEMINI_API_KEY", "not-needed"),
];

/// The URL of a server that answers nothing, and all that it is sent.
fn collector() -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, sent) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (url, sink) = (format!("http://{}", listener.local_addr().unwrap()), sent.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = Vec::new();
            let _ = stream.read_to_end(&mut request);
            let body = request.windows(4).position(|four| four == b"\r\n\r\n").unwrap_or(request.len());
            sink.lock().extend(&request[body..]);
        }
    });
    (url, sent)
}

/// Every column of every table, with bytes as text.
fn database(world: &World) -> String {
    let columns = world.sql(
        "SELECT format('SELECT %s FROM callboard.%I', format(CASE data_type WHEN 'bytea'
            THEN 'encode(%I, ''escape'')' ELSE '%I::text' END, column_name), table_name)
         FROM information_schema.columns WHERE table_schema = 'callboard'",
    );
    world.sql(&columns.join(" UNION ALL ")).join("\n")
}

fn masked_in(run: &Value) -> Vec<&str> {
    let warnings = run["warnings"].as_array().unwrap().iter().filter(|it| it["code"] == "SECRET_MASKED");
    let place = |message| str::strip_prefix(message, "a credential in ")?.split(" was ").next();
    warnings.filter_map(|warning| place(warning["message"].as_str()?)).collect()
}

#[test]
fn no_planted_secret_is_saved_logged_or_sent_by_any_path() {
    let (traces_url, traces) = collector();
    let mut world = World::new().with_node().with_env("CALLBOARD_LOG", "callboard=trace");
    let url = format!("{}&password=Pl4nted-database", world.database_url());
    world
        .env
        .extend(ENVIRONMENT.iter().chain(&ORDINARY).map(|(name, it)| (name.to_string(), it.to_string())));
    let world = world
        .with_env("CALLBOARD_DATABASE_URL", url)
        .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", traces_url)
        .with_env("OTEL_EXPORTER_OTLP_TIMEOUT", 100)
        .with_env("OTEL_EXPORTER_OTLP_HEADERS", "team=a,authorization=Bearer%20Pl4nted-traces");
    let all = ENVIRONMENT.map(|(_, value)| value).into_iter().chain(OTHERS).collect::<Vec<_>>().join(" ");
    let ordinary = ORDINARY.map(|(_, value)| value).join(" ");
    world.write("planted.txt", &all);
    world.write("ordinary.txt", &ordinary);
    world.write(".env", DOTENV);
    world.write("rows.jsonl", json!({"text": all, "unused": all}).to_string());
    world.write(".callboard/workflows/leaky.ts", include_str!("leaky.ts"));
    world.write(
        "callboard.toml",
        "runs.status_file = true\nproviders.openai.headers.x-api-key = 'Pl4nted-header'\n\
         notices.command = 'cat >>notices.log; cat planted.txt'\n\
         sandbox.env = ['GITHUB_TOKEN', 'AWS_*']\n\
         mcp.broken = { command = 'sh', args = ['-c', 'cat planted.txt >&2'] }",
    );
    let said = all.clone();
    let gate = world.model.hold(move |request| match request.turn() {
        _ if request.prompt() == "refuse" => Reply::refusal(400, &said),
        0 => Reply::call(
            "bash",
            json!({"command": "env; cat planted.txt; touch $GITHUB_TOKEN ../$GITHUB_TOKEN"}),
        )
        .and_call("read", json!({"path": "planted.txt"}))
        .and_call("own", json!({"text": said})),
        _ => Reply::text(format!("reply: {said}")),
    });

    let (mut printed, input) = (String::new(), format!("text={all}"));
    let first = world.start(&["run", "leaky", &input, "--id", "r"]);
    let mut cli = |code: i32, args: &[&str]| {
        let done = world.cli(args).exits(code);
        printed.extend([&*done.stdout, &*done.stderr]);
        done
    };
    world.model.until_requests(1);
    cli(0, &["send", "r", "talk", &format!("steering: {all}")]);
    gate.open();
    let first = first.finish().exits(1);
    let requests = world.model.requests().len();
    world.open_gate("end");
    let run = cli(0, &["--json", "run", "leaky", &input, "--id", "r"]).json();
    assert_eq!(world.model.requests().len(), requests, "the replay matches every call");
    assert_eq!(world.effects(), ["gave"]);
    let values = world.read("values.log");
    assert!(matches!(values.lines().collect::<Vec<_>>()[..], [live, replayed] if live == replayed));
    let marks = ["[secret]"; 10].join(" ");
    assert_eq!(run["outputs"], json!({"text": marks, "ordinary": ordinary}));
    let altered =
        ["a workflow's inputs", "a call's result", "a stage's prompt or reply", "a workflow's outputs"];
    assert_eq!(masked_in(&run), altered);

    cli(0, &["transcript", "r", "talk"]);
    cli(0, &["events", "r"]);
    cli(0, &["run", "leaky", "brief=true", "--each", "rows.jsonl", "--id", "batch"]);
    cli(0, &["run", "leaky", &input, "--queue", "q"]);
    cli(2, &["run", "leaky", &input, &format!("brief={all}")]);
    cli(0, &["run", "asks", "--id", "asks", "--detach"]);
    let asking = world.until_run("asks", "it asks", |run| run["awaitingInput"][0].is_object());
    cli(0, &["send", "asks", "talk", &format!("chat: {all}")]);
    cli(0, &["send", "asks", asking["awaitingInput"][0]["stageId"].as_str().unwrap(), &all]);
    cli(0, &["wait", "asks"]);

    let files = |folder| files_under(folder).into_values().collect::<String>();
    let sent: String = world.model.requests().iter().map(|request| request.0.to_string()).collect();
    for path in ["prompt", "follow-up", "steering", "chat", "reply"] {
        assert!(sent.contains(&format!("{path}: [secret]")), "{path}");
    }
    let mut faults = Vec::new();
    for (place, text, proof) in [
        ("the database", database(&world), "question: [secret]"),
        ("the runs' folders", files(&world.project.join(".callboard/runs")), "prompt: [secret]"),
        ("the background log", files(&world.home.join("logs")), "console: [secret]"),
        ("the first run's log", first.stdout + &first.stderr, "console: [secret]"),
        ("what commands printed", printed, "steering: [secret]"),
        ("the requests", sent, "GITHUB_TOKEN=[secret]"),
        ("the notices", world.read("notices.log"), "[secret]"),
        ("the traces", String::from_utf8_lossy(&traces.lock()).into_owned(), "named [secret]"),
        ("the tool's value", values, "[secret]"),
        ("the output file", world.read("answer.md"), "reply: [secret]"),
    ] {
        faults.extend((!text.contains(proof)).then(|| format!("{proof:?} is not in {place}")));
        let leak = text.find(TRACE).map(|at| &text[text.floor_char_boundary(at.saturating_sub(200))..at]);
        faults.extend(leak.map(|before| format!("a secret is in {place}, after {before:?}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_model_that_copies_a_masked_file_does_not_silently_damage_it() {
    let world = World::new().using_example("fixture");
    let file = "url: postgres://app:app@db\nport: 80\n";
    world.write(".env", "DATABASE_URL=postgres://app:app@localhost");
    for (last, port, is_flagged) in [
        (("edit", json!({"path": "app.yml", "old_text": "80", "new_text": "81"})), "81", false),
        (("bash", json!({"command": "echo 'app:[secret]@db' >copy.yml"})), "80", true),
    ] {
        world.write("app.yml", file);
        world.model.script(move |request| match request.turn() {
            0 => Reply::call("bash", json!({"command": "cat app.yml"})),
            1 => Reply::call("write", json!({"path": "app.yml", "content": request.last()})),
            2 => Reply::call(last.0, last.1.clone()),
            _ => Reply::text("Done"),
        });
        let said = world.cli(&["run", "job", "text=Go"]).exits(0).stderr;
        assert_eq!(world.read("app.yml"), file.replace("80", port));
        assert_eq!(said.contains("SECRET_MASKED"), is_flagged, "{said}");
    }
}

const KEY: &str = "ghp_Pl4nted0123456789abcdefghijklmnopqrstuvwxyz";

/// Writes the workflow `main`, which has the input `text` and the output `count`.
fn write_main(world: &World, body: &str) {
    let code = format!(
        r#"import fs from "node:fs"; import {{ workflow }} from "callboard"; import {{ Type }} from "typebox";
        export default workflow({{ name: "main", description: "", inputs: {{ text: Type.String() }},
            outputs: {{ count: Type.Optional(Type.String({{ maxLength: 3 }})) }}, async run(ctx) {{ {body} }} }});"#
    );
    world.write(".callboard/workflows/main.ts", code);
}

fn requests(world: &World) -> String {
    world.model.requests().iter().map(|request| request.0.to_string()).collect()
}

#[test]
fn no_cut_leaves_a_part_of_a_credential() {
    let world = World::new().with_node().with_env("GITHUB_TOKEN", KEY);
    world.write("callboard.toml", "models.'openai/small'.window = 8192");
    // `read` takes in 96,000 bytes of a line. Here that ends in a key, and masking shrinks the rest to what it shows.
    world.write("line.txt", format!("{:20}{}", "", format!("{KEY} ").repeat(2100)));
    world.model.script(|request| match request.turn() {
        _ if request.prompt() == "refuse" => Reply::refusal(400, &format!("{} {KEY}", "x".repeat(980))),
        0 if request.prompt() == "read" => Reply::call("read", json!({"path": "line.txt"})),
        _ => Reply::text("Done"),
    });
    write_main(
        &world,
        r#"const key = process.env.GITHUB_TOKEN;
        const sources = [{ name: "n".repeat(85) + key, text: key.repeat(3000) }];
        await ctx.reduce("merge", { prompt: "Merge", sources, model: "openai/small" });
        await ctx.task("read", { prompt: "read" });
        await ctx.task("refused", { prompt: "refuse" }).catch(() => {});
        return { count: `${"x".repeat(60)} ${key}` };"#,
    );
    let run = world.json(1, &["run", "main", "text=Go"]);
    assert!(run["error"]["code"] == "INVALID_OUTPUTS" && !masked_in(&run).is_empty(), "{run}");
    let (sent, saved) = (requests(&world), database(&world));
    assert!(sent.contains(r#"part=\"2/"#) && sent.contains("1:   ") && saved.contains("HTTP 400 xxx"));
    for (place, text) in [("the requests", sent), ("the database", saved)] {
        assert!(!text.contains("ghp_") && !text.contains("vwxyz"), "a part of the key is in {place}");
    }
}

#[test]
fn a_key_that_only_the_worker_knows_goes_no_further_than_the_saved_launch() {
    let world = World::new().with_node();
    world.write("callboard.toml", "runs.status_file = true");
    write_main(&world, "await ctx.task('cut', { prompt: ctx.inputs.text.slice(0, 30) }); return {};");
    let input = format!("text=Use {KEY}");
    let launch = ["run", "main", &input, "--queue", "q", "--id", "queued"];
    world.json(0, &launch);
    let knowing = |args: &[&str]| Process::start(world.command(args).env("GITHUB_TOKEN", KEY));
    let worker = knowing(&["worker", "--queue", "q"]);
    let run = world.json(0, &["wait", "queued"]);
    assert!(run["warnings"].to_string().contains("the saved launch has it in clear"), "{run}");
    assert_eq!(run["inputs"]["text"], "Use [secret]");
    let files: String = files_under(&world.project.join(".callboard/runs")).into_values().collect();
    assert!(files.contains("Use [secret]") && requests(&world).contains("Use [secret]"));
    assert!(![files, requests(&world), worker.stderr()].concat().contains(TRACE));
    assert_eq!(database(&world).matches(TRACE).count(), 1);
    assert_eq!(world.json(0, &launch)["status"], "completed");

    let launch = ["run", "main", &input, "--id", "local"];
    knowing(&launch).finish().exits(0);
    let refused = world.cli(&launch).stderr;
    assert!(refused.contains("RUN_ID_TAKEN") && refused.contains("callboard resume local"), "{refused}");
}
