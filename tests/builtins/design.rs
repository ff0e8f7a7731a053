//! open-claude-design.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::cast::{self, Cast, asked, malformed, play, refusal};
use super::warnings;
use crate::support::{Reply, World};

const DESIGN: [&str; 3] = ["open-claude-design", "prompt=A pricing page", "max_refinements=2"];

/// A world with a `playwright-cli`, which notes its arguments in `bin/opened` if it may write there.
pub fn world() -> World {
    let world = World::new();
    let program = world.write("../bin/playwright-cli", "#!/bin/sh\necho \"$*\" >> \"${0%/*}/opened\"\n");
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", program.parent().unwrap().display(), world.env["PATH"]);
    world.with_env("PATH", path)
}

#[test]
fn no_notes_approve_it_and_a_failed_display_does_no_harm() {
    let world = world();
    // The exporter writes no spec, so there is none to show.
    world.write("specs/design/r/preview.html", "");
    play(&world, |_, _| None);
    let run = world.builtin(0, &DESIGN);
    let stages =
        "discovery ds-locator ds-analyzer ds-patterns reference-discovery generate-1 user-feedback-1";
    assert_eq!(world.stage_names(), format!("{stages} exporter"));
    let preview = world.project.join("specs/design/r/preview.html");
    assert_eq!(
        world.read("../bin/opened"),
        format!("-s=callboard open --headed file://{}\n", preview.display())
    );
    let outputs = &run["outputs"];
    assert_eq!(
        json!([outputs["approved_for_export"], outputs["output_type"], outputs["import_context"]]),
        json!([true, "page", "- logo.png"])
    );
    assert_eq!(outputs["spec_path"], json!(world.project.join("specs/design/r/spec.html")));
    assert_eq!(warnings(&run), ["NOT_DISPLAYED"]);
}

#[test]
fn notes_reach_the_designer_word_for_word_and_out_of_rounds_it_exports_unapproved() {
    let world = world();
    world.write("inside.png", "marked");
    world.write("../outside.png", "private");
    play(&world, |role, request| {
        let snapshot = if request.turn() == 0 { "inside.png" } else { "../outside.png" };
        let notes = format!(
            "user_notes: Red {{title}},\n  and bold\nlive_changes: none\nannotated_snapshot: {snapshot}"
        );
        (role == "feedback").then(|| Reply::text(notes))
    });
    let outputs = &world.builtin(0, &DESIGN)["outputs"];
    assert_eq!(json!([outputs["approved_for_export"], outputs["refinements_completed"]]), json!([false, 2]));
    let second = &asked(&world, "designer")[1];
    assert!(second.turn() == 1 && second.says("Red {title},\n  and bold"));
    assert!(asked(&world, "exporter")[0].says("NOT approved"));
    assert!(world.read("specs/design/r/feedback/iteration-2.md").contains("Red {title}"));
    assert_eq!(world.read("specs/design/r/feedback/iteration-1-snapshot.png"), "marked");
    assert!(!world.project.join("specs/design/r/feedback/iteration-2-snapshot.png").exists());
}

#[test]
fn a_malformed_discovery_falls_back_but_failed_feedback_is_no_approval() {
    let world = world();
    play(&world, |role, _| (role == "discovery").then(malformed).or((role == "feedback").then(refusal)));
    world.builtin(1, &[&DESIGN[..], &["discover_references=false"]].concat());
    assert!(asked(&world, "exporter").is_empty() && asked(&world, "references").is_empty());
    cast::play(&world, |_, _| None);
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["output_type"], "prototype");
    assert!(asked(&world, "exporter")[0].says("A pricing page"));
}

#[test]
fn without_playwright_it_ends_before_any_stage() {
    let world = World::new().with_env("PATH", "/nowhere");
    let run = world.builtin(1, &DESIGN);
    assert_eq!(json!([run["exited"], run["outputs"]["playwright_cli_status"]]), json!([true, "missing"]));
    assert!(world.model.requests().is_empty() && !world.project.join("specs").exists());
}
