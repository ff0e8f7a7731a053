//! One stage with one prompt: from what the author wrote to the result that they get.

use std::path::Path;
use std::sync::Arc;

use callboard_engine::event::{CallSpec, Outcome, StageAnswer};
use callboard_engine::machine::{CallPolicy, ConcurrencyLimit};
use callboard_engine::message::Part;
use callboard_engine::prompt::{self, Previous, Template};
use callboard_engine::replay::Settlement;
use callboard_engine::signature::Facet;
use callboard_engine::{Code, Digest, Error, Raise, Result, conversation, identity, limits};

use super::paths::Paths;
use crate::Sandbox;
use crate::builtin::{MatchedBy, PromptData};
use crate::ctx::calls::UnsentCall;
use crate::ctx::expectation::{AnswerExpectation, Expectation};
use crate::ctx::lazy::Lazy;
use crate::ctx::signing::StageSignatures;
use crate::ctx::{Ctx, Options, OutputMode, TaskResult};
use crate::runtime::{Purpose, StageWork, Work, write_output};

/// A step for [`Ctx::chain`] or [`Ctx::parallel`].
#[derive(Clone)]
#[must_use]
pub struct Task {
    pub(super) name: Arc<str>,
    pub(super) prompt: Option<String>,
    pub(super) is_literal: bool,
    /// Whether it is read-only by default.
    pub(super) is_read_only: bool,
    /// What its chain or parallel call has for `{task}`.
    pub(super) task: Option<Arc<str>>,
    pub(super) data: Option<PromptData>,
    pub(super) previous: Option<Vec<Previous>>,
    pub(super) options: Options,
}

/// A call of [`Ctx::task`]. Await it for the result.
#[must_use = "a call does nothing until it is awaited"]
pub struct TaskCall(Lazy<(Ctx, Task), Result<TaskResult>>);

/// A turn of a stage that is ready to be submitted.
pub(super) struct Prepared {
    pub work: StageWork,
    signatures: StageSignatures,
    expects: AnswerExpectation,
}

impl Prepared {
    /// This turn as `call`, and the work from which its result is later made.
    pub fn into_call(
        self,
        identity: Digest,
        call: CallSpec,
        limit: ConcurrencyLimit,
    ) -> (UnsentCall, Arc<StageWork>) {
        let (sought, work) =
            (self.signatures.into_sought(self.work.name.clone(), call, identity), Arc::new(self.work));
        let unsent =
            UnsentCall::new(sought, Expectation::Answer(Box::new(self.expects)), Work::Stage(work.clone()));
        (UnsentCall { policy: CallPolicy { limit: Some(limit), ..CallPolicy::default() }, ..unsent }, work)
    }

    /// The same for a stage with one prompt.
    pub fn into_task_call(self, limit: ConcurrencyLimit) -> (UnsentCall, Arc<StageWork>) {
        let (identity, call) =
            (identity::task(&self.work.name), CallSpec::Stage { prompt: Some(self.work.digest) });
        self.into_call(identity, call, limit)
    }
}

impl Task {
    /// A step with this prompt.
    pub fn new(name: impl AsRef<str>, prompt: impl Into<String>) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::named(name) }
    }

    /// A step in whose prompt `{task}` and `{previous}` are plain text. Use it when the prompt quotes
    /// what a user or a model wrote.
    pub fn literal(name: impl AsRef<str>, prompt: impl Into<String>) -> Self {
        Self { is_literal: true, ..Self::new(name, prompt) }
    }

    /// A step that takes its prompt from its chain or parallel call.
    pub fn named(name: impl AsRef<str>) -> Self {
        Self {
            name: name.as_ref().into(),
            prompt: None,
            is_literal: false,
            is_read_only: false,
            task: None,
            data: None,
            previous: None,
            options: Options::default(),
        }
    }

    /// Shows the model earlier results: the last in place of `{previous}`, or else all after the prompt.
    pub fn previous(self, results: impl IntoIterator<Item: Into<Previous>>) -> Self {
        Self { previous: Some(results.into_iter().map(Into::into).collect()), ..self }
    }

    option_setters!(|task| &mut task.options);
}

impl MatchedBy for Task {
    fn matched_by(self, data: PromptData) -> Self {
        Self { data: Some(data), ..self }
    }
}

impl TaskCall {
    /// Shows the model earlier results: the last in place of `{previous}`, or else all after the prompt.
    pub fn previous(mut self, results: impl IntoIterator<Item: Into<Previous>>) -> Self {
        self.0.plan().1.previous = Some(results.into_iter().map(Into::into).collect());
        self
    }

    option_setters!(|call| &mut call.0.plan().1.options);
}

impl_future!(TaskCall, Result<TaskResult>, |(ctx, task)| async move { ctx.execute_task(task, None).await });

impl Ctx {
    /// Runs one stage with one prompt.
    pub fn task(&self, name: impl AsRef<str>, prompt: impl Into<String>) -> TaskCall {
        self.run_task(Task::new(name, prompt))
    }

    /// Runs a step that was made beforehand.
    pub fn run_task(&self, task: Task) -> TaskCall {
        TaskCall(Lazy::new((self.clone(), task)))
    }

    pub(super) async fn execute_task(&self, task: Task, dir: Option<&Path>) -> Result<TaskResult> {
        let prepared = self.prepare(self.propagate_steering(task), dir, &[])?;
        let (pending, work) = {
            let mut calls = self.open_calls()?;
            let (unsent, work) = prepared.into_task_call(calls.limit);
            (calls.submit(unsent), work)
        };
        self.task_result(&work, pending.settlement().await?)
    }

    /// Makes the whole prompt and the paths. Relative ones start at `dir`, or else the stage's folder.
    ///
    /// `told` is what the body has said to the stage since its last turn.
    pub(super) fn prepare(&self, task: Task, dir: Option<&Path>, told: &[Part]) -> Result<Prepared> {
        let Task { name, prompt, is_literal, is_read_only, task, data, previous, mut options } = task;
        let invalid =
            |problem: &str| Error::new(Code::InvalidOption, format!("the stage {name:?} {problem}"));
        let prompt =
            prompt.ok_or_else(|| invalid("has no prompt").with_help("give it a `prompt` or a `task`"))?;
        if let Some(problem) = options.sandbox.as_ref().and_then(Sandbox::problem) {
            return Err(invalid(&format!("has a bad sandbox: {problem}")).with_help("correct its `sandbox`"));
        }
        let Paths { cwd, reads, output, isolation, worktree } =
            self.place().paths(&name, &mut options, dir)?;
        self.scope().note_stage(options.sandbox.as_ref(), worktree.as_ref().unwrap_or(&cwd));
        if output.is_none() && options.output_mode == Some(OutputMode::FileOnly) {
            return Err(invalid("is file-only, but has no output").with_help("name the file with `output`"));
        }
        let previous = previous.unwrap_or_default();
        let template = if is_literal {
            Template::Literal(&prompt)
        } else {
            Template::WithPlaceholders { prompt: &prompt, task: task.as_deref() }
        };
        let text = prompt::compose(template, &previous, &reads);
        let images = options.images.take().unwrap_or_default();
        let digest = identity::prompt(&text, &images, &self.scope().anonymous);
        let data = data.map(|data| PromptData {
            text: prompt::compose(Template::Literal(&data.text), &previous, &reads),
            ..data
        });
        let signatures = self.sign((&text, &images, digest), data.as_ref(), &options, told);
        let source = options.fork_from.as_ref().and_then(|file| self.scope().stage_of_transcript(file));
        let expects = AnswerExpectation {
            removed_turn: source.and_then(|stage| self.calls().replay.saved.removed_turn(stage)),
            schema: options.schema.clone().zip(signatures.facet(Facet::Schema)),
            reads: reads.iter().chain(&options.fork_from).cloned().collect(),
            reworded: signatures.matches_by_name.then_some(digest),
        };
        let mut content = Part::only_text(text);
        content.extend(images);
        limits::check_size("a prompt", conversation::weight(&content))?;
        let work = StageWork {
            fork_before: source.and_then(|stage| self.calls().replay.saved.unreached_turn(stage)),
            name,
            content,
            digest,
            cwd,
            output,
            isolation,
            worktree,
            reads,
            imports: self.place().imports.clone(),
            is_read_only: is_read_only || self.place().is_read_only,
            options,
            observer: None,
            purpose: Purpose::Prompt,
            overwrites: Default::default(),
        };
        Ok(Prepared { work, signatures, expects })
    }

    /// Shapes a stage's outcome into what its caller gets.
    pub(super) fn task_result(&self, work: &StageWork, settlement: Settlement) -> Result<TaskResult> {
        let Outcome::Answer(answer) = &settlement.outcome else {
            return Err(settlement.outcome.into_error());
        };
        let whole = answer.whole();
        let output = work.output_path(self.scope(), settlement.node);
        let session_file = work.transcript_path(self.scope(), settlement.node);
        if let Some(path) = output.as_ref().filter(|_| settlement.replayed) {
            self.restore_output(path, &whole)?;
        }
        self.note_files(&settlement, output.as_deref(), &session_file);
        let cut = || prompt::truncate(&whole, work.options.max_output.unwrap_or_default());
        let text = match (&output, work.options.output_mode.unwrap_or_default()) {
            _ if answer.structured.is_some() => whole,
            (None, _) => cut(),
            (Some(path), OutputMode::Inline) => format!("{}\n\n{}", cut(), prompt::reference(path, &whole)),
            (Some(path), OutputMode::FileOnly) => prompt::reference(path, &whole),
        };
        Ok(TaskResult {
            name: work.name.to_string(),
            text,
            structured: answer.structured.clone(),
            model: answer.model.clone(),
            model_attempts: answer.model_attempts.clone(),
            artifacts: answer.artifacts.clone(),
            warnings: answer.warnings.clone(),
            session_id: format!("{}:{}", self.place().id, settlement.node),
            session_file,
        })
    }

    /// Saved stages that the replay has yet to come to may read these files, or write them.
    fn note_files(&self, settlement: &Settlement, output: Option<&Path>, transcript: &Path) {
        let mut calls = self.calls();
        if calls.replay.saved.has_unclaimed() {
            let written = output.into_iter().flat_map(Path::ancestors).chain([transcript]);
            calls.rewrites.note_files(settlement.claim, written);
        }
        if calls.replay.saved.revision().is_some() && !settlement.replayed {
            self.scope().restored.lock().extend(output.map(Path::to_owned));
        }
    }

    /// Writes a saved answer's file if it is missing, or if an earlier stage of this replay wrote it.
    /// Any other file that is there is at least as new as the answer. If it is a later stage's output, a stage
    /// between the two that is redone must still find this answer, and the later one puts its own back.
    fn restore_output(&self, path: &Path, answer: &str) -> Result<()> {
        let folders = self.scope().writable_folders();
        // A rehearsal passes through every version of its own files, and touches no others.
        if self.scope().is_rehearsal {
            let is_own = path.starts_with(self.scope().dir());
            return if is_own { write_output(folders, path, answer) } else { Ok(()) };
        }
        let output = self.scope().output_hash(path);
        let later: Vec<_> = self.calls().replay.saved.later_answers(output).map(StageAnswer::whole).collect();
        let holds_later =
            !later.is_empty() && folders.read_to_string(path).is_ok_and(|text| later.contains(&text));
        let mut restored = self.scope().restored.lock();
        // A power cut can leave a file that was never flushed empty.
        let is_missing = !path.metadata().is_ok_and(|file| file.len() > 0);
        if restored.contains(path) || is_missing || holds_later {
            write_output(folders, path, answer)?;
            restored.insert(path.to_owned());
        }
        Ok(())
    }
}
