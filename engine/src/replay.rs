//! Matching a body's calls with those that it made before, and handing results back in order.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use crate::event::{Call, Outcome};
use crate::tree::Tree;
use crate::{CallKey, Digest, NodeId};

/// A node's outcome, as its run's body gets it.
#[derive(Clone, Debug)]
pub struct Settlement {
    pub node: NodeId,
    /// Its place in its run's log.
    pub order: u32,
    pub attempts: u32,
    pub outcome: Outcome,
    /// Whether it was saved before this body started.
    pub replayed: bool,
}

/// A call that an earlier start of the body made.
#[derive(Debug)]
pub struct Saved {
    pub node: NodeId,
    pub name: Arc<str>,
    pub prompt: Option<Digest>,
    pub settlement: Option<Settlement>,
}

/// The calls of one identity.
#[derive(Debug, Default)]
struct Family {
    /// The highest ordinal in use.
    size: u32,
    /// No call up to this ordinal is left to match.
    matched: u32,
}

/// What one run's body did before, and the results that wait to be handed to it.
///
/// `W` is whatever the caller uses to find who waits for a result.
#[derive(Debug)]
pub struct Replay<W> {
    families: HashMap<Digest, Family>,
    saved: HashMap<CallKey, Saved>,
    by_prompt: HashMap<(Digest, Digest), VecDeque<u32>>,
    /// The orders of the saved results that the body has not asked for.
    unasked: BTreeSet<u32>,
    ready: BTreeMap<u32, (W, Settlement)>,
    seen: u32,
}

impl Settlement {
    /// The settlement of `id`, if it has settled.
    pub fn of(tree: &Tree, id: NodeId, replayed: bool) -> Option<Self> {
        let node = &tree[id];
        Some(Self {
            node: id,
            order: node.order,
            attempts: node.attempts,
            outcome: node.outcome.clone()?,
            replayed,
        })
    }
}

impl<W> Replay<W> {
    pub fn of(tree: &Tree, run: NodeId) -> Self {
        let ids: Vec<_> = tree.run(run).nodes.iter().copied().filter(|&id| tree[id].is_authored()).collect();
        let mut families = HashMap::<_, Family>::with_capacity(ids.len());
        let (mut saved, mut by_prompt) =
            (HashMap::with_capacity(ids.len()), HashMap::<_, VecDeque<_>>::new());
        for &id in &ids {
            let node = &tree[id];
            families.entry(node.key.identity).or_default().size = node.key.ordinal;
            let prompt = if let Call::Stage { prompt } = node.call { prompt } else { None };
            if let Some(prompt) = prompt {
                by_prompt.entry((node.key.identity, prompt)).or_default().push_back(node.key.ordinal);
            }
            let settlement = Settlement::of(tree, id, true);
            saved.insert(node.key, Saved { node: id, name: node.name.clone(), prompt, settlement });
        }
        let unasked = ids.iter().map(|&id| &tree[id]).filter(|node| node.is_settled()).map(|node| node.order);
        Self { families, saved, by_prompt, unasked: unasked.collect(), ready: BTreeMap::new(), seen: 0 }
    }

    /// Takes the earliest unmatched stage of this identity that had the same prompt.
    pub fn match_prompt(&mut self, identity: Digest, prompt: Digest) -> Option<(CallKey, Saved)> {
        let ordinals = self.by_prompt.get_mut(&(identity, prompt))?;
        std::iter::from_fn(|| ordinals.pop_front())
            .find_map(|ordinal| self.saved.remove_entry(&CallKey { identity, ordinal }))
    }

    /// Takes the earliest unmatched call of this identity, or else makes the key of a new one.
    pub fn match_next(&mut self, identity: Digest) -> (CallKey, Option<Saved>) {
        let family = self.families.entry(identity).or_default();
        loop {
            family.matched += 1;
            let key = CallKey { identity, ordinal: family.matched };
            if key.ordinal > family.size {
                family.size = key.ordinal;
                return (key, None);
            }
            if let Some(saved) = self.saved.remove(&key) {
                return (key, Some(saved));
            }
        }
    }

    /// The same for a call whose run has moved. It is first looked for under its `former` identities.
    pub fn match_moved(&mut self, former: Vec<Digest>, identity: Digest) -> (CallKey, Option<Saved>) {
        let former = former.into_iter().find(|&former| self.might_match(former));
        self.match_next(former.unwrap_or(identity))
    }

    /// Whether a call of this identity might match a saved one.
    pub fn might_match(&self, identity: Digest) -> bool {
        self.families.get(&identity).is_some_and(|family| family.matched < family.size)
    }

    /// Queues a result that the body has asked for, saved or new.
    pub fn offer(&mut self, waiter: W, settlement: Settlement) {
        self.unasked.remove(&settlement.order);
        self.ready.insert(settlement.order, (waiter, settlement));
    }

    /// The earliest result that has been asked for. A body that is still busy might yet ask for an
    /// earlier one, so it gets nothing while there is such a one.
    pub fn release(&mut self, body_is_idle: bool) -> Option<(W, Settlement)> {
        let (order, next) = self.can_release(body_is_idle).then(|| self.ready.pop_first())??;
        self.seen = self.seen.max(order + 1);
        Some(next)
    }

    pub fn can_release(&self, body_is_idle: bool) -> bool {
        let overtakes = |next: &u32| self.unasked.first().is_some_and(|earlier| earlier < next);
        self.ready.first_key_value().is_some_and(|(next, _)| body_is_idle || !overtakes(next))
    }

    /// Gives up the waiters of a body that will get no more results.
    pub fn abandon(&mut self) -> Vec<W> {
        std::mem::take(&mut self.ready).into_values().map(|(waiter, _)| waiter).collect()
    }

    /// How much of its run's log the body has seen.
    pub fn seen(&self) -> u32 {
        self.seen
    }

    /// The names of the saved results that the body has not asked for, oldest first.
    pub fn unused(&self) -> Vec<Arc<str>> {
        let succeeded = |saved: &&Saved| {
            saved
                .settlement
                .as_ref()
                .is_some_and(|done| done.outcome.status() == crate::NodeStatus::Completed)
        };
        let mut unused: Vec<_> = self.saved.values().filter(succeeded).collect();
        unused.sort_by_key(|saved| saved.node);
        unused.into_iter().map(|saved| saved.name.clone()).collect()
    }
}
