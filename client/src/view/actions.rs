//! What a run's agents did.

use std::cmp::Reverse;

use callboard_engine::NodeId;
use callboard_engine::actions::ActionCounts;
use callboard_engine::tree::Tree;
use serde::Serialize;

const MOST_LISTED: usize = 20;

/// What a run's agents did with the built-in tools. Each list has at most twenty items.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Actions {
    /// How many files they changed outside the run's folder. A batch adds up those of its rows.
    pub file_count: u64,
    /// Their paths, from the folder that the run works in.
    pub files: Vec<String>,
    /// How many commands they ran.
    pub command_count: u64,
    /// The first of those that differ, cut short.
    pub commands: Vec<String>,
    /// How many pages they fetched.
    pub fetch_count: u64,
    /// The hosts of those, the most fetched first.
    pub hosts: Vec<String>,
    /// How often the sandbox refused them something.
    pub refusal_count: u64,
    /// What it refused, the most frequent first.
    pub refusals: Vec<Refusal>,
}

/// The refusals that one setting would have allowed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    /// The first of them, such as `write /work/a.txt`.
    pub action: String,
    /// That setting, and where it goes.
    pub setting: String,
    /// How many there were.
    pub count: u64,
}

impl Actions {
    /// Those of `run`, the root or a child.
    pub(super) fn of(tree: &Tree, run: NodeId) -> Self {
        let Some(log) = &tree.run(run).actions else { return Self::default() };
        let mut hosts: Vec<_> = log.hosts.iter().collect();
        hosts.sort_by_key(|(_, fetches)| Reverse(**fetches));
        let refusals = log.refused.iter().map(|(setting, (action, count))| Refusal {
            action: action.clone(),
            setting: setting.clone(),
            count: *count,
        });
        let mut actions = Self {
            files: plain_first(log.files.iter()).take(MOST_LISTED).cloned().collect(),
            commands: log.commands.clone(),
            hosts: hosts.into_iter().take(MOST_LISTED).map(|(host, _)| host.clone()).collect(),
            refusals: refusals.collect(),
            ..Self::default()
        };
        actions.count(log.counts);
        actions.rank_refusals();
        actions
    }

    /// Whether they did none of these things.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds to the counts, and not to the lists.
    pub(crate) fn count(&mut self, counts: ActionCounts) {
        self.file_count += counts.files;
        self.command_count += counts.commands;
        self.fetch_count += counts.fetches;
        self.refusal_count += counts.refusals;
    }

    /// Adds what a row lists to the lists, and nothing to the counts.
    pub(crate) fn list(&mut self, row: Self) {
        let lists =
            [(&mut self.files, row.files), (&mut self.commands, row.commands), (&mut self.hosts, row.hosts)];
        for (list, more) in lists {
            for item in more {
                if list.len() < MOST_LISTED && !list.contains(&item) {
                    list.push(item);
                }
            }
        }
        for refusal in row.refusals {
            match self.refusals.iter_mut().find(|listed| listed.setting == refusal.setting) {
                Some(listed) => listed.count += refusal.count,
                None => self.refusals.push(refusal),
            }
        }
        self.rank_refusals();
    }

    fn rank_refusals(&mut self) {
        self.refusals.sort_by_key(|refusal| Reverse(refusal.count));
        self.refusals.truncate(MOST_LISTED);
    }
}

/// Refs and caches have names that start with a dot, and would take the few places that a line has.
fn plain_first<'a>(files: impl Iterator<Item = &'a String> + Clone) -> impl Iterator<Item = &'a String> {
    let is_dotted = |file: &&String| file.starts_with('.');
    files.clone().filter(move |file| !is_dotted(file)).chain(files.filter(is_dotted))
}
