//! What `cargo package` ships. `scripts/test-install` builds and runs it, which takes minutes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn each_package_has_its_licences_and_every_file_that_its_build_reads() {
    let workspace: Value =
        serde_json::from_str(&cargo(&["metadata", "--no-deps", "--format-version=1"])).unwrap();
    for package in workspace["packages"].as_array().unwrap() {
        let name = package["name"].as_str().unwrap();
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        let listing = cargo(&["package", "--list", "--allow-dirty", "--package", name]);
        let shipped: BTreeSet<&str> = listing.lines().collect();
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            assert!(shipped.contains(file), "{name} lacks {file}");
        }

        let folder = folder.canonicalize().unwrap();
        let needed = read_to_compile(name);
        assert!(needed.iter().any(|file| file.ends_with("lib.rs")), "{name}: {needed:?}");
        for file in needed {
            let inside = file.strip_prefix(&folder).ok().and_then(Path::to_str);
            assert!(inside.is_some_and(|file| shipped.contains(file)), "{name} lacks {}", file.display());
        }
    }
}

#[test]
fn lock_files_name_no_mirror() {
    let read = |file: &str| fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
    for source in read("Cargo.lock").lines().filter(|line| line.starts_with("source = ")) {
        assert!(source.ends_with("/rust-lang/crates.io-index\""), "{source}");
    }
    // Without addresses, npm downloads from the user's own registry.
    for folder in [".", "typescript/host", "benches/peers"] {
        assert!(!read(&format!("{folder}/package-lock.json")).contains("\"resolved\""), "{folder}");
    }
}

fn cargo(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO")).args(args).arg("--locked").current_dir(ROOT).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The files that rustc read in the latest build of a package's library, embedded ones included.
fn read_to_compile(package: &str) -> Vec<PathBuf> {
    let built = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let prefix = format!("lib{}-", package.replace('-', "_"));
    let names = fs::read_dir(&built).unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let library = names
        .filter(|name| name.starts_with(&prefix) && name.ends_with(".rlib"))
        .max_by_key(|name| built.join(name).metadata().unwrap().modified().unwrap())
        .unwrap_or_else(|| panic!("{package} is not built in {}", built.display()));
    // A makefile, with an empty rule for each file.
    let rules = fs::read_to_string(built.join(&library["lib".len()..]).with_extension("d")).unwrap();
    let files = rules.lines().filter_map(|rule| rule.strip_suffix(':'));
    files.map(|file| Path::new(ROOT).join(file.replace("\\ ", " ")).canonicalize().unwrap()).collect()
}
