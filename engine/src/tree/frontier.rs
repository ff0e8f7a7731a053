//! The order in which a run's nodes settled, from which every edge of its graph follows.
//!
//! A new node's parents are the frontier, and a node that settles takes its parents' place there.
//! Its parents are all that was left of the log that it saw, so the frontier is always one stretch
//! of the log, and a node needs to store only where that stretch ended.

use crate::NodeId;

/// The settlements of one run, oldest first.
#[derive(Clone, Debug, Default)]
pub struct SettleLog {
    entries: Vec<LogEntry>,
}

#[derive(Clone, Copy, Debug)]
struct LogEntry {
    node: NodeId,
    /// Where the frontier began once this node had settled.
    frontier_from: u32,
    /// The length of log at which this entry stops counting because its node has settled again: `u32::MAX` until
    /// then, and 0 for a node that the graph does not show.
    void_from: u32,
}

impl SettleLog {
    pub fn version(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Adds a node that saw the first `results_seen` entries, and may have settled before at `earlier`.
    pub(super) fn push(&mut self, node: NodeId, results_seen: u32, shown: bool, earlier: Option<u32>) {
        let (results_seen, void_from) = if shown { (results_seen, u32::MAX) } else { (0, 0) };
        let frontier_from = self.entries.last().map_or(0, |last| last.frontier_from).max(results_seen);
        if let Some(earlier) = earlier.filter(|_| shown) {
            self.entries[earlier as usize].void_from = self.version() + 1;
        }
        self.entries.push(LogEntry { node, frontier_from, void_from });
    }

    fn stretch(&self, version: u32) -> &[LogEntry] {
        let seen = &self.entries[..version as usize];
        &seen[seen.last().map_or(0, |last| last.frontier_from as usize)..]
    }

    /// The frontier when the log had `version` entries.
    pub fn frontier(&self, version: u32) -> impl Iterator<Item = NodeId> {
        self.stretch(version).iter().filter(move |entry| version < entry.void_from).map(|entry| entry.node)
    }

    /// For each version of the log, the sum of `weight` over its frontier.
    pub fn frontier_weights(&self, weight: impl Fn(NodeId) -> usize) -> Vec<usize> {
        let mut changes = vec![0_isize; self.entries.len() + 2];
        let mut passed_at = 0;
        for (place, entry) in self.entries.iter().enumerate() {
            while self.entries.get(passed_at).is_some_and(|later| later.frontier_from as usize <= place) {
                passed_at += 1;
            }
            let leaves = (passed_at + 1).min(entry.void_from as usize);
            if place + 1 < leaves {
                let weight = weight(entry.node) as isize;
                changes[place + 1] += weight;
                changes[leaves] -= weight;
            }
        }
        let sums = changes.into_iter().scan(0, |sum, change| {
            *sum += change;
            Some(*sum as usize)
        });
        sums.take(self.entries.len() + 1).collect()
    }
}

#[test]
fn the_stretch_is_the_frontier_that_explicit_sets_would_give() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut log, mut frontier, mut open) = (SettleLog::default(), Vec::<NodeId>::new(), Vec::new());
        for id in 1..60 {
            if open.is_empty() || random.bool() {
                assert_eq!(log.frontier(log.version()).collect::<Vec<_>>(), frontier, "seed {seed}");
                open.push((NodeId(id), log.version(), frontier.clone()));
            } else {
                let (node, results_seen, parents) = open.swap_remove(random.usize(..open.len()));
                frontier.retain(|member| !parents.contains(member));
                frontier.push(node);
                log.push(node, results_seen, true, None);
            }
        }
    }
}

#[test]
fn weights_allow_for_hidden_and_retried_nodes() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut log, mut orders) = (SettleLog::default(), [None; 20]);
        for _ in 0..60 {
            let id = random.usize(..orders.len());
            let results_seen = random.u32(..=log.version());
            let earlier = orders[id].replace(log.version());
            log.push(NodeId(id as u32), results_seen, !id.is_multiple_of(4), earlier);
        }
        let weight = |node: NodeId| node.0 as usize;
        let sums = (0..=log.version()).map(|version| log.frontier(version).map(weight).sum());
        assert_eq!(log.frontier_weights(weight), sums.collect::<Vec<usize>>(), "seed {seed}");
    }
}
