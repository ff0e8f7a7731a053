//! `callboard.toml`, the environment and flags.

use serde_json::json;

use super::{as_people_save, assert_has, refusal};
use crate::support::{Reply, World};

fn write_users(world: &World, text: &str) {
    let folder = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    world.write(&format!("{}/{folder}/callboard/callboard.toml", world.env["HOME"]), text);
}

#[test]
fn flags_beat_the_environment_beats_the_project_beats_the_user() {
    let world = World::with_fixture().without_env("CALLBOARD_MODEL");
    let model = |world: &World, flags: &[&str]| {
        world.cli(&[&["run", "ask", "text=Hi"], flags].concat()).exits(0);
        world.model.requests().last().unwrap().model().to_owned()
    };
    write_users(&world, "[models]\ndefault = 'openai/user'\naliases.quick = 'openai/flag'");
    assert_eq!(model(&world, &[]), "user");
    world.write("callboard.toml", "models.default = 'openai/project'");
    assert_eq!(model(&world, &[]), "project");
    let world = world.with_env("CALLBOARD_MODEL", "openai/environment");
    assert_eq!(model(&world, &[]), "environment");
    assert_eq!(model(&world, &["--model", "quick"]), "flag");
}

#[test]
fn the_database_limits_and_prices_come_from_the_file() {
    let world = World::with_fixture();
    let config = format!(
        "database.url = {:?}\nlimits.max_turns = 2\n[models.'openai/scripted']\ninput_price = 1000\noutput_price = 2000",
        world.database_url()
    );
    let world = world.without_env("CALLBOARD_DATABASE_URL");
    world.write("callboard.toml", config);
    world.model.script(|_| Reply::call("ls", "{}"));
    let run = world.cli(&["run", "ask", "text=Go on for ever"]).exits(1);
    assert_eq!(world.model.requests().len(), 2);
    assert_has(&run.stderr, &["$0.0400"]);
    assert_eq!(world.json(0, &["db", "status"])["private"], false);
}

#[test]
fn the_file_is_read_as_people_save_it() {
    let world = World::new();
    for bytes in as_people_save("# Zoë's\n[models.aliases]\n\"café\" = 'openai/scripted'\n") {
        world.write("callboard.toml", bytes);
        let models = world.json(0, &["models"]);
        let default = models.as_array().unwrap().iter().find(|model| model["isDefault"] == true);
        assert_eq!(default.unwrap()["aliases"], json!(["café"]));
    }
}

#[test]
fn a_mistake_is_named_with_its_file_line_and_nearest_key() {
    let world = World::new();
    for (text, place, advice) in [
        ("\n[limts]", ":2: `limts`", "`limits`?"),
        ("[limits]\nmax_turns = 9\nmaxDepth = 2", ":3: `limits.maxDepth`", "`max_depth`?"),
        ("[limits]\nmax_turns = 0", ":2: `limits.max_turns`", "from 1"),
        ("[database]\nlease = 'soon'", ":2: `database.lease`", "10s"),
        ("[providers.a]\nrpm = 1\nbase-url = 'x'", ":3: `providers.a.base-url`", "`base_url`?"),
        ("[models]\n\ndefualt = 'a/b'", ":3: `models.defualt`", "`default`?"),
        ("[models.'a/b']\nwindow = 1\ninput_prize = 1", ":3: `models.a/b.input_prize`", "`input_price`?"),
        ("[models.alias]\nquick = 'a/b'", ":1: `models.alias`", "`aliases`?"),
        ("\n[models.gpt]\nwindow = 1", ":2: `models.gpt`", "provider/id"),
        ("[models.openai/gpt]", ":1: ", r#"[models."provider/id"]"#),
        ("[providers.gemini]\n[providers.opnai]\nrpm = 1", ":2: `providers.opnai`", "`openai`?"),
        ("[providers.a.heders]\nx = '1'", ":1: `providers.a.heders`", "`headers`?"),
        ("[mcp.a]\ncommand = 'a'\ntimout = '1s'", ":3: `mcp.a.timout`", "`timeout`?"),
        ("[mcp.a]\ncommand = \"C:\\Users\"", ":2: ", "single quotes"),
        ("[acp.a]\nargs = []\ncomand = 'a'", ":3: `acp.a.comand`", "`command`?"),
        ("[acp.a]\nargs = []", ":1: `acp.a`: missing field `command`", "add it"),
        ("[web]\nserch = 'brave'", ":2: `web.serch`", "`search`?"),
        ("notices = { webhok = 'x' }", ":1: `notices.webhok`", "`webhook`?"),
        ("\nworktree.symlink_directory = []", ":2: `worktree.symlink_directory`", "`symlink_directories`?"),
        ("[database]\npoolsize = 1", ":2: `database.poolsize`", "`pool_size`?"),
        ("[limits]\nmax_turns = 1\nmax_turns = 2", ":3: duplicate key", "keep one"),
        ("[providers]\nopenai = 'opensesame'", ":2: `providers.openai`", "a table"),
        ("[providers.openai]\napi_key = opensesame", ":2: ", "quotes"),
    ] {
        world.write("callboard.toml", text);
        let words = refusal(&world, &["list"], 2, "CONFIG_INVALID");
        assert_has(&words, &[&format!("project/callboard.toml{place}"), advice]);
        assert!(!words.contains("opensesame"), "{words}");
    }
    world.write("callboard.toml", "[limits]\nmax_turns = 9");
    write_users(&world, "[limits]\nmax_dept = 2");
    assert_has(&refusal(&world, &["list"], 2, "CONFIG_INVALID"), &["/callboard/callboard.toml:2"]);
}
