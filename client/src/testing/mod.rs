//! Testing a workflow on the real engine, with a scripted model.

mod failpoint;
mod script;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callboard_actors::ResultPhase;
use callboard_engine::{Code, Error, HasCode, Raise, Result};
use callboard_sdk::Workflow;
use callboard_store::private::throw_away_server;
use failpoint::{Failpoint, Failpoints};
pub use script::Scripted;
use script::{Script, Sequences};
use serde::Serialize;
use tempfile::TempDir;

use crate::{Client, Delivery, Launch, Node, Resume, Run, RunHandle, Settings};

/// Every stage of a run with this model goes to its provider, whatever model the stage names.
const MODEL: &str = "dry-run";

/// A workflow under test. It runs in a temporary folder, on a Postgres that goes away with the process.
#[must_use]
pub struct Rehearsal {
    workflow: Workflow,
    folder: TempDir,
    project: PathBuf,
    script: Script,
    answers: Sequences<String>,
    answered: HashMap<String, usize>,
    failpoints: Arc<Failpoints>,
    restarts: u32,
    last: Option<(String, Vec<Node>)>,
}

impl Rehearsal {
    /// A test of `workflow`, with nothing scripted yet.
    ///
    /// # Panics
    /// If no temporary folder can be made.
    pub fn of(workflow: Workflow) -> Self {
        let folder = tempfile::tempdir().expect("a test needs a temporary folder");
        let project = folder.path().join("project");
        std::fs::create_dir(&project).expect("a test needs a temporary folder");
        Self {
            workflow,
            folder,
            project,
            script: Script::default(),
            answers: Sequences::default(),
            answered: HashMap::new(),
            failpoints: Arc::default(),
            restarts: 0,
            last: None,
        }
    }

    /// Scripts a reply for the stages of this name, or else of names that match it as a glob.
    ///
    /// Several for one name are given in order, and the last repeats. A stage with none fails.
    pub fn reply(self, stage: &str, reply: impl Into<Scripted>) -> Self {
        let reply = reply.into();
        self.reply_with(stage, move |_| reply.clone())
    }

    /// As [`reply`](Self::reply), with a reply that is made from the last message to the model.
    pub fn reply_with<R: Into<Scripted>>(
        self,
        stage: &str,
        reply: impl Fn(&str) -> R + Send + Sync + 'static,
    ) -> Self {
        self.script.add(stage, Arc::new(move |prompt| reply(prompt).into()));
        self
    }

    /// Scripts the answer to questions that contain `question`, as `callboard send` would take it.
    ///
    /// Several for one question are given in order, and the last repeats.
    pub fn answer(mut self, question: &str, answer: impl Into<String>) -> Self {
        self.answers.add(question, answer.into());
        self
    }

    /// Crashes and resumes the run once, when this tool has run or this stage's model has replied, and
    /// before that is saved.
    pub fn restart_during(self, name: &str) -> Self {
        self.restart(Failpoint::At(ResultPhase::Produced, name.to_owned()))
    }

    /// Crashes and resumes the run once, as soon as the outcome of the call of this name is saved.
    pub fn restart_after(self, name: &str) -> Self {
        self.restart(Failpoint::At(ResultPhase::Saved, name.to_owned()))
    }

    /// Crashes and resumes the run whenever an outcome is saved, which shows up a body that does not
    /// replay the same way.
    pub fn restart_after_every_call(self) -> Self {
        self.restart(Failpoint::AfterEveryCall)
    }

    fn restart(self, point: Failpoint) -> Self {
        self.failpoints.add(point);
        self
    }

    /// The folder that the run works in, for a test's input and output files.
    pub fn dir(&self) -> &Path {
        &self.project
    }

    /// Launches a run, and gives it once it has ended or is blocked. Use `()` for no inputs.
    ///
    /// It is an error if the run asks a question that has no answer, or completes without reaching a
    /// point to restart at.
    pub async fn run(&mut self, inputs: impl Serialize) -> Result<Run> {
        let launch = Launch::new(&self.workflow, inputs).model(MODEL);
        self.script.start_again();
        (self.answered, self.restarts) = (HashMap::new(), 0);
        let client = self.client().await?;
        let handle = client.launch(launch).await;
        self.run_and_close(client, handle).await
    }

    /// Resumes the last run, after it has failed or is blocked.
    pub async fn resume(&mut self) -> Result<Run> {
        let (id, _) =
            self.last.clone().ok_or_else(|| misuse("there is no run to resume", "call `run` first"))?;
        let client = self.client().await?;
        let handle = self.carry_on(&client, &id).await;
        self.run_and_close(client, handle).await
    }

    /// The last message of each request that the stages of this name made in the last run.
    pub fn prompts(&self, stage: &str) -> Vec<String> {
        self.script.prompts(stage)
    }

    /// The nodes of the last run.
    pub fn stages(&self) -> &[Node] {
        self.last.as_ref().map_or(&[], |(_, nodes)| nodes)
    }

    /// How often the last run was crashed and resumed.
    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    async fn client(&self) -> Result<Client> {
        let mut settings = Settings::from_env()?;
        settings.home = self.folder.path().join("home");
        settings.database_url = Some(throw_away_server().await?.to_owned());
        let failpoints = self.failpoints.clone();
        let builder = Client::builder().step_hook(Arc::new(move |step, name| failpoints.check(step, name)));
        builder.settings(settings).cwd(self.dir()).provider(MODEL, self.script.clone()).build()
    }

    async fn carry_on(&self, client: &Client, id: &str) -> Result<RunHandle> {
        self.script.rewind_to(&client.load(id).await?.1);
        client.resume(id, Resume::new().workflow(&self.workflow)).await
    }

    async fn run_and_close(&mut self, client: Client, handle: Result<RunHandle>) -> Result<Run> {
        let ended = async {
            let run = self.restart_until_over(&client, handle?).await?;
            self.last = Some((run.run_id.clone(), client.stages(&run.run_id).await?));
            match self.failpoints.missed().filter(|_| run.error.is_none()) {
                Some(name) => Err(misuse(
                    &format!("the run never reached {name:?}, where it was to restart"),
                    "give the exact name of a stage or tool that runs",
                )),
                None => Ok(run),
            }
        };
        let ended = ended.await;
        client.close().await;
        ended
    }

    async fn restart_until_over(&mut self, client: &Client, mut handle: RunHandle) -> Result<Run> {
        loop {
            let ended = match tokio::time::timeout(Duration::from_millis(5), handle.wait()).await {
                Ok(ended) => ended.map(Some),
                Err(_) => self.answer_questions(client, &handle).await.map(|()| None),
            };
            match ended {
                Ok(Some(run)) => return Ok(run),
                Ok(None) => {}
                Err(error) if error.errors.iter().any(|cause| cause.is(Code::TestRestart)) => {
                    self.restarts += 1;
                    handle = self.carry_on(client, handle.id()).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn answer_questions(&mut self, client: &Client, handle: &RunHandle) -> Result<()> {
        // The handle's view is cheap, but may be ahead of the journal.
        if handle.status().await?.awaiting_input.is_empty() {
            return Ok(());
        }
        for question in client.status(handle.id()).await?.awaiting_input {
            let used = |pattern: &str| self.answered.get(pattern).copied().unwrap_or(0);
            let (pattern, answer) =
                self.answers.next(|pattern| question.message.contains(pattern), used).ok_or_else(|| {
                    misuse(
                        &format!("the test has no answer to {:?}", question.message),
                        "script one with `answer`",
                    )
                })?;
            client.send(handle.id(), &question.stage_id, answer, Delivery::Auto).await?;
            *self.answered.entry(pattern.to_owned()).or_default() += 1;
        }
        Ok(())
    }
}

fn misuse(message: &str, help: &str) -> Error {
    Error::new(Code::InvalidTest, message).with_help(help)
}
