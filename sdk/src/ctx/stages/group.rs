//! Several tasks: one after another, or side by side.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::event::Outcome;
use callboard_engine::machine::ConcurrencyLimit;
use callboard_engine::{Code, Error, Raise, Result};

use super::task::Prepared;
use crate::ctx::lazy::Lazy;
use crate::ctx::{Ctx, Options, Task, TaskResult};

/// A call of [`Ctx::chain`]. Await it for every step's result.
#[must_use = "a call does nothing until it is awaited"]
pub struct Chain(Lazy<Plan, Result<Vec<TaskResult>>>);

/// A call of [`Ctx::parallel`]. Await it for every step's result, in the steps' order.
#[must_use = "a call does nothing until it is awaited"]
pub struct Parallel(Lazy<Plan, Result<Vec<TaskResult>>>);

struct Plan {
    ctx: Ctx,
    steps: Vec<Task>,
    shared: Options,
    task: Option<String>,
    dir: Option<PathBuf>,
    concurrency: Option<u32>,
    fail_fast: bool,
}

impl Ctx {
    /// Runs steps in order, each with the result before it as `{previous}`, until one fails.
    pub fn chain(&self, steps: impl IntoIterator<Item = Task>) -> Chain {
        Chain(self.plan(steps))
    }

    /// Runs steps side by side. The first failure skips the rest.
    pub fn parallel(&self, steps: impl IntoIterator<Item = Task>) -> Parallel {
        Parallel(self.plan(steps))
    }

    fn plan<T>(&self, steps: impl IntoIterator<Item = Task>) -> Lazy<Plan, T> {
        let (ctx, steps, shared) = (self.clone(), steps.into_iter().collect(), Options::default());
        Lazy::new(Plan { ctx, steps, shared, task: None, dir: None, concurrency: None, fail_fast: true })
    }
}

impl Chain {
    /// Sets `{task}`, which is also the first step's prompt if it has none.
    pub fn task(mut self, task: impl Into<String>) -> Self {
        self.0.plan().task = Some(task.into());
        self
    }

    /// Sets where the steps' relative `reads` and `output` start.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.0.plan().dir = Some(dir.into());
        self
    }

    option_setters!(|call| &mut call.0.plan().shared);
}

impl Parallel {
    /// Sets `{task}`, which is also the prompt of steps that have none.
    pub fn task(mut self, task: impl Into<String>) -> Self {
        self.0.plan().task = Some(task.into());
        self
    }

    /// Runs this many steps at once, in place of the run's own limit. Zero means no limit of its own.
    pub fn concurrency(mut self, steps: u32) -> Self {
        self.0.plan().concurrency = Some(steps).filter(|&steps| steps > 0);
        self
    }

    /// With `false`, runs every step, and then fails with all their errors if any failed.
    pub fn fail_fast(mut self, fail_fast: bool) -> Self {
        self.0.plan().fail_fast = fail_fast;
        self
    }

    /// Runs every step, and gives each one's result or error.
    pub fn settled(self) -> impl Future<Output = Result<Vec<Result<TaskResult>>>> + Send + 'static {
        let plan = Plan { fail_fast: false, ..self.0.into_plan() };
        async { Ok(plan.side_by_side().await?.results) }
    }

    option_setters!(|call| &mut call.0.plan().shared);
}

impl_future!(Chain, Result<Vec<TaskResult>>, Plan::in_order);

impl_future!(Parallel, Result<Vec<TaskResult>>, Plan::all_or_error);

struct StepResults {
    results: Vec<Result<TaskResult>>,
    /// The failure that was committed first, with its order.
    first_failure: Option<(u32, Error)>,
}

impl Plan {
    async fn in_order(self) -> Result<Vec<TaskResult>> {
        let mut results: Vec<TaskResult> = Vec::with_capacity(self.steps.len());
        let task = self.task.map(Arc::from);
        for step in self.steps {
            let default =
                if results.is_empty() { task.as_ref().map(|_| "{task}") } else { Some("{previous}") };
            let mut step = complete(step, default, task.clone(), &self.shared);
            step.previous = step.previous.or_else(|| Some(vec![results.last()?.into()]));
            results.push(self.ctx.execute_task(step, self.dir.as_deref()).await?);
        }
        Ok(results)
    }

    async fn all_or_error(self) -> Result<Vec<TaskResult>> {
        let fail_fast = self.fail_fast;
        let StepResults { results, first_failure } = self.side_by_side().await?;
        match first_failure {
            Some((_, error)) if fail_fast => Err(error),
            Some(_) => Err(all_failures(results.into_iter().filter_map(Result::err).collect())),
            None => results.into_iter().collect(),
        }
    }

    async fn side_by_side(self) -> Result<StepResults> {
        let Self { ctx, steps, shared, task, concurrency, fail_fast, .. } = self;
        // With no `task`, a step that has no prompt gets the first that there is, as it stands.
        let first = steps.iter().find_map(|step| step.prompt.as_deref()).map(Arc::from);
        let task = task.map(Arc::<str>::from);
        let prepare = |step: Task| {
            let task = task.clone().or_else(|| first.clone().filter(|_| step.prompt.is_none()));
            let step = complete(step, task.as_ref().map(|_| "{task}"), task, &shared);
            ctx.prepare(ctx.propagate_steering(step), None, &[])
        };
        let prepared = steps.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let pending: Vec<_> = {
            let mut calls = ctx.open_calls()?;
            let number = calls.new_group();
            let limit = concurrency.map_or(calls.limit, |width| ConcurrencyLimit { number, width });
            let submit = |step: Prepared| {
                let (mut unsent, work) = step.into_task_call(limit);
                unsent.policy.fail_fast = fail_fast.then_some(number);
                (work, calls.submit(unsent))
            };
            prepared.into_iter().map(submit).collect()
        };
        // Skipped steps are awaited too, so that whatever the body does next descends from them all.
        let mut ended = StepResults { results: Vec::with_capacity(pending.len()), first_failure: None };
        for (work, pending) in pending {
            let settlement = pending.settlement().await?;
            if let Outcome::Failed(error) = &settlement.outcome
                && ended.first_failure.as_ref().is_none_or(|(first, _)| settlement.order < *first)
            {
                ended.first_failure = Some((settlement.order, error.clone()));
            }
            ended.results.push(ctx.task_result(&work, settlement));
        }
        Ok(ended)
    }
}

/// `step` with what it takes from its group.
fn complete(step: Task, default_prompt: Option<&str>, task: Option<Arc<str>>, shared: &Options) -> Task {
    let prompt = step.prompt.or(default_prompt.map(str::to_owned));
    Task { prompt, task, options: step.options.or(shared), ..step }
}

pub(super) fn all_failures(errors: Vec<Error>) -> Error {
    let steps = if errors.len() == 1 { "step" } else { "steps" };
    let first = errors.first().map(|first| format!("; the first: {first}")).unwrap_or_default();
    let mut error =
        Error::new(Code::ParallelFailed, format!("{} parallel {steps} failed{first}", errors.len()));
    error.help = errors.first().and_then(|first| first.help.clone());
    (error.name, error.errors) = (Some("AggregateError".into()), errors);
    error
}
