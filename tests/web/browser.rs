//! A real Chromium, which a test drives with Playwright's selectors.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Process, until, until_some};

/// Each step fails if the page has thrown, alerted, broken its policy or fetched from elsewhere.
pub struct Browser {
    process: Process,
    steps: usize,
}

impl Browser {
    pub fn at(url: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert!(root.join("node_modules/playwright-core").exists(), "run `npm ci`, or `scripts/test`");
        let mut node = Command::new("node");
        let process = Process::start(node.arg(root.join("tests/web/browser.js")).stdin(Stdio::piped()));
        let mut browser = Self { process, steps: 0 };
        browser.open(url);
        browser
    }

    #[track_caller]
    fn step(&mut self, step: &[&str]) -> Value {
        writeln!(self.process.child.stdin.as_ref().unwrap(), "{}", json!(step)).unwrap();
        let done: Value = until_some("the browser answers", || {
            assert!(!self.process.has_ended(), "is Chromium on PATH, or named by CHROMIUM?");
            serde_json::from_str(self.process.stdout().lines().nth(self.steps)?).ok()
        });
        self.steps += 1;
        assert_eq!(done["faults"], json!([]), "at {step:?}");
        done["value"].clone()
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) {
        self.step(&["open", url]);
    }

    #[track_caller]
    pub fn url(&mut self) -> String {
        self.step(&["url"]).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.step(&["click", selector]);
    }

    #[track_caller]
    pub fn push(&mut self, button: &str) {
        self.click(&format!("button[aria-label={button:?}]"));
    }

    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.step(&["fill", selector, text]);
    }

    #[track_caller]
    pub fn press(&mut self, key: &str) {
        self.step(&["press", key]);
    }

    /// Waits until an element that `selector` matches shows `text`.
    #[track_caller]
    pub fn see(&mut self, selector: &str, text: &str) {
        self.step(&["see", &format!("{selector}:has-text({text:?})")]);
    }

    /// Waits until `selector` matches nothing that can be seen.
    #[track_caller]
    pub fn lose(&mut self, selector: &str) {
        self.step(&["lose", selector]);
    }

    /// What a text box holds.
    #[track_caller]
    pub fn typed(&mut self, selector: &str) -> String {
        self.step(&["typed", selector]).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.step(&["texts", selector])).unwrap()
    }
}

impl Drop for Browser {
    /// With its input closed, it closes Chromium and removes its profile.
    fn drop(&mut self) {
        drop(self.process.child.stdin.take());
        if !std::thread::panicking() {
            until("the browser closes", || self.process.has_ended());
        }
    }
}
