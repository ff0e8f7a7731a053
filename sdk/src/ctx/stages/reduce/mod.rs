//! Merging more results than one stage can hold.

mod notes;

use callboard_engine::event::Warning;
use callboard_engine::prompt::{MaxOutput, Previous};
use callboard_engine::{Code, Error, HasCode, Raise, Result, mask};
use notes::Note;
use serde::{Deserialize, Serialize};

use super::group::all_failures;
use super::steering;
use crate::builtin::PromptData;
use crate::ctx::lazy::Lazy;
use crate::ctx::signing::MatchedBy;
use crate::ctx::{Ctx, Options, Task, TaskResult};
use crate::model::{BYTES_PER_TOKEN, ModelChoice};

/// What fits this window, in tokens, is tried without looking up the model's.
const SMALL_WINDOW: u64 = 8_192;
const ASSUMED_WINDOW: u64 = 32_000;
/// Models overlook more, and some cost more, in prompts longer than this many tokens.
const LONGEST_PROMPT: u64 = 120_000;
/// The fewest bytes of notes that are worth a stage.
const LEAST_SPACE: usize = 2_048;
/// A merging stage is to fill no more than one in this many parts of the next.
const FAN_IN: usize = 4;
/// A prompt in flight is held several times over, so a level runs only this many bytes of them at once.
const MOST_IN_FLIGHT: usize = 8 << 20;
const BYTES_PER_WORD: usize = 8;

/// A call of [`Ctx::reduce`]. Await it for the last stage's result.
#[must_use = "a call does nothing until it is awaited"]
pub struct Reduce(Lazy<(Plan, Vec<Note>), Result<TaskResult>>);

struct Plan {
    ctx: Ctx,
    name: String,
    prompt: String,
    /// What a replay matches the prompt by.
    data: PromptData,
    options: Options,
    concurrency: u32,
    window: Option<u64>,
}

impl Ctx {
    /// Runs the stage `name` with all of `sources` before its `prompt`, however many and long they are.
    ///
    /// While they do not fit the model's window, stages named `<name>-<level>-<n>` condense them in
    /// batches, citing each by its name. A source that is too long for one stage is split. The tool node
    /// `<name>-window` saves the window, so that a resume builds the same tree. If the model keeps its
    /// notes too long for the tree to narrow, they are cut, with a warning.
    ///
    /// The options are the last stage's. The others share its model, and get no tools. Nothing in the
    /// prompt or the sources is a placeholder.
    pub fn reduce(
        &self,
        name: impl Into<String>,
        prompt: impl Into<String>,
        sources: impl IntoIterator<Item: Into<Previous>>,
    ) -> Reduce {
        let notes = sources.into_iter().zip(1..).map(|(source, place)| {
            // Masked whole, as a split could fall inside a credential.
            let (mut source, secrets): (Previous, _) = (source.into(), self.scope().secrets());
            if secrets.apply(&mut source.name) | secrets.apply(&mut source.text) {
                let Warning { code, message, .. } = mask::warning("a stage's prompt or reply");
                self.warn(&code, message);
            }
            Note::source(source, place)
        });
        let (ctx, name, prompt) = (self.clone(), name.into(), prompt.into());
        let data = PromptData { text: prompt.clone(), is_builtin: false };
        let plan =
            Plan { ctx, name, prompt, data, options: Options::default(), concurrency: 0, window: None };
        Reduce(Lazy::new((plan, notes.collect())))
    }
}

impl Reduce {
    /// Runs up to this many stages at once, in place of the run's own limit.
    pub fn concurrency(mut self, stages: u32) -> Self {
        self.0.plan().0.concurrency = stages;
        self
    }

    /// Plans for a window of this many tokens, in place of the model's own.
    pub fn window(mut self, tokens: u64) -> Self {
        self.0.plan().0.window = Some(tokens);
        self
    }

    option_setters!(|call| &mut call.0.plan().0.options);
}

impl MatchedBy for Reduce {
    fn matched_by(mut self, data: PromptData) -> Self {
        self.0.plan().0.data = data;
        self
    }
}

impl_future!(Reduce, Result<TaskResult>, |(plan, notes)| plan.execute(notes));

/// What decides how the notes are packed. A longer path or a new wording in the prompt must not shift that.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Measured {
    Both {
        window: Option<u64>,
        overhead: usize,
    },
    /// As format 1 saved it.
    Window(Option<u64>),
}

/// The bytes of notes that one stage can take. Half the window is left for its tools and its answer.
fn space_in(window: u64, overhead: usize) -> usize {
    let prompt = (window / 2).min(LONGEST_PROMPT) as usize * BYTES_PER_TOKEN;
    prompt.saturating_sub(overhead).max(LEAST_SPACE)
}

/// A batch that the model found too long.
struct Overflow {
    size: usize,
    error: Error,
}

impl Plan {
    async fn execute(self, mut notes: Vec<Note>) -> Result<TaskResult> {
        if notes.is_empty() {
            return Err(Error::new(Code::InvalidOption, format!("{:?} has nothing to merge", self.name))
                .with_help("give ctx.reduce at least one source"));
        }
        let mut space = space_in(self.window.unwrap_or(SMALL_WINDOW), self.overhead());
        if self.window.is_none() && notes::size(&notes) > space {
            space = self.measure(notes::size(&notes)).await?;
        }
        let mut level = 0;
        loop {
            let size = notes::size(&notes);
            let overflow = if size <= space {
                let last = Task::literal(&self.name, format!("{}\n{}", notes::render(&notes), self.prompt));
                let last = Task { is_read_only: true, ..last.matched_by(self.data_of(&notes)) };
                match self.ctx.run_task(last.options(self.options.clone())).await {
                    Err(error) if error.is(Code::ContextOverflow) => Some(Overflow { size, error }),
                    result => return result,
                }
            } else {
                level += 1;
                self.condense(&mut notes, space, level).await?
            };
            // The window was wrong or the text is dense. The model may have told its window just now.
            if let Some(Overflow { size, error }) = overflow {
                if size <= LEAST_SPACE {
                    return Err(error);
                }
                space = self.measure(0).await?.min(size / 2).max(LEAST_SPACE);
            }
        }
    }

    /// Replaces each batch of `notes` with what a stage makes of it. One that overflows stays as it is.
    async fn condense(&self, notes: &mut Vec<Note>, space: usize, level: u32) -> Result<Option<Overflow>> {
        let (before, share) = (notes::size(notes), space / FAN_IN);
        let batches = notes::pack(std::mem::take(notes), space);
        let name = |place: usize| format!("{}-{level}-{place}", self.name);
        let stages = batches.iter().zip(1..).map(|(batch, place)| {
            Task::literal(name(place), self.merge_prompt(&notes::render(batch), share / BYTES_PER_WORD))
                .matched_by(self.data_of(batch))
        });
        let merging = self.ctx.parallel(stages).options(self.model()).no_tools().max_output(MaxOutput::ALL);
        let results = merging.concurrency(self.width(space)).settled().await?;
        let (mut overflow, mut errors) = (None::<Overflow>, Vec::new());
        for (batch, result) in batches.into_iter().zip(results) {
            match result {
                Ok(result) => notes.push(Note::merged(&batch, result.text)),
                Err(error) if error.is(Code::ContextOverflow) => {
                    let size = notes::size(&batch);
                    overflow = overflow.filter(|least| least.size < size).or(Some(Overflow { size, error }));
                    notes.extend(batch);
                }
                Err(error) => errors.push(error),
            }
        }
        if !errors.is_empty() {
            return Err(all_failures(errors));
        }
        // A level that does not shed a fifth is made to, so that the tree ends whatever the model does.
        if overflow.is_none() && notes::size(notes) > space.max(before - before / 5) {
            let cut = notes.iter_mut().map(|note| usize::from(note.cut(share))).sum::<usize>();
            let message = format!(
                "{cut} of the stages {}-{level}-* did not condense their sources, so their answers were cut \
                 to fit; their transcripts have the whole text",
                self.name
            );
            self.ctx.warn(Code::ReduceCut, message);
        }
        Ok(overflow)
    }

    /// How many stages of `space` bytes run at once. Zero leaves it to the run.
    fn width(&self, space: usize) -> u32 {
        let asked = if self.concurrency == 0 { self.ctx.calls().limit.width } else { self.concurrency };
        let affordable = (MOST_IN_FLIGHT / space) as u32;
        if asked > affordable { affordable } else { self.concurrency }
    }

    fn data_of(&self, notes: &[Note]) -> PromptData {
        PromptData { text: notes::data(notes) + &self.data.text, ..self.data }
    }

    fn merge_prompt(&self, notes: &str, words: usize) -> String {
        format!(include_str!("merge.md"), notes = notes, purpose = self.prompt.trim(), words = words)
    }

    /// The bytes of a merging stage's prompt that are no notes.
    fn overhead(&self) -> usize {
        self.merge_prompt("", 0).len() + steering::BLOCK.len()
    }

    /// The space in the model's window as it is known now, saved so that a replay sees the same.
    async fn measure(&self, wanted: usize) -> Result<usize> {
        let (scope, Options { model, fallback_models, .. }) = (self.ctx.scope().clone(), self.model());
        let choice =
            ModelChoice { model, fallback_models: fallback_models.unwrap_or_default(), ..Default::default() };
        let overhead = self.overhead();
        let look_up = move |(), _| {
            let scope = scope.clone();
            // A model that cannot be used is for the stages to report.
            let candidates = scope.candidates(&choice, scope.default_model()).unwrap_or_default();
            async move {
                let window = match candidates.first() {
                    Some(first) => scope.find_window(first).await,
                    None => None,
                };
                Ok::<_, Error>(Measured::Both { window, overhead })
            }
        };
        let (window, overhead) = match self.ctx.tool(format!("{}-window", self.name), (), look_up).await? {
            Measured::Both { window, overhead } => (window, overhead),
            Measured::Window(window) => (window, overhead),
        };
        let space = space_in(window.unwrap_or(ASSUMED_WINDOW), overhead);
        if window.is_none() && wanted > space {
            let message = format!(
                "the model's window is unknown, so {} assumes {ASSUMED_WINDOW} tokens; set the model's \
                 `window` in callboard.toml",
                self.name
            );
            self.ctx.warn(Code::WindowUnknown, message);
        }
        Ok(space)
    }

    /// The options that choose the model.
    fn model(&self) -> Options {
        let Options { model, fallback_models, thinking_level, fallback_thinking_levels, .. } =
            self.options.clone();
        Options { model, fallback_models, thinking_level, fallback_thinking_levels, ..Options::default() }
    }
}
