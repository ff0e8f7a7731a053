//! The `workflow` tool, served over stdio.

mod actions;
mod call;
mod inspect;
mod parameters;

use call::McpAnswer;
use callboard_client::{Client, ClientBuilder};
use callboard_engine::sandbox::SandboxMode;
use callboard_engine::{Code, Error, Raise, Result};
use parameters::Parameters;
use parking_lot::RwLock;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

const TOOL: &str = "workflow";

struct Server {
    builder: ClientBuilder,
    /// A reload swaps it whole. Settings that are bad from the start are each call's error until then.
    client: RwLock<Result<Client>>,
    may_answer: bool,
    /// The person who starts the server chooses it, and never the model that calls the tool.
    sandbox: Option<SandboxMode>,
}

/// Serves one client until it goes. The runs that it launched go on.
pub(crate) async fn serve(
    builder: ClientBuilder,
    may_answer: bool,
    sandbox: Option<SandboxMode>,
) -> Result<()> {
    let server = Server { client: RwLock::new(builder.clone().build()), builder, may_answer, sandbox };
    let failed = |cause: String| {
        Error::new(Code::McpFailed, cause)
            .with_help("have an MCP client start this command, and talk to it over stdio")
    };
    let service = server.serve(rmcp::transport::stdio()).await.map_err(|error| failed(error.to_string()))?;
    service.waiting().await.map(drop).map_err(|error| failed(error.to_string()))
}

impl Server {
    async fn call(&self, arguments: Value) -> Result<McpAnswer> {
        if std::env::var_os(callboard_agent::IN_STAGE).is_some() {
            return Err(Error::new(Code::InsideStage, "a stage cannot launch or control workflows")
                .with_help("have the workflow's own code call ctx.workflow"));
        }
        let parameters: Parameters = serde_json::from_value(arguments).map_err(|error| {
            Error::new(Code::InvalidUsage, error).with_help("use only the parameters in the tool's schema")
        })?;
        Box::pin(self.act(parameters)).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("callboard", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = Tool::new(TOOL, include_str!("description.md"), parameters::schema());
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != TOOL {
            return Err(ErrorData::invalid_params(format!("the only tool is {TOOL:?}"), None));
        }
        let answer = tokio::select! {
            answer = self.call(request.arguments.unwrap_or_default().into()) => answer,
            () = context.ct.cancelled() => Err(Error::new(Code::Cancelled, "the call was cancelled")),
        };
        let McpAnswer { value, text, failed } = answer.unwrap_or_else(|error| McpAnswer::failure(&error));
        let secrets = callboard_sdk::console::mask();
        let mut result = CallToolResult::structured(secrets.masked(value));
        if let Some(text) = secrets.masked(text) {
            result.content = vec![ContentBlock::text(text)];
        }
        result.is_error = Some(failed);
        Ok(result.into())
    }
}
