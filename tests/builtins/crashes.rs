//! A built-in that is killed in every stage, and loses its files each time, ends as an undisturbed one.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::cast::{self, Cast};
use super::{design, everything};
use crate::support::{Gate, World, files_under, until};

/// The files that stages and the workflow wrote.
fn files(world: &World) -> BTreeMap<PathBuf, String> {
    let mut files = files_under(&world.project);
    files.retain(|path, _| path.iter().all(|part| part != "transcripts"));
    files
}

/// Everything that a run left, but for where and when it ran.
fn remains(world: &World) -> Vec<String> {
    let (run, written) = (world.status("r"), files(world));
    let nodes = world
        .stages("r")
        .into_iter()
        .map(|node| format!("{} {} {}", node["id"], node["name"], node["status"]));
    let written = written.iter().map(|(path, text)| format!("{}\n{text}", path.display()));
    let facts = ["status", "outputs", "warnings"].map(|key| run[key].to_string());
    let timeless = |text: String| {
        let text = text.replace(world.project.to_str().unwrap(), "");
        text.lines().filter(|line| !line.contains("at\": \"2")).collect::<Vec<_>>().join("\n")
    };
    facts.into_iter().chain(nodes).chain(written).map(timeless).collect()
}

/// Gives the world in which the run was killed, and the files that it had at each kill.
fn check(name: &str, least_kills: usize) -> (World, Vec<BTreeMap<PathBuf, String>>) {
    let (key, more) = everything()[name];
    let task = format!("{key}=Mend the roof");
    let launch = [&["run", name, &task, "--id", "r"], more].concat();
    let calm = design::world();
    cast::play(&calm, |_, request| cast::object(request));
    let code = calm.cli(&launch).code;

    // The first time that anything is asked, the reply never comes.
    let (world, never) = (design::world(), Gate::default());
    let (seen, missing) = (Arc::new(Mutex::new(HashSet::new())), Arc::new(Mutex::new(Vec::new())));
    let (asked, absent) = (seen.clone(), missing.clone());
    cast::play(&world, move |_, request| {
        // The preview is the work of a real model's tools.
        let reads = request.reads().into_iter().filter(|path| !path.ends_with("preview.html"));
        absent.lock().extend(reads.filter(|path| !Path::new(path).exists()));
        let reply = cast::object(request).unwrap_or_else(|| cast::oblige(request));
        Some(if asked.lock().insert(request.texts("user")) { reply.held_by(&never) } else { reply })
    });
    let (mut process, mut known) = (world.start(&launch), 0);
    let (mut saved, mut disks) = (Vec::<Value>::new(), Vec::new());
    loop {
        until("something new is asked", || seen.lock().len() > known || process.has_ended());
        if process.has_ended() {
            break;
        }
        // Every stage that has started has to have asked, or its request would outlive the kill.
        until("every running stage has asked", || {
            let running = world.stages("r").iter().filter(|node| node["status"] == "running").count();
            let requests = world.model.requests();
            let mut firsts = HashSet::new();
            let first_new = requests
                .iter()
                .position(|request| firsts.insert(request.texts("user")) && firsts.len() > known);
            first_new.is_some_and(|first| requests.len() - first >= running)
        });
        process.crash();
        known = seen.lock().len();
        saved.extend(world.stages("r").into_iter().filter(|node| node["status"] == "completed"));
        disks.push(files(&world));
        std::fs::remove_dir_all(&world.project).unwrap();
        std::fs::create_dir(&world.project).unwrap();
        process = world.start(&["resume", "r"]);
    }
    assert_eq!(process.finish().code, code);
    assert!(disks.len() >= least_kills, "it was killed only {} times", disks.len());
    assert_eq!(*missing.lock(), [""; 0], "stages were told to read files that were not back");
    let (ours, theirs) = (remains(&world), remains(&calm));
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(ours.len(), theirs.len());
    let nodes = world.stages("r");
    for earlier in saved {
        let node = nodes.iter().find(|node| node["id"] == earlier["id"]).unwrap();
        assert_eq!(node["attempts"], earlier["attempts"], "{} was saved, and ran again", node["name"]);
    }
    (world, disks)
}

#[test]
fn classify_and_act() {
    check("classify-and-act", 2);
}

#[test]
fn fan_out_and_synthesize() {
    check("fan-out-and-synthesize", 3);
}

#[test]
fn adversarial_verification() {
    check("adversarial-verification", 5);
}

#[test]
fn generate_and_filter() {
    check("generate-and-filter", 4);
}

#[test]
fn tournament() {
    check("tournament", 4);
}

#[test]
fn loop_until_done() {
    check("loop-until-done", 4);
}

#[test]
fn goal_keeps_its_dates_too() {
    let (world, disks) = check("goal", 3);
    let path = world.status("r")["outputs"]["ledger_path"].clone();
    let events = |ledger: Value| ledger["lifecycle"].as_array().unwrap().clone();
    let all = events(world.json_at(&path));
    for disk in disks {
        let earlier = events(serde_json::from_str(&disk[Path::new(path.as_str().unwrap())]).unwrap());
        assert!(all.starts_with(&earlier), "{earlier:#?}\n{all:#?}");
    }
}

#[test]
fn ralph() {
    check("ralph", 8);
}

#[test]
fn open_claude_design() {
    check("open-claude-design", 8);
}
