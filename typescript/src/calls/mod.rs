//! From a host's report of a `ctx` call to that call on the [`Ctx`].

mod results;
mod stage;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callboard_engine::retry::Retry;
use callboard_engine::{Code, Error, Json, Raise, Result, RunStatus};
use callboard_sdk::{Chain, Child, Ctx, Exit, Parallel, Stage, TaskResult, Ui, Workflow};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use serde::{Deserialize, Serialize};

use self::results::{JsTaskResult, Settled};
use crate::definition::Identity;
use crate::errors::type_error;
use crate::host::Host;
use crate::options::{EarlierResults, Fields, OptionReader};
use crate::wire::{HostReply, HostReport, reply};

pub(crate) type PendingCall = BoxFuture<'static, Result<HostReply>>;

/// Runs the body of a child workflow in its parent's host, given the numbers of its definition and its parent.
pub(crate) type RunChild = fn(Arc<Host>, (u32, u32), Ctx) -> BoxFuture<'static, Result<Json>>;

/// Makes the calls of one run.
pub(crate) struct CallDispatcher {
    ctx: Ctx,
    host: Arc<Host>,
    run: u32,
    reader: OptionReader,
    run_child: RunChild,
    /// The host does not wait for `ctx.stage`, so an error is kept here until the handle is used.
    stages: HashMap<u32, Result<Stage>>,
    children: HashMap<u32, Workflow>,
    /// The questions that have an abort signal, by the number that the host gave it.
    abortable: HashMap<u32, Ui>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Question {
    Input(String),
    Confirm(String),
    Select(String, Vec<String>),
    Editor(String),
    Custom(Fields),
}

impl CallDispatcher {
    pub fn new(ctx: Ctx, host: Arc<Host>, run: u32, run_child: RunChild) -> Self {
        let reader = OptionReader { ctx: ctx.clone(), host: host.clone(), run };
        let (stages, children, abortable) = Default::default();
        Self { ctx, host, run, reader, run_child, stages, children, abortable }
    }

    pub fn call(&mut self, report: &HostReport) -> Result<PendingCall> {
        match report.kind.as_str() {
            "tool" => self.tool(report),
            "task" => {
                let (name, mut fields): (String, Fields) = report.details()?;
                let ctx = self.ctx_for(&mut fields)?;
                let task = ctx.run_task(self.reader.task(name, fields, &Fields::default())?);
                Ok(finish(task, |result| reply(&JsTaskResult::of(&result))))
            }
            "chain" | "parallel" | "parallelSettled" => self.group(report),
            "reduce" => self.reduce(report),
            "workflow" => self.child(report),
            "ui" => self.ask(report.details()?),
            "withdraw" => {
                self.abortable.remove(&report.details::<u32>()?).iter().for_each(Ui::withdraw);
                Ok(std::future::ready(reply(&())).boxed())
            }
            "member" => self.call_member(report),
            other => Err(type_error(format!("there is no call {other}"))),
        }
    }

    pub fn answer(&mut self, query: &HostReport) -> Result<HostReply> {
        match query.kind.as_str() {
            "?member" => self.read_member(query),
            "?models" => reply(&self.ctx.models()),
            other => Err(type_error(format!("there is no query {other}"))),
        }
    }

    /// `Ok` has the error that `ctx.exit` throws to end the body. `Err` means that its arguments are not valid.
    pub fn exit(&self, report: &HostReport) -> Result<Error> {
        let mut fields: Fields = report.details()?;
        let status = fields.take::<String>("status")?.unwrap_or_else(|| "completed".into());
        let unknown = || {
            Error::new(Code::InvalidExit, format!("ctx.exit cannot end a run as {status:?}"))
                .with_help("exit as completed, skipped, cancelled, blocked or failed")
        };
        let mut exit = Exit::new(RunStatus::named(&status).ok_or_else(unknown)?);
        if let Some(reason) = fields.take::<String>("reason")? {
            exit = exit.reason(reason);
        }
        if fields.take("resumable")? == Some(true) {
            exit = exit.resumable();
        }
        if report.has_value() {
            exit = exit.outputs(report.value("the outputs")?);
        }
        fields.warn_of_the_rest(&self.ctx);
        Ok(self.ctx.exit(exit))
    }

    fn tool(&self, report: &HostReport) -> Result<PendingCall> {
        let (name, mut fields): (String, Fields) = report.details()?;
        let (host, run, function) = (self.host.clone(), self.run, report.id);
        let mut tool = self.ctx.tool(name, report.value("a tool's arguments")?, move |_, call| {
            let host = host.clone();
            async move { host.invoke(run, function, (call.attempt(), call.idempotency_key())).await }
        });
        let retry = retry(&mut fields)?;
        if fields.take("retriesAllowed")? == Some(true) {
            tool = tool.retry(retry);
        }
        if let Some(timeout) = milliseconds(&mut fields, "timeoutMs")? {
            tool = tool.timeout(timeout);
        }
        if fields.take("once")? == Some(true) {
            tool = tool.once();
        }
        let returns_failure = fields.choose("failureMode", [("throw", false), ("return", true)])?;
        fields.warn_of_the_rest(&self.ctx);
        Ok(match returns_failure {
            Some(true) => finish(tool.settled(), |outcome| reply(&Settled::of_tool(&outcome))),
            _ => forward(tool),
        })
    }

    fn group(&self, report: &HostReport) -> Result<PendingCall> {
        let (steps, mut shared): (Vec<Fields>, Fields) = report.details()?;
        let task = shared.take::<String>("task")?;
        // A `task` such as `/skill:NAME` is expanded only where it is a step's whole prompt, and not in `{task}`.
        let shortcut = task.as_deref().filter(|task| task.starts_with('/'));
        let step = |(place, mut fields): (usize, Fields)| {
            if let Some(task) = shortcut.filter(|_| place == 0 || report.kind != "chain") {
                fields.prompt_or(task);
            }
            let name = fields
                .take("name")?
                .ok_or_else(|| type_error("every step needs a name: write each as {name, prompt}".into()))?;
            self.reader.task(name, fields, &shared)
        };
        let steps = steps.into_iter().enumerate().map(step).collect::<Result<Vec<_>>>()?;
        let ctx = self.ctx_for(&mut shared)?;
        shared.take::<String>("prompt")?;
        let answers =
            |results: Vec<TaskResult>| reply(&results.iter().map(JsTaskResult::of).collect::<Vec<_>>());
        if report.kind == "chain" {
            let dir = shared.take::<PathBuf>("chainDir")?;
            let chain = ctx.chain(steps).options(self.reader.options(shared)?);
            let chain = task.into_iter().fold(chain, Chain::task);
            return Ok(finish(dir.into_iter().fold(chain, Chain::dir), answers));
        }
        let concurrency = shared.take::<f64>("concurrency")?.unwrap_or_default() as u32;
        let fail_fast = shared.take("failFast")?.unwrap_or(true);
        let parallel = ctx.parallel(steps).options(self.reader.options(shared)?);
        let parallel = task.into_iter().fold(parallel, Parallel::task);
        let parallel = parallel.concurrency(concurrency).fail_fast(fail_fast);
        if report.kind == "parallel" {
            return Ok(finish(parallel, answers));
        }
        Ok(finish(parallel.settled(), |results| {
            let settled = results.iter().map(|result| Settled::of(result.as_ref().map(JsTaskResult::of)));
            reply(&settled.collect::<Vec<_>>())
        }))
    }

    fn reduce(&self, report: &HostReport) -> Result<PendingCall> {
        let (name, mut fields): (String, Fields) = report.details()?;
        let prompt: String =
            fields.take("prompt")?.ok_or_else(|| type_error("ctx.reduce needs a prompt".into()))?;
        let sources = fields.take("sources")?.map(EarlierResults::into_list).unwrap_or_default();
        let mut reduce = self.ctx_for(&mut fields)?.reduce(name, prompt, sources);
        reduce = reduce.concurrency(fields.take::<f64>("concurrency")?.unwrap_or_default() as u32);
        if let Some(tokens) = fields.take("window")? {
            reduce = reduce.window(tokens);
        }
        Ok(finish(reduce.options(self.reader.options(fields)?), |result| reply(&JsTaskResult::of(&result))))
    }

    /// `withSteeringPropagationContext` marks the calls that go through it.
    fn ctx_for(&self, fields: &mut Fields) -> Result<Ctx> {
        let propagates = fields.take("propagateSteering")? == Some(true);
        Ok(if propagates { self.ctx.with_steering_propagation() } else { self.ctx.clone() })
    }

    fn child(&mut self, report: &HostReport) -> Result<PendingCall> {
        let (identity, mut fields): (Identity, Fields) = report.details()?;
        let workflow = match identity {
            Identity::Builtin(name) => crate::definition::builtin(&self.host.builtins, &name)?,
            Identity::Defined(definition) => {
                let (host, number, parent, run_child) =
                    (self.host.clone(), definition.number, self.run, self.run_child);
                let body = move |ctx| run_child(host.clone(), (number, parent), ctx);
                self.children.entry(number).or_insert_with(|| definition.into_workflow(body)).clone()
            }
        };
        let inputs = report.value("the inputs").map_err(|mut error| {
            error.message = format!("invalid inputs for {}: {error}", workflow.name());
            error
        })?;
        let child = self.ctx.workflow(&workflow, inputs);
        let child = fields.take::<String>("stageName")?.into_iter().fold(child, Child::named);
        fields.warn_of_the_rest(&self.ctx);
        Ok(forward(child))
    }

    fn ask(&mut self, question: Question) -> Result<PendingCall> {
        let ui = self.ctx.ui();
        Ok(match question {
            Question::Input(message) => forward(ui.input(message)),
            Question::Confirm(message) => forward(ui.confirm(message)),
            Question::Select(message, choices) => forward(ui.select(message, choices)),
            Question::Editor(initial) => forward(ui.editor(initial)),
            Question::Custom(mut fields) => {
                if fields.take("overlay")? == Some(true) {
                    return Err(type_error("ctx.ui.custom cannot show an overlay".into()));
                }
                let key = fields.take::<String>("replayIdentity")?;
                let label = fields.take::<String>("label")?.or(key.clone());
                self.abortable.extend(fields.take::<u32>("signal")?.map(|signal| (signal, ui.clone())));
                let ui = key.into_iter().fold(ui, Ui::key);
                fields.warn_of_the_rest(&self.ctx);
                forward(ui.custom(label.unwrap_or_else(|| "Answer with JSON".into())))
            }
        })
    }
}

/// A call whose result JavaScript gets as it is.
fn forward<T: Serialize + Send + 'static>(
    call: impl Future<Output = Result<T>> + Send + 'static,
) -> PendingCall {
    finish(call, |result| reply(&result))
}

/// A call whose result JavaScript gets as `shape` makes it.
fn finish<T: Send + 'static>(
    call: impl Future<Output = Result<T>> + Send + 'static,
    shape: impl FnOnce(T) -> Result<HostReply> + Send + 'static,
) -> PendingCall {
    call.and_then(|result| std::future::ready(shape(result))).boxed()
}

fn retry(fields: &mut Fields) -> Result<Retry> {
    let mut retry = Retry::default();
    if let Some(attempts) = fields.take_any("maxAttempts") {
        // Any value that is not a positive integer becomes 0, which `ctx.tool` refuses.
        retry.max_attempts = attempts.as_u64().map_or(0, |attempts| attempts.try_into().unwrap_or(u32::MAX));
    }
    retry.interval = milliseconds(fields, "intervalMs")?.unwrap_or(retry.interval);
    retry.backoff_rate = fields.take("backoffRate")?.unwrap_or(retry.backoff_rate);
    Ok(retry)
}

fn milliseconds(fields: &mut Fields, key: &str) -> Result<Option<Duration>> {
    let duration = |count: f64| {
        Duration::try_from_secs_f64(count / 1000.0)
            .map_err(|_| type_error(format!("the option {key} must be a number of milliseconds")))
    };
    fields.take(key)?.map(duration).transpose()
}
