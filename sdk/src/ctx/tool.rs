//! Side effects whose results are saved.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use callboard_engine::event::{CallSpec, Outcome};
use callboard_engine::retry::Retry;
use callboard_engine::{BoxError, Code, Error, HasCode, Json, Raise, Result, identity};
use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ctx;
use super::calls::UnsentCall;
use super::expectation::Expectation;
use super::lazy::Lazy;
use super::protocol::{ToolCall, ToolFn};
use crate::runtime::{ToolWork, Work};

/// A call of [`Ctx::tool`]. Await it for the result.
#[must_use = "a call does nothing until it is awaited"]
pub struct Tool<T>(Lazy<Plan, Result<T>>);

struct Plan {
    ctx: Ctx,
    name: Arc<str>,
    args: Result<Json>,
    run: Arc<ToolFn>,
    retry: Option<Retry>,
    timeout: Option<Duration>,
    once: bool,
}

/// How a tool ended, as [`Tool::settled`] gives it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolOutcome<T> {
    /// Its result, or the error of its last attempt.
    pub result: Result<T>,
    /// How often it was started.
    pub attempts: u32,
    /// Whether this was saved before the run was resumed.
    pub cached: bool,
}

impl Ctx {
    /// Runs `run` in an actor of its own and saves its result, so that a resume does not run it again.
    ///
    /// The name and `args` identify the call. An attempt that a crash cuts off is repeated, unless the
    /// tool is [`once`](Tool::once). A failure fails the run even if the body catches it, unless the
    /// tool is [`settled`](Tool::settled).
    pub fn tool<A, T, E, Fut>(
        &self,
        name: impl AsRef<str>,
        args: A,
        run: impl Fn(A, ToolCall) -> Fut + Send + Sync + 'static,
    ) -> Tool<T>
    where
        A: Serialize + Clone + Send + Sync + 'static,
        T: Serialize + DeserializeOwned + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
    {
        let identifying = Json::of(&args);
        let run = Arc::new(move |call| {
            let save = |result: Result<T, E>| {
                Json::of(&result.map_err(|error| Error::wrap(Code::ToolFailed, error))?)
            };
            run(args.clone(), call).map(save).boxed()
        });
        let (ctx, name) = (self.clone(), name.as_ref().into());
        Tool(Lazy::new(Plan { ctx, name, args: identifying, run, retry: None, timeout: None, once: false }))
    }
}

impl<T: DeserializeOwned + 'static> Tool<T> {
    /// Tries again after a failure.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.0.plan().retry = Some(retry);
        self
    }

    /// Fails an attempt that takes longer than this.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.plan().timeout = Some(timeout);
        self
    }

    /// Fails with `OUTCOME_UNKNOWN` instead of repeating an attempt that was cut off.
    pub fn once(mut self) -> Self {
        self.0.plan().once = true;
        self
    }

    /// Gives a failure back as a value, which is saved like a result and does not harm the run.
    pub fn settled(self) -> impl Future<Output = Result<ToolOutcome<T>>> + Send + 'static {
        self.0.into_plan().execute(true)
    }
}

impl<T: DeserializeOwned + 'static> Future for Tool<T> {
    type Output = Result<T>;
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.poll(context, |plan| plan.execute::<T>(false).map(|outcome| outcome?.result))
    }
}

impl Plan {
    async fn execute<T: DeserializeOwned>(self, returns_failure: bool) -> Result<ToolOutcome<T>> {
        let pending = {
            let Self { ctx, name, args, run, retry, timeout, once } = self;
            retry.iter().try_for_each(check_retry)?;
            let args = args?;
            let sought = ctx.sought(name.clone(), CallSpec::Tool { once, returns_failure }, |folder| {
                identity::tool(&name, &args, returns_failure, folder)
            });

            let work = Work::Tool(ToolWork { run, timeout, path: ctx.place().path });
            let mut unsent = UnsentCall::new(sought, Expectation::Tool { arguments: args, once }, work);
            unsent.policy.retry = retry;
            ctx.open_calls()?.submit(unsent)
        };
        let settlement = pending.settlement().await?;
        let result = match settlement.outcome {
            Outcome::Value(value) => Ok(value.decode().map_err(|error| {
                let message = format!("a tool's saved result does not fit its type: {error}");
                let help =
                    "if the type has changed, change the tool's name or arguments so that it runs again";
                Error::new(Code::ResultUnreadable, message).with_help(help)
            })?),
            Outcome::Failed(error) if !error.is(Code::ToolAborted) => Err(error),
            other => return Err(other.into_error()),
        };
        Ok(ToolOutcome { result, attempts: settlement.attempts, cached: settlement.replayed })
    }
}

/// Refuses a policy that allows no attempt.
fn check_retry(retry: &Retry) -> Result<()> {
    if retry.max_attempts > 0 {
        return Ok(());
    }
    let mut error = Error::new(Code::InvalidOption, "maxAttempts must be a positive integer");
    error.name = Some("RangeError".into());
    Err(error)
}
