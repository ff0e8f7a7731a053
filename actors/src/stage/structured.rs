//! The tool through which a stage with a schema gives its answer.

use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_engine::schema::Schema;
use callboard_engine::{Error, Json, Result};
use callboard_sdk::{AgentTool, ToolInput, ToolOutput, ToolSpec};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

pub(super) struct StructuredOutput {
    spec: ToolSpec,
    schema: Schema,
    /// Providers take only objects as arguments, so any other value goes under `value`.
    wrapped: bool,
}

impl StructuredOutput {
    pub fn new(schema: &Value) -> Result<Self> {
        let wrapped = schema["type"] != "object";
        let mut parameters = schema.clone();
        if wrapped {
            let definitions = parameters.as_object_mut().and_then(|schema| schema.remove_entry("$defs"));
            parameters =
                json!({"type": "object", "properties": {"value": parameters}, "required": ["value"]});
            definitions.into_iter().for_each(|(key, definitions)| parameters[key] = definitions);
        }
        let description = "Give your final answer. Call this once, when your work is done.".to_owned();
        let spec = ToolSpec::new(STRUCTURED_OUTPUT, description, parameters);
        Ok(Self { spec, schema: Schema::new(schema.clone())?, wrapped })
    }

    fn accept(&self, arguments: &str) -> Result<Json> {
        let arguments = Json::parse(arguments)?;
        let inner = self.wrapped.then(|| arguments.member("value")).flatten();
        let value = inner.unwrap_or(arguments);
        let problems = self.schema.problems(&value.to_value()?);
        if problems.is_empty() { Ok(value) } else { Err(Error::msg(problems.join("; "))) }
    }
}

impl AgentTool for StructuredOutput {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn changes_things(&self) -> bool {
        false
    }

    fn call(&self, input: ToolInput) -> BoxFuture<'_, ToolOutput> {
        let output = match self.accept(&input.arguments) {
            Ok(value) => ToolOutput::text(value.to_string()).ending_turn(true),
            Err(error) => ToolOutput::error(format!("the arguments do not match the schema: {error}")),
        };
        std::future::ready(output).boxed()
    }
}
