//! The tool through which a model asks a person.

use std::sync::{Arc, LazyLock};

use callboard_engine::machine::StageReport;
use callboard_engine::message::ToolCall;
use callboard_engine::question::{ASK_USER_QUESTION, Question, QuestionForm};
use callboard_sdk::{AgentTool, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{Halt, StageSession, intercepted};

pub struct AskUser;

#[derive(Deserialize)]
struct Arguments {
    question: String,
    options: Option<Vec<String>>,
}

static TOOL: LazyLock<Arc<dyn AgentTool>> = LazyLock::new(|| {
    let description = "Ask the user one question and wait for the answer, which may take long. \
        Use it only for a decision or a fact that you cannot work out yourself.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "question": {"type": "string", "description": "The question, with all that is needed to answer it"},
            "options": {
                "type": "array",
                "items": {"type": "string"},
                "description": "The only answers allowed. Leave it out to get free text",
            },
        },
        "required": ["question"],
    });
    let usage = "Give `question` as text, and `options` as a list of texts or not at all.";
    intercepted::tool(ToolSpec::new(ASK_USER_QUESTION, description, parameters), usage)
});

impl AskUser {
    pub fn tool() -> Arc<dyn AgentTool> {
        TOOL.clone()
    }

    /// Takes a well-formed question to the root, and says whether its answer is now in the
    /// conversation. A stage that no longer has the tool still gets an answer that was saved.
    pub(super) async fn intercept(
        session: &mut StageSession,
        call: &ToolCall,
        offered: Option<&Arc<dyn AgentTool>>,
    ) -> Result<bool, Halt> {
        if call.name != ASK_USER_QUESTION || offered.is_some_and(|tool| !Arc::ptr_eq(tool, &TOOL)) {
            return Ok(false);
        }
        let Some(question) = read(&call.arguments).map(Box::new) else { return Ok(false) };
        let before = session.conversation.messages().len();
        session
            .report(StageReport::Asks { call_id: call.id.clone(), question, may_ask: offered.is_some() })
            .await?;
        Ok(session.conversation.messages().len() > before)
    }
}

fn read(arguments: &str) -> Option<Question> {
    let Arguments { question, options } = serde_json::from_str(arguments).ok()?;
    let form =
        options.filter(|options| !options.is_empty()).map_or(QuestionForm::Input, QuestionForm::Select);
    (!question.trim().is_empty()).then_some(Question { message: question, form })
}
