//! The journal that a fork begins with. It stands alone, so the original run may be deleted.
//!
//! Reused nodes keep their numbers, since those are in the names of their files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Plan, Relocation};
use crate::conversation::{EntryPage, before_turn};
use crate::event::{Event, LaunchRecord, NewNode, Outcome};
use crate::limits::FRAME_BYTES;
use crate::machine::Summary;
use crate::message::Usage;
use crate::revision::{OnChange, REPLACED};
use crate::sandbox::StageSetup;
use crate::tree::{Tree, WorkPeriod};
use crate::{NodeId, Result, codec};

impl Plan<'_> {
    /// The fork's first frames of events, and the run that they make.
    pub fn journal(&self, launch: LaunchRecord, moved: &Relocation) -> Result<(Vec<Vec<u8>>, Summary)> {
        // It passes through the original's folders, as the calls that it keeps were made there.
        let mut cwds = self.tree.former_cwds.clone();
        cwds.extend([self.tree.launch.cwd.clone(), launch.cwd.clone()]);
        cwds.dedup();
        let has_moved = cwds.len() > 1;
        let mut moves = cwds.into_iter().filter(|_| has_moved).map(Event::Moved);
        let stops = self.tree.stops().map(|(from, to)| (from, to.min(launch.at))).collect();
        let mut events = vec![Event::Launched(Box::new(launch))];
        events.extend(self.tree.origins.iter().chain([&self.tree.launch.id]).cloned().map(Event::Forked));
        if !self.tree.imports.is_empty() {
            events.push(Event::Imports(self.tree.imports.iter().cloned().collect()));
        }
        let present = self.present();
        events.extend(moves.next());
        self.add(&present, moved, &mut events)?;
        let files =
            self.tree.input_files().filter(|&(reader, ..)| reader != NodeId::ROOT && self.reuses(reader));
        events.extend(files.map(|(reader, path, digest)| Event::FileRead {
            reader,
            path: path.into(),
            digest,
        }));
        events.extend(moves);
        events.push(Event::Inherited { run: NodeId::ROOT, periods: Vec::new(), stops });
        self.runs().into_iter().for_each(|run| self.hand_down_periods(run, &mut events));
        for run in self.runs().into_iter().rev() {
            self.settle(run, &present, moved, &mut events)?;
        }
        let mut listed = HashSet::new();
        let flags =
            self.tree.nodes().filter(|(id, _)| self.reuses(*id)).flat_map(|(_, node)| node.warnings());
        // A child run that is reused whole is not replayed, so its body cannot warn again.
        let reuses_child = self.runs()[1..].iter().any(|&child| self.reuses(child));
        let of_bodies = self.tree.result_warnings().filter(|(stage, _)| reuses_child && stage.is_none());
        let flags = flags.chain(of_bodies.map(|(_, warning)| warning));
        events.extend(flags.filter(|flag| listed.insert(*flag)).cloned().map(Event::Warned));
        // A person has asked for the fork, and its code may be any.
        if !present.is_empty() {
            events.push(Event::Resumed { on_change: OnChange::Usual, retries: true });
        }
        // This puts the child runs that are still open back in line.
        events.push(Event::Released { crashed: false });
        let mut bytes = 0;
        let fills_frame = |event: &Event| {
            bytes = if bytes > FRAME_BYTES { 0 } else { bytes } + event.weight();
            bytes > FRAME_BYTES
        };
        let frames: Vec<_> = events.split_inclusive(fills_frame).map(codec::encode).collect();
        drop(events);
        let summary = Summary::of(&Tree::load(&frames)?);
        Ok((frames, summary))
    }

    /// What the fork has of a reused stage's conversation: all before the first turn that it does again.
    pub fn conversation(&self, pages: Vec<EntryPage>, moved: &Relocation) -> Vec<EntryPage> {
        let mut kept = before_turn(pages, |turn| !self.reuses(turn));
        kept.iter_mut().flat_map(|page| &mut page.entries).for_each(|entry| moved.entry(entry));
        kept
    }

    /// Tells the fork when the calls of `run` were at work, as it shares the files that they wrote.
    fn hand_down_periods(&self, run: NodeId, events: &mut Vec<Event>) {
        let (tree, is_kept) = (self.tree, run == NodeId::ROOT || self.keeps(run));
        let (mut periods, mut made) = (tree.run(run).undone.clone(), HashMap::<_, u32>::new());
        for &id in &tree.run(run).nodes {
            let is_made_again = tree[id].is_authored() && !tree[id].is_superseded();
            let rank = if is_made_again {
                *made.entry(&tree[id].name).and_modify(|n| *n += 1).or_insert(1)
            } else {
                0
            };
            let undone = |period| {
                if self.reuses(id) { period } else { WorkPeriod { node: NodeId::ROOT, rank, ..period } }
            };
            periods.extend(tree.work_period(id).map(undone));
        }
        if !is_kept {
            periods.iter_mut().for_each(|period| period.rank = 0);
        }
        let run = if is_kept { run } else { NodeId::ROOT };
        events.extend(periods.chunks(100).map(|some| Event::Inherited {
            run,
            periods: some.to_vec(),
            stops: Vec::new(),
        }));
    }

    /// `setup`, in the fork's folder if it was in the original's.
    fn moved(&self, setup: &StageSetup, moved: &Relocation) -> Arc<StageSetup> {
        let old = self.tree.launch.cwd.join(&setup.cwd).to_string_lossy().into_owned();
        let new = Some(moved.text(&old)).filter(|new| *new != old);
        Arc::new(StageSetup {
            cwd: new.map_or(setup.cwd.clone(), |new| new.as_ref().into()),
            ..setup.clone()
        })
    }

    /// The nodes that it keeps, and those that hold their place before a kept call of the same identity.
    fn present(&self) -> HashSet<NodeId> {
        let mut families = HashSet::new();
        let is_present = |&id: &NodeId| {
            let family = (self.tree[id].run, self.tree[id].key.identity);
            if self.keeps(id) {
                families.insert(family);
            }
            families.contains(&family)
        };
        self.tree.nodes().rev().map(|(id, _)| id).filter(is_present).collect()
    }

    fn add(&self, present: &HashSet<NodeId>, moved: &Relocation, events: &mut Vec<Event>) -> Result<()> {
        let mut last = 0;
        for (id, node) in self.tree.nodes().filter(|(id, _)| present.contains(id)) {
            if id.0 > last + 1 {
                events.push(Event::Vacated(id.0 - last - 1));
            }
            last = id.0;
            let (name, call) = (node.name.clone(), moved.call(&node.call)?);
            events.push(Event::Added(NewNode { run: node.run, key: node.key, name, call, results_seen: 0 }));
            if let Some(known) = &node.provenance {
                events.extend(known.signature.clone().map(|signature| Event::Signed { node: id, signature }));
                events.extend(known.arguments.clone().map(|text| Event::Arguments { node: id, text }));
                events.extend(known.output.map(|path| Event::Output { node: id, path }));
                let told = known.told.iter().filter(|_| self.reuses(id));
                events.extend(told.map(|&message| Event::Told { node: id, message }));
                let kept_for = known.kept_for.iter().filter(|_| self.reuses(id)).cloned();
                events.extend(kept_for.map(|signature| Event::Kept { node: id, signature }));
            }
            if self.keeps(id) && node.attempts > 0 {
                events.push(Event::Started(id));
            }
        }
        Ok(())
    }

    /// Gives the nodes of `run` their results, in the order that they first had them.
    fn settle(
        &self,
        run: NodeId,
        present: &HashSet<NodeId>,
        moved: &Relocation,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let tree = self.tree;
        let mut ids: Vec<_> = tree.run(run).nodes.iter().copied().filter(|id| present.contains(id)).collect();
        ids.sort_by_key(|&id| if self.reuses(id) { tree[id].order } else { u32::MAX });
        let mut orders = Vec::with_capacity(ids.len());
        // What the body read after a result that is redone, it reads afresh.
        let readings = tree.run(run).readings.iter().filter(|_| run == NodeId::ROOT || self.keeps(run));
        for (&after, readings) in
            readings.filter(|(after, _)| **after == NodeId::ROOT || self.reuses(**after))
        {
            events.push(Event::Observed { run, after, readings: readings.clone() });
        }
        for id in ids {
            let node = &tree[id];
            let results_seen = orders.partition_point(|&order| order < node.results_seen) as u32;
            events.push(Event::Placed { node: id, results_seen });
            // It is there only to hold its ordinal.
            if node.is_superseded() {
                let outcome = Outcome::Skipped(REPLACED.into());
                events
                    .extend([Event::Settled { node: id, outcome }, Event::Superseded { node: id, by: None }]);
            }
            let Some(outcome) = node.outcome.as_ref().filter(|_| self.reuses(id)) else { continue };
            // The original run has paid for it.
            if let Some(model) = node.stage.as_ref().and_then(|stage| stage.model.clone()) {
                events.push(Event::Spent { node: id, model, usage: Usage::default() });
            }
            let usage = tree.usage_of_call(id);
            events.extend((usage != Usage::default()).then_some(Event::Reused { node: id, usage }));
            events.extend(tree.tool_version(id).map(|code| Event::ReturnedBy { node: id, code }));
            events
                .extend(node.setup().map(|setup| Event::SetUp { node: id, setup: self.moved(setup, moved) }));
            for warning in node.warnings() {
                events.push(Event::Flagged { node: id, warning: warning.clone() });
            }
            events.push(Event::Settled { node: id, outcome: moved.outcome(outcome)? });
            orders.push(node.order);
        }
        Ok(())
    }
}
