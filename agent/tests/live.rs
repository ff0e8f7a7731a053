//! Needs a llama.cpp server with a window of at most 32,768 tokens. `scripts/test-live` runs this.

use callboard_agent::BuildRequest;
use callboard_engine::message::{Message, Part, ToolResult};
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs a llama.cpp server: run scripts/test-live"]
async fn llama_cpp_through_both_of_its_routes() {
    let url = std::env::var("OPENAI_BASE_URL").expect("OPENAI_BASE_URL must name the server");
    let key = std::env::var("OPENAI_API_KEY").unwrap_or_default();
    let agent = agent(
        "",
        &[
            ("OPENAI_BASE_URL", &url),
            ("ANTHROPIC_BASE_URL", &url),
            ("OPENAI_API_KEY", &key),
            ("ANTHROPIC_API_KEY", &key),
        ],
    );
    let path = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let tools = [tool("ls", path)];
    for model in ["openai/default", "anthropic/default"].map(model) {
        let ask = async |messages: &[Message]| {
            agent.ask(&model, request(messages).offering(&tools).capped_at(Some(200)), &|_| ()).await.unwrap()
        };
        let question = user("What is in this folder?");
        let reply = ask(std::slice::from_ref(&question)).await;
        let call = reply.tool_calls.first().unwrap_or_else(|| panic!("{reply:?}")).clone();
        assert!(
            call.name == "ls" && call.arguments.contains("path") && reply.usage.output_tokens > 0,
            "{reply:?}"
        );

        // Far larger than the window, so that the server's own refusal has to be understood.
        let content = Part::only_text("notes about the garden.txt\n".repeat(10_000));
        let result = ToolResult::new(call.id, call.name, content);
        let reply = ask(&[question, Message::Assistant(reply), Message::Tool(result)]).await;
        assert!(
            reply.usage.output_tokens > 0 && Some(reply.usage.input_tokens) < agent.window(&model),
            "{reply:?}"
        );
    }
}
