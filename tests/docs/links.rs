//! Every link leads somewhere, and every page, command and code can be found.

use std::collections::BTreeSet;
use std::path::Path;

use callboard_engine::Code;
use strum::VariantArray;

use super::pages::{Page, ROOT};
use crate::support::World;

#[test]
fn links_lead_to_files_and_headings() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = page.resolve(path);
            let has_anchor = || Page::read(file.to_str().unwrap()).anchors.iter().any(|own| own == anchor);
            if !(file.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    for page in Page::all().iter().filter(|page| page.name != readme.name) {
        assert!(readme.links.contains(&page.name), "{}", page.name);
    }
}

#[test]
fn the_paths_on_the_page_of_the_architecture_are_there() {
    let paths = Page::read("docs/architecture.md").spans.into_iter().filter(|span| span.contains('/'));
    let (there, missing): (Vec<_>, Vec<_>) = paths.partition(|path| Path::new(ROOT).join(path).exists());
    assert!(!there.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn the_page_of_the_command_line_names_every_command() {
    let (help, page) = (World::new().cli(&["--help"]).exits(0).stdout, Page::read("docs/cli.md"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let commands: Vec<_> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        assert!(page.spans.iter().any(|span| span.split(' ').next() == Some(command)), "{command}");
    }
}

#[test]
fn the_page_of_errors_has_a_row_for_every_code_and_no_other() {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/errors.md")).unwrap();
    let first_cells = page.lines().filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    let mut listed: BTreeSet<_> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    // Only `testing::Rehearsal` raises this one, and it catches it too.
    listed.insert(Code::TestRestart.as_ref());
    let of_the_web_page = ["PAGE_FAILED", "SERVER_UNREACHABLE"];
    let raised: BTreeSet<_> = Code::VARIANTS.iter().map(Code::as_ref).chain(of_the_web_page).collect();
    assert_eq!(listed.symmetric_difference(&raised).collect::<Vec<_>>(), [&""; 0]);
}

#[test]
fn every_page_with_rust_in_it_is_a_documentation_test() {
    let sources = std::fs::read_to_string(Path::new(ROOT).join("cli/lib.rs")).unwrap();
    for page in Page::all() {
        for block in page.blocks.iter().filter(|block| block.language.starts_with("rust")) {
            assert!(sources.contains(&format!("include_str!(\"../{}\")", page.name)), "{}", page.name);
            assert!(!block.language.contains("ignore"), "{}", page.name);
        }
    }
}
