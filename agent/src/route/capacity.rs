//! What a server's counts have shown of how much it reads, and which probe would show more.

use std::collections::HashMap;

use callboard_engine::message::Message;

use super::pieces;
use super::retry::PROBE_TOKENS;
use crate::token_bounds::{input_tokens, message_tokens};
use crate::{ModelError, Request};

/// No server has a smaller window.
const SMALLEST_WINDOW: u64 = 512;
/// None has a smaller one by default.
pub(super) const SMALLEST_DEFAULT_WINDOW: u64 = 2048;
/// A server that cuts text keeps at least half of its window, so a lower count has some other cause.
pub(super) const LEAST_CUT_COUNT: u64 = SMALLEST_WINDOW / 2;
/// A cap up to this leaves half of any default window for the request.
pub(super) const SMALL_CAP: u32 = 1024;
const LARGEST_PROBE: u64 = 2 << 20;
const MOST_REMEMBERED: usize = 20_000;

/// What a server has shown of how much it reads.
pub(super) struct Capacity {
    pub server: Server,
    /// The window that config or Ollama gives.
    pub stated_window: Option<u64>,
    /// The most tokens that it is known to read.
    pub proved: u64,
    /// The largest probe that is still worth sending.
    pub probe_limit: u64,
    /// Its count of a probe that it shortened.
    pub stopped_at: Option<u64>,
    /// It read this many tokens of a probe that had this cap.
    proved_with_cap: Probe,
    /// The lowest cap with which a probe was not read whole.
    failed_cap: u32,
    /// Whether a probe of a larger size and a cap together has failed, so that each is now probed alone.
    probes_apart: bool,
    /// Replies get no larger cap, as it has dropped input to keep room for one.
    pub cap_limit: u32,
    /// The counts of requests that it read whole, by their hash. A conversation's next request starts with one.
    counts: HashMap<u64, u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub tokens: u64,
    pub cap: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Server {
    Unknown,
    Counts,
    /// Its counts are missing, or do not follow the request's size.
    DoesNotCount,
    RefusesLongRequests,
}

impl Capacity {
    pub fn new(stated_window: Option<u64>) -> Self {
        Self {
            server: Server::Unknown,
            stated_window,
            proved: SMALLEST_WINDOW,
            probe_limit: stated_window.unwrap_or(LARGEST_PROBE),
            stopped_at: None,
            proved_with_cap: Probe { tokens: 0, cap: 0 },
            failed_cap: u32::MAX,
            probes_apart: false,
            cap_limit: u32::MAX,
            counts: HashMap::new(),
        }
    }

    /// The window that a request may need: a high estimate of its input, and some room that a server may keep
    /// for a reply with no cap.
    pub fn needed(&self, request: &Request<'_>) -> u64 {
        let whole = input_tokens(request);
        let last_reply = request.messages.iter().rposition(|it| matches!(it, Message::Assistant(_)));
        let grown = last_reply.filter(|_| whole * 2 > self.proved).and_then(|at| {
            let (messages, added) = request.messages.split_at(at);
            Some(self.counts.get(&pieces::hash(&Request { messages, ..*request }))? + message_tokens(added))
        });
        let input = grown.unwrap_or(whole);
        input + input / 8
    }

    /// Whether a request that fits with a tiny cap is known to fit with this one.
    pub fn has_room_for_reply(&self, needed: u64, cap: u32) -> bool {
        let Probe { tokens, cap: proved_cap } = self.proved_with_cap;
        cap <= PROBE_TOKENS
            || needed + u64::from(cap) <= self.proved
            || (needed <= tokens && cap <= proved_cap)
    }

    /// The next probe for a request. Sizes and caps grow by a factor, so few are ever sent.
    pub fn next_probe(&self, needed: u64, cap: u32) -> Option<Probe> {
        let grow = |proved: u64| if needed > proved { needed.max(proved + proved / 2) } else { proved };
        if !self.is_probed() {
            return None;
        }
        let last = self.proved_with_cap;
        // A low count of a probe with a cap means nothing until the server is known to count.
        if needed > self.proved || (self.server == Server::Unknown && cap > SMALL_CAP) {
            let tokens = grow(self.proved).max(SMALLEST_WINDOW + 1).min(self.probe_limit);
            // One probe usually shows both, and every request waits for it.
            let is_combined = !self.probes_apart && cap > PROBE_TOKENS && cap.max(last.cap) < self.failed_cap;
            let cap = if is_combined { cap.max(last.cap) } else { PROBE_TOKENS };
            return (tokens > self.proved).then_some(Probe { tokens, cap });
        }
        let grown = if cap > last.cap { cap.max(last.cap.saturating_mul(2)) } else { last.cap };
        (!self.has_room_for_reply(needed, cap) && cap < self.failed_cap).then(|| Probe {
            tokens: grow(last.tokens).min(self.proved),
            cap: if grown < self.failed_cap { grown } else { cap },
        })
    }

    fn is_probed(&self) -> bool {
        matches!(self.server, Server::Unknown | Server::Counts)
    }

    pub fn learn_from_probe(&mut self, Probe { tokens: size, cap }: Probe, outcome: Result<u64, ModelError>) {
        match outcome {
            Err(error) if error.is_over_window => self.server = Server::RefusesLongRequests,
            Ok(tokens) if cap > PROBE_TOKENS && tokens >= size => {
                self.proved_with_cap = Probe { tokens, cap };
                if size > self.proved {
                    self.learn_from_count(tokens);
                }
            }
            _ if cap > PROBE_TOKENS && size > self.proved => self.probes_apart = true,
            _ if cap > PROBE_TOKENS => self.failed_cap = cap,
            // A gateway's limit on bytes, say, shows nothing of the window behind it.
            Err(_) => self.probe_limit = size / 2,
            Ok(count) if count < LEAST_CUT_COUNT => self.server = Server::DoesNotCount,
            Ok(count) => {
                if count <= self.proved || count < size - size / 4 {
                    (self.probe_limit, self.stopped_at) = (0, Some(count));
                }
                self.learn_from_count(count);
            }
        }
    }

    pub fn learn_from_count(&mut self, count: u64) {
        self.proved = self.proved.max(count).min(self.stated_window.unwrap_or(u64::MAX));
        match count {
            _ if self.server == Server::RefusesLongRequests => {}
            0 => self.server = Server::DoesNotCount,
            LEAST_CUT_COUNT.. if self.is_probed() || count > SMALLEST_WINDOW => self.server = Server::Counts,
            _ => {}
        }
    }

    /// Keeps the count of a request that was read whole.
    pub fn remember(&mut self, request: &Request<'_>, count: u64) {
        if count >= SMALLEST_DEFAULT_WINDOW / 2 && self.server == Server::Counts {
            if self.counts.len() == MOST_REMEMBERED {
                self.counts.clear();
            }
            self.counts.insert(pieces::hash(request), count);
        }
    }
}
