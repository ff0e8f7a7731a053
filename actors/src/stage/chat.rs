//! A turn of a chat with a completed stage. It runs a stage's agent loop, but the entries are saved beside the run,
//! its warnings are logged, and all else that a stage tells its root is dropped, so the run never changes.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use callboard_agent::ToolChoice;
use callboard_engine::conversation::{Entry, EntryPage};
use callboard_engine::event::Outcome;
use callboard_engine::machine::{Attempt, Input, StageReport};
use callboard_engine::mailbox::Boundary;
use callboard_engine::message::Message;
use callboard_engine::sandbox::{SandboxMode, StageSetup, ToolOptions};
use callboard_engine::tree::{Tree, TreeNode};
use callboard_engine::{NodeId, Result, codec};
use callboard_sdk::runtime::{
    Candidate, ModelChoice, Purpose, StageObserver, StageWork, add_help, now, permissions,
};
use callboard_sdk::{Activity, Sandbox};
use callboard_workspace::Policy;
use callboard_workspace::run_files::run_dir;
use ractor::ActorCell;
use tokio::sync::mpsc;

use super::context::{Halt, StageContext};
use super::models::ModelChain;
use super::sandbox::chat_tools;
use super::session::StageSession;
use super::tools::Toolbox;
use crate::protocol::RootMessage;
use crate::run_sandbox::RunSandbox;
use crate::scope::RunScope;
use crate::stand_in::StandIn;

/// Has the model of `stage` reply to the chat's waiting messages up to `place`. The caller holds the stage's lock.
pub async fn answer_chat(
    scope: Arc<RunScope>,
    tree: &Tree,
    stage: NodeId,
    place: i64,
    watch: &(dyn Fn(Activity) + Send + Sync),
) -> Result<String> {
    let (store, run, node) = (&scope.store, scope.key, &tree[stage]);
    let own = store.conversation(run, stage).await?;
    let mut conversation = callboard_engine::conversation::Conversation::default();
    own.iter().flat_map(|page| &page.entries).for_each(|entry| conversation.push(entry.clone()));
    if conversation.messages().is_empty() {
        return Err(codec::damaged(format!("the conversation of {stage} is missing")));
    }
    let models = ModelChain::of(vec![model(&scope, node)?]);
    let (toolbox, cwd, policy) = tools(&scope, tree, node, conversation.messages()).await?;
    let (mut waiting, said): (Vec<_>, Vec<_>) =
        store.chat(run, stage).await?.into_iter().partition(|page| page.waiting);
    waiting.retain(|message| message.place <= place);

    let (mut stand_in, observer) = (StandIn::spawn().await?, Arc::new(StageObserver::default()));
    let (show, mut shown) = mpsc::unbounded_channel();
    observer.subscribe(Arc::new(move |activity| drop(show.send(activity.clone()))));
    let work = StageWork {
        observer: Some(observer),
        ..StageWork::new(node.name.clone(), Vec::new(), cwd, Purpose::Chat)
    };
    let attempt = Attempt { node: stage, number: node.attempts };
    let context = StageContext::new(stand_in.root.clone(), scope.clone(), tree, attempt, work.into());
    let mut session = StageSession::new(StageContext { policy, ..context });
    session.remember_saved(own.into_iter().chain(said.into_iter().map(|said| said.page)));

    let mut turn = pin!(take_turn(session, stand_in.root.get_cell(), models, toolbox));
    loop {
        let (entries, report, reply) = tokio::select! {
            biased;
            Some(activity) = shown.recv() => {
                watch(activity);
                continue;
            }
            Some(message) = stand_in.messages.recv() => match message {
                RootMessage::StageReported(_, entries, report, reply) => (entries, report, reply),
                RootMessage::Input(Input::Flag(_, doubt)) => {
                    tracing::warn!(code = %doubt.code, "{}", doubt.message);
                    continue;
                }
                _ => continue,
            },
            answer = &mut turn => return answer,
        };
        if !entries.is_empty() {
            store.add_to_chat(run, stage, false, &EntryPage { at: now(), entries }).await?;
        }
        let mut messages = Vec::<Entry>::new();
        if matches!(report, StageReport::At(Boundary::Opening | Boundary::BeforeRequest)) {
            for message in waiting.drain(..) {
                store.admit_to_chat(run, stage, message.place).await?;
                messages.extend(message.page.entries);
            }
        }
        let _ = reply.send(messages);
    }
}

async fn take_turn(
    mut session: StageSession,
    me: ActorCell,
    mut models: ModelChain,
    toolbox: Toolbox,
) -> Result<String> {
    let turn = async {
        // A turn that was cut off among its tools finishes those first.
        let takes_messages = !session.conversation.has_unanswered_calls();
        if takes_messages {
            session.report(StageReport::At(Boundary::Opening)).await?;
        }
        session.next_answer(&me, &mut models, &toolbox, takes_messages).await
    };
    let answer = turn.await;
    let saved = session.report(StageReport::At(Boundary::Answered { structured: false })).await;
    match saved.and(answer) {
        Ok((text, _)) => Ok(text),
        Err(Halt::Failed(error) | Halt::Blocked(error)) => Err(add_help(error)),
        Err(Halt::Over | Halt::CalledOff) => Err(Outcome::Cancelled.into_error()),
    }
}

/// The model that the stage ended with, or else this process's default.
fn model(scope: &RunScope, stage: &TreeNode) -> Result<Candidate> {
    let agent = &scope.services.agent;
    let own = stage.stage.as_ref().and_then(|stage| stage.model.as_deref());
    let find = |model| agent.candidates(&ModelChoice::default(), model);
    let found =
        find(own).or_else(|error| find(scope.settings().run_defaults.model.as_deref()).map_err(|_| error));
    Ok(found?.swap_remove(0))
}

/// The tools, folder and policy that the stage had in its last turn.
/// Format 1 did not save that, so a chat with such a stage gets only
/// the tools that it used, and is read-only unless the settings name a mode.
async fn tools(
    scope: &RunScope,
    tree: &Tree,
    stage: &TreeNode,
    said: &[Message],
) -> Result<(Toolbox, PathBuf, Option<Arc<Policy>>)> {
    let (Tree { launch, imports, .. }, services) = (tree, &scope.services);
    let last_turn = stage.stage.as_ref().and_then(|stage| stage.last_turn);
    let saved = last_turn.and_then(|turn| tree[turn].setup()).or(stage.setup());
    let mut setup = saved.map(|saved| StageSetup::clone(saved)).unwrap_or_else(|| {
        let used = said.iter().filter_map(|message| match message {
            Message::Tool(result) if !result.is_error => Some(result.name.clone()),
            _ => None,
        });
        StageSetup {
            permissions: permissions(&Sandbox::new(), &services.settings.sandbox, None, SandboxMode::ReadOnly),
            has_temporary_worktree: matches!(&stage.outcome, Some(Outcome::Answer(answer)) if !answer.artifacts.is_empty()),
            tools: Some(Box::new(ToolOptions { only: Some(used.collect()), ..ToolOptions::default() })),
            ..StageSetup::default()
        }
    });
    let place = |path: &PathBuf| launch.cwd.join(path).components().collect::<PathBuf>();
    let is_gone = setup.has_temporary_worktree || !place(&setup.cwd).is_dir();
    if is_gone {
        (setup.cwd, setup.worktree) = Default::default();
    }
    let sandbox = RunSandbox::new(&launch.cwd, &run_dir(launch), Some(setup.permissions.mode), services);
    let (cwd, folder) = (place(&setup.cwd), place(setup.worktree.as_ref().unwrap_or(&setup.cwd)));
    sandbox.note_stage(Some(&Sandbox::new().write(&setup.permissions.write)), &folder);
    sandbox.check_folder(&cwd)?;
    let policy = sandbox.policy(&setup, &folder, &setup.reads, imports);
    let choice = chat_tools(*setup.tools.unwrap_or_default());
    let choice = ToolChoice { only: launch.options.tools.clone(), ..choice };
    let (mut offered, _) = services.agent.toolbox(&choice, Vec::new()).await;
    offered.retain(|tool| !(is_gone && tool.changes_things()));
    Ok((Toolbox::of(offered, scope), cwd, policy))
}
