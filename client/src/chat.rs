//! Talking with a stage after it has completed. The chat is saved beside the run, and never changes it.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_actors::{RunSandbox, activity_of_call, chat_tools, system_prompt};
use callboard_agent::{Request, ToolChoice};
use callboard_engine::conversation::{self, Conversation, Entry, Page, Rules, Source, Step};
use callboard_engine::event::Outcome;
use callboard_engine::message::{Message, Part, ToolCall, ToolResult};
use callboard_engine::sandbox::{SandboxMode, StageSetup, ToolOptions};
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, NodeId, NodeStatus, Result, codec, limits};
use callboard_sdk::runtime::{Candidate, ModelChoice, activity_of_entry, contain, now, permissions};
use callboard_sdk::{Activity, AgentTool, Sandbox, ToolInput, ToolOutput};
use callboard_store::RunKey;
use callboard_workspace::Policy;
use callboard_workspace::run_files::run_dir;

use crate::client::Client;
use crate::inspect::conversation_of;

type Watch<'a> = &'a (dyn Fn(Activity) + Send + Sync);

/// The chat with one stage.
pub(crate) struct Chat<'a> {
    pub client: &'a Client,
    pub run: RunKey,
    pub tree: &'a Tree,
    pub stage: NodeId,
}

/// The tools of a chat, and where they work.
struct Tools {
    offered: Vec<Arc<dyn AgentTool>>,
    cwd: PathBuf,
    policy: Option<Arc<Policy>>,
}

impl Client {
    /// Says `text` to a completed stage and gives its reply, even after the run has ended.
    ///
    /// The turn runs in this process, with the stage's own folder, sandbox and built-in tools. If its
    /// worktree is gone, it can only look at the checkout. Callers who chat at once share one conversation, and take turns.
    /// Dropping the future stops the turn; the message is kept, and goes in before the next one.
    pub async fn chat(
        &self,
        run: &str,
        stage: &str,
        text: &str,
        watch: impl Fn(Activity) + Send + Sync,
    ) -> Result<String> {
        let (row, tree, run) = self.load_around(run).await?;
        let id = conversation_of(&tree, run, stage)?;
        let status = tree[tree.speaker(id)].status;
        if status != NodeStatus::Completed {
            return Err(Error::new(Code::StageNotCompleted, format!("the stage {stage:?} is {status}"))
                .with_help(
                    "only a completed stage can chat; steer an unfinished one with `callboard send`",
                ));
        }
        let client = &self.for_project_of(&tree.launch)?;
        let chat = Chat { client, run: row.key, tree: &tree, stage: id };
        chat.answer(chat.post(text).await?, &watch).await
    }
}

impl Chat<'_> {
    /// Saves a message, and gives its place in line.
    pub async fn post(&self, text: &str) -> Result<i64> {
        limits::check_size("the message", text.len())?;
        if text.trim().is_empty() {
            return Err(Error::new(Code::MessageEmpty, "the message is empty").with_help("say something"));
        }
        let said = Entry::User { content: Part::only_text(text), source: Source::Chat };
        let page = Page { at: now(), entries: vec![self.client.agent().secrets().masked(said)] };
        self.client.store().await?.add_to_chat(self.run, self.stage, true, &page).await
    }

    /// Takes a turn with the messages up to `place`, after any turn that is under way.
    pub async fn answer(&self, place: i64, watch: Watch<'_>) -> Result<String> {
        let lock = self.client.store().await?.lock(self.run, self.stage).await?;
        let reply = Box::pin(self.converse(place, watch)).await;
        lock.release().await;
        reply
    }

    async fn converse(&self, place: i64, watch: Watch<'_>) -> Result<String> {
        let store = self.client.store().await?;
        let mut conversation = Conversation::default();
        let own = store.conversation(self.run, self.stage).await?;
        let secrets = self.client.agent().secrets();
        own.into_iter()
            .flat_map(|page| secrets.masked(page.entries))
            .for_each(|entry| conversation.push(entry));
        if conversation.messages().is_empty() {
            return Err(codec::damaged(format!("the conversation of {} is missing", self.stage)));
        }
        let (model, tools) = (self.model()?, self.tools(conversation.messages()).await?);
        let specs: Vec<_> = tools.offered.iter().map(|tool| secrets.masked(tool.spec().clone())).collect();
        let (mut waiting, said): (Vec<_>, Vec<_>) =
            store.chat(self.run, self.stage).await?.into_iter().partition(|page| page.waiting);
        said.into_iter().flat_map(|said| said.page.entries).for_each(|entry| conversation.push(entry));
        waiting.retain(|message| message.place <= place);
        let rules = Rules {
            needs_structured: false,
            max_replies: self.client.settings().max_turns,
            max_tokens: None,
        };
        let started_at = self.tree[self.stage].started_at.unwrap_or(self.tree.launch.at);
        let system = system_prompt::of_chat(started_at, now(), &tools.cwd);
        loop {
            if !conversation.has_unanswered_calls() {
                for message in waiting.drain(..) {
                    store.admit_to_chat(self.run, self.stage, message.place).await?;
                    message.page.entries.into_iter().for_each(|entry| conversation.push(entry));
                }
            }
            let entry = match conversation.next_step(rules) {
                Step::Answer { text, .. } => return Ok(text),
                Step::Fail(error) => return Err(error),
                Step::Add(entry) => entry,
                Step::RunTools(mut calls) => {
                    Entry::ToolResult(self.call(&tools, calls.swap_remove(0)).await?)
                }
                Step::Ask => {
                    let (stage, messages) = (&self.tree[self.stage].name, conversation.messages());
                    let request = Request::new(stage, &system, messages).offering(&specs);
                    let show = |activity| activity_of_call(activity).into_iter().for_each(watch);
                    self.ask(&model, request, &show).await?
                }
            };
            let entry = secrets.masked(entry);
            self.save(entry.clone()).await?;
            activity_of_entry(&entry).into_iter().for_each(watch);
            conversation.push(entry);
        }
    }

    /// The model's reply, or a summary if the conversation has outgrown its window.
    async fn ask(
        &self,
        model: &Candidate,
        request: Request<'_>,
        watch: &(dyn Fn(callboard_agent::Activity) + Send + Sync),
    ) -> Result<Entry> {
        let agent = self.client.agent();
        let summarise = async |overflowed| {
            let summary = agent.compact(model, request, overflowed, watch).await?;
            Result::<_>::Ok(summary.map(|it| Entry::Replaced {
                messages: it.messages,
                model: model.id.clone(),
                usage: it.usage,
            }))
        };
        if agent.should_compact(model, &request)
            && let Some(summary) = summarise(false).await?
        {
            return Ok(summary);
        }
        match agent.ask(model, request, watch).await {
            Err(error) if error.is_overflow() => Ok(summarise(true).await?.ok_or(error)?),
            reply => Ok(Entry::Assistant(reply?)),
        }
    }

    async fn save(&self, entry: Entry) -> Result<()> {
        let page = Page { at: now(), entries: vec![entry] };
        self.client.store().await?.add_to_chat(self.run, self.stage, false, &page).await.map(drop)
    }

    /// The model that the stage ended with, or else this process's default.
    fn model(&self) -> Result<Candidate> {
        let agent = self.client.agent();
        let own = self.tree[self.stage].stage.as_ref().and_then(|stage| stage.model.as_deref());
        let find = |model| agent.candidates(&ModelChoice::default(), model);
        let found =
            find(own).or_else(|error| find(self.client.settings().model.as_deref()).map_err(|_| error));
        Ok(found?.swap_remove(0))
    }

    /// What the stage had in its last turn. Format 1 did not save that, so a chat with such a stage gets only
    /// the tools that it used, and is read-only unless the settings name a mode.
    async fn tools(&self, said: &[Message]) -> Result<Tools> {
        let (Tree { launch, imports, .. }, services) = (self.tree, &self.client.0.services);
        let stage = &self.tree[self.stage];
        let last_turn = stage.stage.as_ref().and_then(|stage| stage.last_turn);
        let saved = last_turn.and_then(|turn| self.tree[turn].setup()).or(stage.setup());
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
        let (mut offered, _) = self.client.agent().toolbox(&choice, Vec::new()).await;
        offered.retain(|tool| !(is_gone && tool.changes_things()));
        Ok(Tools { offered, cwd, policy })
    }

    async fn call(
        &self,
        tools: &Tools,
        ToolCall { id, name, arguments, .. }: ToolCall,
    ) -> Result<ToolResult> {
        let tool = tools.offered.iter().find(|tool| tool.spec().name == name);
        if tool.is_some_and(|tool| tool.changes_things()) {
            self.save(Entry::ToolStarted { call_id: id.clone() }).await?;
        }
        let input = ToolInput::new(&id, arguments, &tools.cwd).confined(tools.policy.clone());
        let output = contain("the tool", async {
            let tool = tool.ok_or_else(|| Error::msg(format!("There is no tool {name:?} here.")))?;
            let output = tool.call(input).await;
            limits::check_size("the tool's result", conversation::weight(&output.content)).map(|()| output)
        });
        let output = output.await.unwrap_or_else(|error| ToolOutput::error(error.to_string()));
        Ok(output.ending_turn(false).into_result(id, name))
    }
}
