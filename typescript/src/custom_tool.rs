//! A tool that a workflow file gives its stage's model.

use std::sync::Arc;

use callboard_engine::schema::Schema;
use callboard_engine::{Error, Json, Result};
use callboard_sdk::runtime::check_numbers;
use callboard_sdk::{AgentTool, ToolInput, ToolOutput, ToolSpec};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::content::{Block, into_parts};
use crate::host::Host;
use crate::typebox::modernize;

/// What `lendTool` in `host/context.ts` makes of a tool. `execute` and `prepare` are the ids of functions in the host.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolDefinition {
    name: String,
    description: Option<String>,
    parameters: Value,
    prompt_snippet: Option<String>,
    prompt_guidelines: Option<Vec<String>>,
    execution_mode: Option<ExecutionMode>,
    execute: u32,
    prepare: Option<u32>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum ExecutionMode {
    Sequential,
    Parallel,
}

struct CustomTool {
    spec: ToolSpec,
    schema: Schema,
    may_overlap: bool,
    host: Arc<Host>,
    run: u32,
    execute: u32,
    prepare: Option<u32>,
}

#[derive(Serialize)]
struct ExecuteArguments {
    id: String,
    params: Json,
    cwd: String,
}

#[derive(Deserialize)]
struct ExecuteResult {
    content: Vec<Block>,
    terminate: Option<bool>,
}

impl ToolDefinition {
    pub fn into_tool(self, host: Arc<Host>, run: u32) -> Result<Arc<dyn AgentTool>> {
        let may_overlap = self.execution_mode == Some(ExecutionMode::Parallel);
        let Self {
            name, description, parameters, prompt_snippet, prompt_guidelines, execute, prepare, ..
        } = self;
        let about =
            description.into_iter().chain(prompt_snippet).chain(prompt_guidelines.into_iter().flatten());
        let (description, parameters) = (about.collect::<Vec<_>>().join("\n"), modernize(parameters));
        let schema = Schema::new(parameters.clone())?;
        let spec = ToolSpec::new(name, description, parameters);
        Ok(Arc::new(CustomTool { spec, schema, may_overlap, host, run, execute, prepare }))
    }
}

impl CustomTool {
    async fn try_call(&self, input: ToolInput) -> Result<ToolOutput> {
        let mut params =
            Json::parse(if input.arguments.trim().is_empty() { "{}" } else { &input.arguments })?;
        check_numbers(params.as_str())?;
        if let Some(prepare) = self.prepare {
            params = self.host.invoke(self.run, prepare, params).await?;
        }
        let problems = self.schema.problems(&params.to_value()?);
        if !problems.is_empty() {
            return Err(Error::msg(format!("the arguments are not valid: {}", problems.join("; "))));
        }
        let request =
            ExecuteArguments { id: input.call_id, params, cwd: input.cwd.to_string_lossy().into_owned() };
        let response = self.host.invoke(self.run, self.execute, request).await?.to_value()?;
        let ExecuteResult { content, terminate } = serde_json::from_value(response)
            .map_err(|error| Error::msg(format!("the tool did not give {{content: [blocks]}}: {error}")))?;
        Ok(ToolOutput::new(into_parts(content)).ending_turn(terminate == Some(true)))
    }
}

impl AgentTool for CustomTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn changes_things(&self) -> bool {
        true
    }

    fn may_overlap(&self) -> bool {
        self.may_overlap
    }

    fn call(&self, input: ToolInput) -> BoxFuture<'_, ToolOutput> {
        self.try_call(input)
            .map(|output| output.unwrap_or_else(|error| ToolOutput::error(error.to_string())))
            .boxed()
    }
}
