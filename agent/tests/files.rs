use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use callboard_agent::ToolChoice;
use callboard_engine::message::Part;
use callboard_sdk::{NoTools, ToolOutput};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(folder)
    }

    async fn call(&self, tool: &str, arguments: Value) -> ToolOutput {
        call(&agent("", &[("OPENAI_API_KEY", KEY)]), self.0.path(), tool, arguments).await
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[tokio::test]
async fn options_decide_the_tools() {
    let agent = agent("", &[]);
    let named = |names: &[&str]| Some(strings(names));
    let all = ToolChoice::default;
    for (choice, expected, warned) in [
        (all(), "read find search write edit bash todo fetch_content", 0),
        (ToolChoice { no_tools: Some(NoTools::Builtin), ..all() }, "", 0),
        (
            ToolChoice {
                tools: named(&["ls", "bash"]),
                no_tools: Some(NoTools::All),
                excluded: strings(&["bash"]),
                ..all()
            },
            "ls",
            0,
        ),
        (ToolChoice { only: named(&["read", "ls"]), ..all() }, "read ls", 0),
        (
            ToolChoice {
                tools: named(&["read", "bash", "web_search"]),
                only: named(&["read", "web_search"]),
                ..all()
            },
            "read",
            2,
        ),
    ] {
        let (tools, warnings) = agent.toolbox(&choice, Vec::new()).await;
        let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
        assert_eq!((names.join(" ").as_str(), warnings.len()), (expected, warned), "{choice:?}");
    }
    let (tools, _) = agent.toolbox(&all(), Vec::new()).await;
    let changing: Vec<&str> =
        tools.iter().filter(|tool| tool.changes_things()).map(|tool| tool.spec().name.as_str()).collect();
    assert_eq!(changing, ["write", "edit", "bash", "todo"]);
}

#[tokio::test]
async fn read_selects_lines_and_knows_its_limits() {
    let long: String = (1..=5000).map(|number| format!("{number}\n")).collect();
    let wide = format!("{}\nnext", "é".repeat(200_000));
    let folder = Folder::with(&[
        ("d/a", "one\r\ntwo\nthree"),
        ("odd:2", KEY),
        ("long", &long),
        ("wide", &wide),
        ("bin", "\0"),
    ]);
    let read = async |path: &str| folder.call("read", json!({"path": path})).await;
    for (path, expected) in [
        ("d/a", "1:one\n2:two\n3:three\n"),
        ("d/a:3", "3:three\n"),
        ("d/a:1-2:raw", "one\ntwo\n"),
        ("d/a:2+1", "2:two\n"),
        ("d/a:9", "The file has no such lines."),
        ("odd:2", "1:[secret]\n"),
        ("wide:2", "2:next\n"),
        (".", "bin\nd/\nlong\nodd:2\nwide\n"),
    ] {
        assert_eq!(ok(read(path).await), expected, "{path}");
    }
    assert!(ok(read("long").await).ends_with("2999:2999\n[More follows: add :3000 to the path.]"));
    assert!(ok(read("wide").await).len() < 50_000);
    fails(read("missing").await, "missing");
    fails(read("bin").await, "binary");
    nix::unistd::mkfifo(&folder.0.path().join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    fails(read("pipe").await, "not a regular file");
    fails(folder.call("read", json!({"file": "x"})).await, "missing field `path`");
    fs::write(folder.0.path().join("picture"), PNG).unwrap();
    assert_eq!(
        read("picture").await.content,
        [Part::Image { mime_type: "image/png".into(), data: PNG_BASE64.into() }]
    );
}

#[tokio::test]
async fn find_and_search_follow_globs_and_gitignore() {
    let folder = Folder::with(&[
        (".gitignore", "built/\n"),
        (".git/x.rs", "fn git"),
        ("built/b.rs", "fn built"),
        ("src/a.rs", "// a\r\nFN a\r\n"),
        ("src/[id]/c.rs", "fn c"),
        ("notes", "fn notes"),
    ]);
    for (tool, arguments, expected) in [
        ("find", json!({"paths": ["*.rs"]}), "src/[id]/c.rs\nsrc/a.rs\n"),
        ("find", json!({"paths": ["./src/*.rs", "src/a.rs", "gone/*"]}), "src/a.rs\n"),
        ("find", json!({"paths": "src/[id]"}), "src/[id]/c.rs\n"),
        ("find", json!({"paths": ["b*/**"], "gitignore": false}), "built/b.rs\n"),
        (
            "find",
            json!({"paths": ["."], "limit": 1}),
            ".gitignore\n[More files match: narrow the paths or raise the limit.]",
        ),
        ("search", json!({"pattern": "^fn"}), "notes:1:fn notes\nsrc/[id]/c.rs:1:fn c\n"),
        (
            "search",
            json!({"pattern": "fn .$", "i": true, "paths": "**/*.rs", "skip": 1}),
            "src/a.rs:2:FN a\n",
        ),
        ("search", json!({"pattern": "nothing"}), "No matches."),
        ("ls", json!({"path": "src", "limit": 1}), "[id]/\n[1 more entries.]"),
    ] {
        assert_eq!(ok(folder.call(tool, arguments.clone()).await), expected, "{arguments}");
    }
    fails(folder.call("search", json!({"pattern": "("})).await, "Invalid pattern");
    fails(folder.call("search", json!({"pattern": "x", "paths": "gone"})).await, "does not exist");
}

#[tokio::test]
async fn write_and_edit_change_exactly_what_was_asked() {
    let folder = Folder::with(&[("script", "a\r\nb\r\nb\r\n")]);
    let script = folder.0.path().join("script");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    symlink("script", folder.0.path().join("link")).unwrap();
    let edit = async |old: &str, new: &str| {
        folder.call("edit", json!({"path": "link", "old_text": old, "new_text": new})).await
    };
    fails(edit("b", "c").await, "2 times");
    fails(edit("z", "c").await, "not in");
    fails(edit("", "c").await, "empty");
    ok(edit("a\nb", "$1\nc").await);
    assert_eq!(folder.text("script"), "$1\r\nc\r\nb\r\n");
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o750);

    ok(folder.call("write", json!({"path": "new/list", "content": "a b c d e f g h"})).await);
    let capitalise = |letter: char| {
        folder.call(
            "edit",
            json!({"path": "new/list", "old_text": letter, "new_text": letter.to_ascii_uppercase()}),
        )
    };
    futures::future::join_all(('a'..='h').map(capitalise)).await;
    assert_eq!(folder.text("new/list"), "A B C D E F G H");
    fails(folder.call("write", json!({"path": "new", "content": ""})).await, "not a regular file");
}

#[tokio::test]
async fn a_todo_is_claimed_by_one_agent() {
    let folder = Folder::with(&[]);
    let todo = async |arguments| folder.call("todo", arguments).await;
    assert_eq!(
        ok(todo(json!({"action": "create", "title": "Paint", "tags": ["home"]})).await),
        "1 [open] Paint #home"
    );
    let claims = futures::future::join_all((0..8).map(|_| todo(json!({"action": "claim", "id": 1})))).await;
    assert_eq!(claims.iter().filter(|claim| !claim.is_error).count(), 1);
    ok(todo(json!({"action": "append", "id": 1, "body": "Blue"})).await);
    ok(todo(json!({"action": "update", "id": 1, "status": "done"})).await);
    assert_eq!(ok(todo(json!({"action": "list"})).await), "Nothing to do.");
    assert_eq!(ok(todo(json!({"action": "get", "id": 1})).await), "1 [done] Paint #home\nBlue");
    fails(todo(json!({"action": "delete", "id": 2})).await, "no item 2");
}
