//! MCP servers, each started on first need and shared by all stages.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callboard_engine::message::Part;
use callboard_engine::{Result, describe};
use callboard_sdk::{AgentTool, ToolInput, ToolOutput, ToolSpec};
use futures::future::BoxFuture;
use reqwest::Url;
use reqwest::header::HeaderMap;
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, ContentBlock, Implementation,
    ProtocolVersion, ResourceContents, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::config::{McpConfig, http_url, invalid};
use crate::http;
use crate::program::{Program, Running};
use crate::secrets::{SecretReader, Secrets};
use crate::tools::{Tools, encoded_image, tidy};

/// Long enough for `npx` or `uvx` to install a server.
const START_TIME: Duration = Duration::from_secs(60);
const CALL_TIME: Duration = Duration::from_secs(300);
/// How long a failure to start stands, so that a thousand stages do not each wait for their own.
const FAILURE_STANDS: Duration = Duration::from_secs(30);
const LONGEST_NAME: usize = 64;

pub(crate) struct McpServer {
    pub name: String,
    /// What the names of its tools start with.
    pub prefix: String,
    transport: Transport,
    call_time: Duration,
    state: tokio::sync::Mutex<State>,
}

enum Transport {
    /// With the folder that it starts in.
    Stdio(Program, PathBuf),
    Http(Url, HeaderMap),
}

enum State {
    Unstarted,
    Up(Arc<Connection>),
    Failed(Instant, String),
}

struct Connection {
    client: RunningService<RoleClient, ClientConfig>,
    tools: Tools,
    _process: Option<Running>,
}

impl McpServer {
    pub fn new(name: String, config: McpConfig, env: &mut SecretReader) -> Result<Arc<Self>> {
        let setting = format!("mcp.{name}");
        let transport = match (config.command, config.url) {
            (Some(command), None) => Transport::Stdio(
                Program { command, args: config.args, env: env.expand(&config.env) },
                config.folder.unwrap_or_else(|| ".".into()),
            ),
            (None, Some(url)) => {
                env.hide_password_in(&url);
                let headers = http::headers(&setting, env.expand(&config.headers))?;
                Transport::Http(http_url(&format!("{setting}.url"), &url)?, headers)
            }
            _ => return Err(invalid(format!("[{setting}] needs either `command` or `url`"))),
        };
        let prefix = tool_name(&config.prefix.unwrap_or_else(|| format!("{name}_")));
        let call_time = config.timeout.unwrap_or(CALL_TIME);
        Ok(Arc::new(Self { name, prefix, transport, call_time, state: State::Unstarted.into() }))
    }

    /// The server's tools, or a warning.
    pub async fn tools(self: &Arc<Self>, secrets: &Arc<Secrets>) -> Result<Tools, String> {
        Ok(self.link(secrets).await?.tools.clone())
    }

    /// The live connection. A server that has died is started again.
    async fn link(self: &Arc<Self>, secrets: &Arc<Secrets>) -> Result<Arc<Connection>, String> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Up(link) if !link.client.is_transport_closed() => return Ok(link.clone()),
            State::Failed(when, why) if when.elapsed() < FAILURE_STANDS => return Err(why.clone()),
            _ => *state = State::Unstarted,
        }
        let connecting = Box::pin(async {
            // Most servers want the handshake, and some old ones die of anything else. The newest have none.
            let newest = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            match self.connect(ClientLifecycleMode::Initialize, secrets).await {
                Err(first) => self.connect(newest, secrets).await.or(Err(first)),
                link => link,
            }
        });
        let link = timeout(START_TIME, connecting)
            .await
            .unwrap_or_else(|_| Err("it did not answer in a minute".into()));
        let link = link.map(Arc::new);
        let link = link
            .map_err(|why| secrets.mask(format!("the MCP server {:?} is not available: {why}", self.name)));
        *state = link.clone().map_or_else(|why| State::Failed(Instant::now(), why), State::Up);
        link
    }

    async fn connect(
        self: &Arc<Self>,
        mode: ClientLifecycleMode,
        secrets: &Arc<Secrets>,
    ) -> Result<Connection, String> {
        let (process, (client, listed)) = match &self.transport {
            Transport::Stdio(program, folder) => {
                let (process, stdout, stdin) = program.start(folder, secrets).await?;
                match greet((stdout, stdin), mode).await {
                    Ok(greeted) => (Some(process), greeted),
                    Err(why) => return Err(process.explain(why).await),
                }
            }
            Transport::Http(url, headers) => {
                let client = http::builder_for(url).default_headers(headers.clone()).build();
                let config =
                    StreamableHttpClientTransportConfig::with_uri(url.as_str()).max_concurrent_requests(256);
                let client = client.map_err(|error| describe(&error))?;
                (None, greet(StreamableHttpClientTransport::with_client(client, config), mode).await?)
            }
        };
        let tools = listed.into_iter().map(|tool| McpTool::offer(tool, self, secrets)).collect();
        Ok(Connection { client, tools, _process: process })
    }
}

async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    mode: ClientLifecycleMode,
) -> Result<(RunningService<RoleClient, ClientConfig>, Vec<Tool>), String> {
    let mut us = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("callboard", env!("CARGO_PKG_VERSION")),
    );
    if matches!(mode, ClientLifecycleMode::Initialize) {
        us.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    }
    let client = us.serve_with_lifecycle(transport, mode).await.map_err(|error| describe(&error))?;
    let tools = client.list_all_tools().await.map_err(|error| describe(&error))?;
    Ok((client, tools))
}

/// A name that every provider accepts. One that is too long ends in a hash, to stay distinct.
fn tool_name(wanted: &str) -> String {
    let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    match name.len() > LONGEST_NAME {
        true => format!("{}_{}", &name[..LONGEST_NAME - 9], &blake3::hash(wanted.as_bytes()).to_hex()[..8]),
        false => name,
    }
}

struct McpTool {
    spec: ToolSpec,
    name_at_server: String,
    is_read_only: bool,
    server: Weak<McpServer>,
    secrets: Arc<Secrets>,
}

impl McpTool {
    fn offer(tool: Tool, server: &Arc<McpServer>, secrets: &Arc<Secrets>) -> Arc<dyn AgentTool> {
        let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
        parameters.entry("type").or_insert("object".into());
        parameters.entry("properties").or_insert(json!({}));
        let name = tool_name(&format!("{}{}", server.prefix, tool.name));
        let spec = ToolSpec::new(name, tool.description.unwrap_or_default(), Value::Object(parameters));
        Arc::new(Self {
            spec,
            name_at_server: tool.name.into_owned(),
            is_read_only: tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
            server: Arc::downgrade(server),
            secrets: secrets.clone(),
        })
    }

    async fn run(&self, arguments: &str) -> Result<ToolOutput, String> {
        let mut request = CallToolRequestParams::new(self.name_at_server.clone());
        let arguments = serde_json::from_str(arguments);
        request.arguments =
            Some(arguments.map_err(|error| format!("Invalid arguments for {}: {error}", self.spec.name))?);
        let server = self.server.upgrade().ok_or("The MCP server has been shut down.")?;
        let link = server.link(&self.secrets).await?;
        // Dropping the call tells the server to cancel it.
        match timeout(server.call_time, link.client.call_tool(request)).await {
            Ok(result) => {
                result.map(output).map_err(|error| format!("The MCP server failed: {}", describe(&error)))
            }
            Err(_) => Err(format!(
                "No answer in {}, so the call was cancelled.",
                humantime::format_duration(server.call_time)
            )),
        }
    }
}

impl AgentTool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn changes_things(&self) -> bool {
        !self.is_read_only
    }

    fn call(&self, input: ToolInput) -> BoxFuture<'_, ToolOutput> {
        Box::pin(async move {
            tidy(self.run(&input.arguments).await.unwrap_or_else(ToolOutput::error), &self.secrets)
        })
    }
}

fn output(result: CallToolResult) -> ToolOutput {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(image) => match encoded_image(image.data) {
                Some(image) => images.push(image),
                None => texts.push("[an image that is too large, or of an unsupported type]".into()),
            },
            ContentBlock::ResourceLink(link) => texts.push(link.uri),
            ContentBlock::Resource(embedded) => texts.push(match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => format!("{uri}\n{text}"),
                _ => "[a binary resource]".into(),
            }),
            _ => texts.push("[content of an unsupported kind]".into()),
        }
    }
    if texts.is_empty() && images.is_empty() {
        texts.push(result.structured_content.map_or("(no output)".into(), |json| json.to_string()));
    }
    let text = (!texts.is_empty()).then(|| Part::Text(texts.join("\n")));
    let mut output = ToolOutput::new(text.into_iter().chain(images).collect());
    output.is_error = result.is_error == Some(true);
    output
}
