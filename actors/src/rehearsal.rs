//! Replaying a workflow's present code against saved results, to see what it would ask now.
//!
//! Nothing is saved and nothing is started, so a new call is never answered.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use callboard_engine::ending::Ending;
use callboard_engine::event::{CallSpec, Outcome};
use callboard_engine::replay::Replay;
use callboard_engine::tree::Tree;
use callboard_engine::{Error, NodeId, Result, RunStatus};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Asked, BodyRequest, Results, RunPlace, StageWork, Target, Work};
use ractor::ActorRef;

use crate::protocol::RootMessage;
use crate::run;
use crate::scope::RunScope;
use crate::stand_in::StandIn;

/// How long bodies that wait for a new call must be silent, in case they also wait for something else.
const SILENCE: Duration = Duration::from_millis(300);

/// What the bodies did.
#[derive(Default)]
pub struct Rehearsed {
    /// The saved calls that they made again.
    pub reached: HashSet<NodeId>,
    /// Those in whose place they made other calls, and child runs that no longer end as they did.
    pub differing: HashSet<NodeId>,
    /// Why the root's body failed.
    pub error: Option<Error>,
}

struct Body {
    actor: ActorRef<Results>,
    is_idle: bool,
    /// Whether it has made all its saved calls again, and is handed nothing more.
    is_caught_up: bool,
    /// Kept, so that the body goes on waiting for them.
    unanswered: Vec<Asked>,
}

impl Body {
    fn can_get_no_further(&self) -> bool {
        self.is_caught_up || (self.is_idle && !self.unanswered.is_empty())
    }
}

/// Runs the bodies of `tree` until they can get no further, and shows `look` each saved stage's work.
pub async fn rehearse(
    tree: &Tree,
    mut scope: RunScope,
    root: (Workflow, RunPlace),
    mut look: impl FnMut(NodeId, &StageWork),
) -> Result<Rehearsed> {
    scope.info.rehearse_as(tree, &root.1.id);
    let (scope, mut stand_in) = (Arc::new(scope), StandIn::spawn().await?);
    let stand_in_root = stand_in.root.clone();
    let start = |run: (Workflow, RunPlace)| {
        let (id, replay) = (run.1.run, Replay::of(tree, run.1.run));
        let actor = run::spawn(&stand_in_root.get_cell(), stand_in_root.clone(), scope.clone(), run, replay);
        (id, Body { actor, is_idle: false, is_caught_up: false, unanswered: Vec::new() })
    };
    let (mut bodies, mut rehearsed) = (HashMap::from([start(root)]), Rehearsed::default());
    let mut left: HashSet<_> = tree.saved_results().collect();
    // The ended children whose bodies have yet to end the same way.
    let mut unconfirmed = HashSet::new();
    while !bodies.is_empty() && left.len() + unconfirmed.len() > 0 {
        let (run, requests) = match tokio::time::timeout(SILENCE, stand_in.messages.recv()).await {
            Ok(Some(RootMessage::Requests(run, requests))) => (run, requests),
            Err(_) if bodies.values().all(Body::can_get_no_further) => break,
            Ok(None) => break,
            _ => continue,
        };
        for request in requests {
            let Some(body) = bodies.get_mut(&run) else { break };
            body.is_idle = matches!(request, BodyRequest::Idle);
            body.is_caught_up |= matches!(request, BodyRequest::CaughtUp);
            let (node, work) = match request {
                BodyRequest::Replayed(node, work) => (node, work),
                BodyRequest::Differs(node, work) => {
                    rehearsed.differing.insert(node);
                    left.remove(&node);
                    let Some(child @ Work::Child(_)) = work else { continue };
                    (node, child)
                }
                BodyRequest::Call(target, _, asked, _) => {
                    let known = match (target, &asked.work) {
                        (Target::Known { node, call: CallSpec::Workflow(_), .. }, Work::Child(child)) => {
                            node.get().map(|node| (node, Work::Child(child.clone())))
                        }
                        _ => None,
                    };
                    body.unanswered.push(asked);
                    let Some(known) = known else { continue };
                    known
                }
                BodyRequest::Finish(ending) => {
                    let ending = scope.secrets().masked(ending);
                    body.actor.kill();
                    bodies.remove(&run);
                    if unconfirmed.remove(&run) && !ends_as_before(tree, run, &ending) {
                        rehearsed.differing.insert(run);
                    }
                    rehearsed.error = rehearsed.error.or(ending.error.filter(|_| run == NodeId::ROOT));
                    continue;
                }
                BodyRequest::Crash(cause) => return Err(cause),
                _ => continue,
            };
            left.remove(&node);
            rehearsed.reached.insert(node);
            match work {
                Work::Stage(work) => look(node, &work),
                Work::Child(child) => {
                    let (workflow, place) = *child;
                    let place = RunPlace { id: format!("{}.{node}", scope.id), ..place.of_child(tree, node) };
                    bodies.extend([start((workflow, place))]);
                    unconfirmed.extend(tree.is_ended_child(node).then_some(node));
                }
                _ => {}
            }
        }
    }
    rehearsed.differing.extend(unconfirmed);
    Ok(rehearsed)
}

fn ends_as_before(tree: &Tree, child: NodeId, ending: &Ending) -> bool {
    match &tree[child].outcome {
        Some(Outcome::Ending(saved)) => (saved.status, &saved.outputs) == (ending.status, &ending.outputs),
        _ => ending.status == RunStatus::Failed,
    }
}
