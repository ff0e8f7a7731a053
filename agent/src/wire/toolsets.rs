//! Tools as a protocol writes them. They are most of a first request, and a thousand stages offer the same.

use std::collections::VecDeque;
use std::sync::Arc;

use callboard_sdk::ToolSpec;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

const MOST_KEPT: usize = 16;

#[derive(Default)]
pub(super) struct Toolsets(Mutex<VecDeque<(Vec<ToolSpec>, Arc<RawValue>)>>);

impl Toolsets {
    /// What `write` makes of `tools`, if there are any.
    pub fn json(&self, tools: &[ToolSpec], write: fn(&[ToolSpec]) -> Value) -> Option<Arc<RawValue>> {
        if tools.is_empty() {
            return None;
        }
        if let Some((_, json)) = self.0.lock().iter().find(|(known, _)| known == tools) {
            return Some(json.clone());
        }
        let json: Arc<RawValue> = to_raw_value(&write(tools)).expect("a value is JSON").into();
        let mut kept = self.0.lock();
        kept.truncate(MOST_KEPT - 1);
        kept.push_front((tools.to_vec(), json.clone()));
        Some(json)
    }
}
