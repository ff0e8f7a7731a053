//! Passes a run's activity to other processes, for as long as they keep asking for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_engine::NodeId;
use callboard_sdk::Activity;
use callboard_store::{RunKey, Store};
use parking_lot::Mutex;

use crate::StageActivity;
use crate::protocol::{RootRef, inspect};

/// How long one request lasts. A watcher repeats it more often than that.
const INTEREST: Duration = Duration::from_secs(3);
const BROADCAST_EVERY: Duration = Duration::from_millis(40);
/// JSON can make text six times as long, and a notification holds under 8,000 bytes.
const PIECE_BYTES: usize = 1000;
const MESSAGE_BYTES: usize = 7900;
/// A late watcher misses the start of a reply that is longer than this.
const DRAFT_BYTES: usize = 256 << 10;
/// The same for a reply that began while this many others were on their way.
const MOST_DRAFTS: usize = 1000;

#[derive(Default)]
pub(crate) struct ActivityBroadcaster {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Until when each stage is watched. The root stands for all.
    watched: HashMap<NodeId, Instant>,
    unsent: HashMap<NodeId, Vec<Activity>>,
    /// What has come of each reply that is on its way, for a watcher who is late.
    drafts: HashMap<NodeId, String>,
}

impl ActivityBroadcaster {
    pub fn add_watcher(self: &Arc<Self>, stage: NodeId, root: &RootRef, store: &Store, run: RunKey) {
        let mut state = self.state.lock();
        if state.watched.is_empty() {
            tokio::spawn(self.clone().relay(root.clone(), store.clone(), run));
        }
        // Requests do not say who asks, so only a stage's first watcher is caught up.
        if state.watched.insert(stage, Instant::now() + INTEREST).is_none()
            && let Some(text) = state.drafts.get(&stage).cloned()
        {
            state.unsent.entry(stage).or_default().extend([Activity::Asking, Activity::Text { text }]);
        }
    }

    pub fn show(&self, stage: NodeId, activity: Activity) {
        let mut state = self.state.lock();
        let has_room = state.drafts.len() < MOST_DRAFTS;
        match (&activity, state.drafts.get_mut(&stage)) {
            (Activity::Asking, _) if has_room => drop(state.drafts.insert(stage, String::new())),
            (Activity::Text { text }, Some(draft)) if draft.len() + text.len() <= DRAFT_BYTES => {
                *draft += text
            }
            _ => drop(state.drafts.remove(&stage)),
        }
        if state.watched.contains_key(&stage) || state.watched.contains_key(&NodeId::ROOT) {
            let unsent = state.unsent.entry(stage).or_default();
            match (unsent.last_mut(), activity) {
                (Some(Activity::Text { text }), Activity::Text { text: more }) => *text += &more,
                (_, activity) => unsent.push(activity),
            }
        }
    }

    /// Says that the stage's request is over, however it ended.
    pub fn forget_draft(&self, stage: NodeId) {
        self.state.lock().drafts.remove(&stage);
    }

    async fn relay(self: Arc<Self>, root: RootRef, store: Store, run: RunKey) {
        loop {
            tokio::time::sleep(BROADCAST_EVERY).await;
            let unsent = {
                let (mut state, now) = (self.state.lock(), Instant::now());
                let unsent = std::mem::take(&mut state.unsent);
                state.watched.retain(|_, until| *until > now);
                if state.watched.is_empty() {
                    return;
                }
                unsent
            };
            if unsent.is_empty() {
                continue;
            }
            let named = inspect(&root, |tree| {
                unsent.into_iter().map(|(stage, all)| (tree.graph_id(stage), all)).collect()
            });
            if let Err(error) = store.broadcast(run, &pack(named.await.unwrap_or_default())).await {
                tracing::debug!("some activity went unseen: {error}");
            }
        }
    }
}

/// Messages of JSON Lines. Each starts with its number, as Postgres would drop a repeat.
fn pack(stages: Vec<(String, Vec<Activity>)>) -> Vec<String> {
    let mut messages = vec!["0".to_owned()];
    for (stage_id, all) in stages {
        for activity in all.into_iter().flat_map(pieces) {
            let line = serde_json::to_string(&StageActivity { stage_id: stage_id.clone(), activity });
            let line = line.expect("activity is plain data");
            match messages.last_mut().filter(|last| last.len() + line.len() < MESSAGE_BYTES) {
                Some(last) => last.extend(["\n", &line]),
                None => messages.push(format!("{}\n{line}", messages.len())),
            }
        }
    }
    messages
}

fn pieces(activity: Activity) -> Vec<Activity> {
    let Activity::Text { text } = &activity else { return vec![activity] };
    let (mut rest, mut pieces) = (text.as_str(), Vec::new());
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        pieces.push(Activity::Text { text: piece.to_owned() });
        rest = after;
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_fits_in_notifications_and_comes_out_whole() {
        let text = "\0".repeat(5000) + &"😀".repeat(5000);
        let messages = pack(vec![("n1".into(), vec![Activity::Text { text: text.clone() }])]);
        assert!(messages.iter().all(|message| message.len() < 8000 && !message.contains('\0')));
        let lines = messages.iter().flat_map(|message| message.lines().skip(1));
        let pieces = lines.map(|line| match serde_json::from_str::<StageActivity>(line).unwrap().activity {
            Activity::Text { text } => text,
            other => panic!("{other:?}"),
        });
        assert_eq!(pieces.collect::<String>(), text);
    }
}
