//! Times and random values that a replay reads again.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use callboard_engine::readings::Readings;

use super::Ctx;
use super::calls::Calls;

/// What is left of the readings that the body took at one position before.
#[derive(Default)]
pub(super) struct EarlierReadings {
    position: Option<u32>,
    times: VecDeque<(u64, u32)>,
    random: VecDeque<u64>,
    /// Whether the journal has them under this position.
    are_saved: bool,
}

impl Ctx {
    /// The time, to the millisecond. Once the body has made a call after it, a replay gets the same.
    pub fn now(&self) -> SystemTime {
        let take = |earlier: &mut EarlierReadings| {
            let (time, left) = earlier.times.front_mut()?;
            let time = *time;
            *left = left.saturating_sub(1);
            earlier.times.pop_front_if(|(_, left)| *left == 0);
            Some(time)
        };
        SystemTime::UNIX_EPOCH
            + Duration::from_millis(self.read(take, crate::runtime::now, Readings::add_time))
    }

    /// A random number. Once the body has made a call after it, a replay gets the same.
    pub fn random(&self) -> u64 {
        // Each half of such an id has a few fixed bits, in different places.
        let draw = || {
            let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
            high ^ low
        };
        self.read(|earlier| earlier.random.pop_front(), draw, |readings, value| readings.random.push(value))
    }

    fn read(
        &self,
        take: impl FnOnce(&mut EarlierReadings) -> Option<u64>,
        fresh: impl FnOnce() -> u64,
        add: fn(&mut Readings, u64),
    ) -> u64 {
        let (mut calls, mut earlier) = (self.calls(), self.inner.earlier_readings.lock());
        let position = calls.position();
        if earlier.position != Some(position) {
            let (Readings { times, random }, are_saved) = calls.readings();
            *earlier = EarlierReadings {
                position: Some(position),
                times: times.into(),
                random: random.into(),
                are_saved,
            };
        }
        let taken = take(&mut earlier);
        let value = taken.unwrap_or_else(fresh);
        if taken.is_none() || !earlier.are_saved {
            add(calls.unsaved_here(), value);
        }
        value
    }
}

impl Calls {
    /// What the body read at its present position before, and whether that is saved under this position.
    pub(super) fn readings(&mut self) -> (Readings, bool) {
        let (position, is_replaying) = (self.position(), self.replay.saved.has_unclaimed());
        self.replay.results.readings(position, is_replaying)
    }

    /// The readings of the present position that the body's next call will save.
    pub(super) fn unsaved_here(&mut self) -> &mut Readings {
        let after = self.replay.results.last_at(self.position());
        if self.unsaved_readings.last().is_none_or(|(last, _)| *last != after) {
            self.unsaved_readings.push((after, Readings::default()));
        }
        &mut self.unsaved_readings.last_mut().expect("there is one now").1
    }
}
