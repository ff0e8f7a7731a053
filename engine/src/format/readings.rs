//! The times and random values that a body has read, which a replay gives it again.

use serde::{Deserialize, Serialize};

/// What a body read between one result and the next, in order. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// Milliseconds since 1970, each with how often in a row it was read.
    pub times: Vec<(u64, u32)>,
    pub random: Vec<u64>,
}

impl Readings {
    pub fn is_empty(&self) -> bool {
        self.times.is_empty() && self.random.is_empty()
    }

    pub fn add_time(&mut self, time: u64) {
        match self.times.last_mut() {
            Some((last, count)) if *last == time => *count += 1,
            _ => self.times.push((time, 1)),
        }
    }

    pub fn append(&mut self, later: &Self) {
        self.times.extend(&later.times);
        self.random.extend(&later.random);
    }
}
