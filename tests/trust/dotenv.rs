use serde_json::json;

use crate::support::{Process, Reply, World};

#[test]
fn its_variables_set_callboard_up_once_trusted_and_reach_no_stage() {
    let world = World::untrusted().using_example("fixture");
    let world = world.without_env("OPENAI_BASE_URL").without_env("CALLBOARD_MODEL");
    let application = "# The shop's\r\nTITLE=My Shop\r\nPORT=3000\r\n";
    world.write(".env", application);
    world.cli(&["models"]).exits(0);

    let own =
        format!("export OPENAI_BASE_URL={}\r\nCALLBOARD_MODEL=\"openai/a\" # cheap\r\n", world.model.url());
    world.write(".env", format!("\u{feff}{application}{own}OPENAI_API_KEY = 'sk-from-dotenv-1'"));
    assert!(world.wants_trust(&["models"]).contains("OPENAI_BASE_URL in .env"));
    let shown = world.cli(&["trust"]).exits(0).stdout;
    assert!(shown.contains(&world.model.url()) && !shown.contains("sk-from"), "{shown}");
    world.model.script(|request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "env"})),
        _ => Reply::text(request.last()),
    });
    let seen = world.cli(&["run", "job", "text=Go", "--sandbox", "off"]).exits(0).stdout;
    let has = |name: &&str| seen.contains(name);
    assert!(has(&"PATH=") && !["OPENAI_", "CALLBOARD_MODEL", "TITLE"].iter().any(has), "{seen}");

    let real = Process::start(world.command(&["run", "job", "text=Go"]).env("CALLBOARD_MODEL", "openai/b"));
    real.finish().exits(0);
    let requests = world.model.requests();
    assert_eq!(requests.iter().map(|request| request.model()).collect::<Vec<_>>(), ["a", "a", "b", "b"]);

    // A key that a setting names is read too, and a new value needs trust again.
    world.write(
        "../user/.config/callboard/callboard.toml",
        "providers.own = { base_url = 'http://127.0.0.1:1', api_key_env = 'OWN' }",
    );
    world.write(".env", format!("{own}OWN=abc"));
    assert!(world.wants_trust(&["models"]).contains("trust: OWN in .env (changed"));
}

#[test]
fn a_bad_line_is_named_and_never_quoted() {
    let world = World::new();
    for line in [
        "OPENAI_API_KEY sk-12345",
        "OPENAI_API_KEY: sk-12345",
        "OPENAI_API_KEY=sk-12345 more",
        "OPENAI_API_KEY=“sk-12345”",
        "OPENAI_API_KEY=sk-12345$ab",
        "OTHER='sk-12345\nOPENAI_API_KEY=b",
    ] {
        world.write(".env", format!("A=\"1\n2\"\n\n# note\n{line}\n"));
        let said = world.cli(&["models"]).exits(2).stderr;
        assert!(
            said.contains("CONFIG_INVALID") && said.contains(".env:5: ") && !said.contains("12345"),
            "{said}"
        );
    }
    world.write(".env", b"TITLE=caf\xe9\nOPENAI_API_KEY=sk-12345");
    world.cli(&["models"]).exits(2);

    // An application's file may be a script, in another encoding, or encrypted.
    for start in [
        &b"source ../common\nBARE\n[app]\nA: 1"[..],
        b"NAME=it's mine",
        b"TITLE=caf\xe9",
        b"\0GITCRYPT\0\xff",
    ] {
        world.write(".env", [start, b"\nSHOP_TOKEN=sk-12345\n"].concat());
        let said = world.cli(&["run", "classify-and-act", "prompt=sk-12345", "--model", "dry-run"]).exits(0);
        assert!(said.stderr.contains("SECRET_MASKED"), "{}", said.stderr);
    }
    std::fs::remove_file(world.project.join(".env")).unwrap();
    world.write(".env/pyvenv.cfg", "");
    world.cli(&["models"]).exits(0);
}
