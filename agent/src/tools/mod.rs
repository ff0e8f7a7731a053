//! The built-in tools.

mod bash;
mod change;
mod context;
mod fetch;
mod output;
mod read;
mod search;
mod search_service;
mod todo;
mod web;
mod web_search;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use callboard_sdk::runtime::{Recorded, SandboxedInput};
use callboard_sdk::{AgentTool, ToolInput, ToolOutput, ToolSpec};
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::context::{CallContext, about};
pub(crate) use self::output::{encoded_image, tidy};
pub(crate) use self::web::Web;
use crate::secrets::Secrets;

pub(crate) type Tools = Vec<Arc<dyn AgentTool>>;

/// What a tool found, or what the model is told went wrong.
type Outcome = Result<ToolOutput, String>;

/// A built-in tool. The type itself is the arguments of one call.
trait Builtin: DeserializeOwned + Send + 'static {
    const CHANGES_THINGS: bool;

    fn spec() -> ToolSpec;

    fn run(self, context: CallContext) -> impl Future<Output = Outcome> + Send;
}

struct BuiltinTool {
    spec: ToolSpec,
    changes_things: bool,
    secrets: Arc<Secrets>,
    web: Option<Arc<Web>>,
    run: fn(&str, CallContext) -> serde_json::Result<BoxFuture<'static, Outcome>>,
}

fn offered<T: Builtin>(secrets: &Arc<Secrets>, web: Option<&Arc<Web>>) -> Arc<dyn AgentTool> {
    Arc::new(BuiltinTool {
        spec: T::spec(),
        changes_things: T::CHANGES_THINGS,
        secrets: secrets.clone(),
        web: web.cloned(),
        run: |arguments, context| Ok(Box::pin(serde_json::from_str::<T>(arguments)?.run(context))),
    })
}

impl AgentTool for BuiltinTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn changes_things(&self) -> bool {
        self.changes_things
    }

    fn call(&self, input: ToolInput) -> BoxFuture<'_, ToolOutput> {
        Box::pin(async move {
            let (secrets, web, effects) = (self.secrets.clone(), self.web.clone(), Arc::default());
            let context = CallContext { policy: input.policy(), cwd: input.cwd, secrets, web, effects };
            let effects = context.effects.clone();
            let outcome = match (self.run)(&input.arguments, context) {
                Ok(running) => running.await,
                Err(error) => Err(format!("Invalid arguments for {}: {error}", self.spec.name)),
            };
            let effects = std::mem::take(&mut *effects.lock());
            let mut output = outcome.unwrap_or_else(ToolOutput::error);
            *output.effects_mut() = effects;
            tidy(output, &self.secrets)
        })
    }
}

pub(crate) struct Builtins {
    read: Arc<dyn AgentTool>,
    read_without_web: Arc<dyn AgentTool>,
    others: Tools,
}

impl Builtins {
    pub fn new(secrets: &Arc<Secrets>, web: &Arc<Web>) -> Self {
        let mut others = vec![
            offered::<read::Ls>(secrets, None),
            offered::<search::Find>(secrets, None),
            offered::<search::Search>(secrets, None),
            offered::<change::WriteTool>(secrets, None),
            offered::<change::Edit>(secrets, None),
            offered::<bash::Bash>(secrets, None),
            offered::<todo::Todo>(secrets, None),
            offered::<fetch::FetchTool>(secrets, Some(web)),
        ];
        if web.search.is_some() {
            others.push(offered::<web_search::WebSearch>(secrets, Some(web)));
        }
        let [read, read_without_web] = [Some(web), None].map(|web| offered::<read::Read>(secrets, web));
        Self { read, read_without_web, others }
    }

    /// `read` takes URLs only if `may_fetch`, so that it is no way round a ban on `fetch_content`.
    pub fn offer(&self, may_fetch: bool) -> impl Iterator<Item = &Arc<dyn AgentTool>> {
        [if may_fetch { &self.read } else { &self.read_without_web }].into_iter().chain(&self.others)
    }
}

fn spec(name: &str, description: &str, required: &[&str], properties: Value) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec::new(name, description, parameters)
}

/// Tells work on a blocking thread that nobody awaits it any more.
#[derive(Default)]
struct Abandoned(AtomicBool);

impl Abandoned {
    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Runs file work off the async threads.
async fn blocking(work: impl FnOnce(&Abandoned) -> Outcome + Send + 'static) -> Outcome {
    struct SetOnDrop(Arc<Abandoned>);
    impl Drop for SetOnDrop {
        fn drop(&mut self) {
            self.0.0.store(true, Ordering::Relaxed);
        }
    }
    let guard = SetOnDrop(Arc::default());
    let abandoned = guard.0.clone();
    tokio::task::spawn_blocking(move || work(&abandoned)).await.map_err(|error| error.to_string())?
}
