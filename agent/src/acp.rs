//! The adapter for agents that speak the Agent Client Protocol, one process a session.

mod permission;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, ContentChunk, ErrorCode, ImageContent, InitializeRequest,
    LoadSessionRequest, NewSessionRequest, PermissionOptionKind, PromptRequest, PromptResponse,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome,
    SessionId, SessionNotification, SessionUpdate, StopReason, TextContent,
};
use agent_client_protocol::{Agent, Client, Lines, on_receive_notification, on_receive_request};
use callboard_engine::limits::VALUE_BYTES;
use callboard_engine::message::{Part, Reply};
use callboard_workspace::ToolEffect;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use self::permission::TurnPermissions;
use crate::program::{Program, Running};
use crate::secrets::Secrets;
use crate::{Adapter, AdapterSession, ModelError, ModelErrorKind, Opening, Turn};

type AcpResult<T> = agent_client_protocol::Result<T>;

const START_TIME: Duration = Duration::from_secs(120);
/// How long an interrupted agent may take to stop before it is killed.
const STOP_TIME: Duration = Duration::from_secs(30);
/// Long, as an agent says nothing while one of its tools runs.
const STALL_TIMEOUT: Duration = Duration::from_secs(1800);

pub(crate) struct Acp {
    pub agents: BTreeMap<String, AcpAgent>,
    pub secrets: Arc<Secrets>,
}

pub(crate) struct AcpAgent {
    pub program: Program,
    pub stall_timeout: Option<Duration>,
}

/// What the connection's handlers need of the turn under way.
struct Listener {
    updates: mpsc::UnboundedSender<Update>,
    permissions: TurnPermissions,
}

enum Update {
    Session(Box<SessionUpdate>),
    Acted(Vec<ToolEffect>),
}

type Listening = Arc<Mutex<Option<Listener>>>;

struct AcpSession {
    connection: ConnectionTo<Agent>,
    id: SessionId,
    cwd: PathBuf,
    takes_images: bool,
    stall_timeout: Duration,
    listening: Listening,
    /// The agent's answer to the last prompt, until it has come.
    pending: Option<JoinHandle<AcpResult<PromptResponse>>>,
    /// The session's running total, as the agent last gave it.
    nano_usd: u64,
    process: Option<Running>,
}

impl Adapter for Acp {
    fn open<'a>(
        &'a self,
        opening: Opening<'a>,
    ) -> BoxFuture<'a, Result<Box<dyn AdapterSession>, ModelError>> {
        Box::pin(async move {
            let unknown = |why: String| {
                let help = format!("check `command` under [acp.{}] in callboard.toml", opening.agent);
                ModelError::new(ModelErrorKind::UnknownModel, why).with_help(help)
            };
            let AcpAgent { program, stall_timeout } =
                self.agents.get(opening.agent).ok_or_else(|| unknown("no such agent is set up".into()))?;
            let (process, stdout, stdin) =
                program.start(opening.cwd, &self.secrets).await.map_err(unknown)?;
            let listening = Listening::default();
            let greeting = async {
                let connection = connect(stdout, stdin, listening.clone()).await?;
                greet(&connection, opening).await.map(|greeted| (connection, greeted))
            };
            match timeout(START_TIME, greeting).await {
                Ok(Ok((connection, (id, takes_images)))) => {
                    let process = Some(process);
                    let session = AcpSession {
                        connection,
                        id,
                        cwd: opening.cwd.to_owned(),
                        takes_images,
                        stall_timeout: stall_timeout.unwrap_or(STALL_TIMEOUT),
                        listening,
                        pending: None,
                        nano_usd: 0,
                        process,
                    };
                    Ok(Box::new(session) as Box<dyn AdapterSession>)
                }
                Ok(Err(error)) => Err(ModelError::new(kind_of(&error), process.explain(error).await)),
                Err(_) => {
                    Err(ModelError::unavailable(process.explain("it did not start in two minutes").await))
                }
            }
        })
    }
}

/// Serves the connection on a task that ends when the agent's output does.
async fn connect(
    stdout: ChildStdout,
    stdin: ChildStdin,
    listening: Listening,
) -> AcpResult<ConnectionTo<Agent>> {
    let outgoing = futures::sink::unfold(stdin, |mut stdin, line: String| async move {
        stdin.write_all((line + "\n").as_bytes()).await.map(|()| stdin)
    });
    let incoming = futures::stream::try_unfold(BufReader::new(stdout).lines(), |mut lines| async move {
        io::Result::Ok(lines.next_line().await?.map(|line| (line, lines)))
    });
    let (give, connection) = oneshot::channel();
    let permitting = listening.clone();
    let client = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                if let Some(listener) = &mut *listening.lock() {
                    listener.hear(notification.update);
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let choice = permitting.lock().as_mut().and_then(|listener| listener.decide(&request));
                let outcome =
                    choice.map_or(RequestPermissionOutcome::Cancelled, RequestPermissionOutcome::Selected);
                responder.respond(RequestPermissionResponse::new(outcome))
            },
            on_receive_request!(),
        );
    tokio::spawn(client.connect_with(
        Lines::new(outgoing, incoming),
        |connection: ConnectionTo<Agent>| async move {
            let _ = give.send(connection.clone());
            connection.incoming_closed().await;
            Ok(())
        },
    ));
    connection.await.map_err(agent_client_protocol::Error::into_internal_error)
}

/// Gives the session's id, and whether the agent takes images.
async fn greet(connection: &ConnectionTo<Agent>, opening: Opening<'_>) -> AcpResult<(SessionId, bool)> {
    let cwd = std::path::absolute(opening.cwd).map_err(agent_client_protocol::Error::into_internal_error)?;
    let can = connection
        .send_request(InitializeRequest::new(ProtocolVersion::V1))
        .block_task()
        .await?
        .agent_capabilities;
    if let Some(id) = opening.token.filter(|_| can.load_session).map(SessionId::new)
        && connection.send_request(LoadSessionRequest::new(id.clone(), &cwd)).block_task().await.is_ok()
    {
        return Ok((id, can.prompt_capabilities.image));
    }
    let id = connection.send_request(NewSessionRequest::new(cwd)).block_task().await?.session_id;
    Ok((id, can.prompt_capabilities.image))
}

impl Listener {
    fn hear(&mut self, update: SessionUpdate) {
        let effects = match &update {
            SessionUpdate::ToolCall(call) => self.permissions.update(call),
            SessionUpdate::ToolCallUpdate(call) => self.permissions.update(call),
            _ => Vec::new(),
        };
        let _ = self.updates.send(Update::Session(Box::new(update)));
        self.report(effects);
    }

    /// Allows an action, once, if the stage could do the same with a tool of its own.
    fn decide(&mut self, request: &RequestPermissionRequest) -> Option<SelectedPermissionOutcome> {
        let (is_allowed, effects) = self.permissions.decide(&request.tool_call);
        self.report(effects);
        let wanted =
            if is_allowed { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
        let option = request.options.iter().find(|option| option.kind == wanted)?;
        Some(SelectedPermissionOutcome::new(option.option_id.clone()))
    }

    fn report(&self, effects: Vec<ToolEffect>) {
        if !effects.is_empty() {
            let _ = self.updates.send(Update::Acted(effects));
        }
    }
}

fn kind_of(error: &agent_client_protocol::Error) -> ModelErrorKind {
    match ErrorCode::from(error.code) {
        ErrorCode::AuthRequired => ModelErrorKind::Auth,
        ErrorCode::InvalidParams => ModelErrorKind::Rejected,
        _ => ModelErrorKind::Unavailable,
    }
}

/// Ends a turn. If the agent has not answered by then, it is told to stop.
struct TurnGuard<'a>(&'a mut AcpSession);

impl Drop for TurnGuard<'_> {
    fn drop(&mut self) {
        *self.0.listening.lock() = None;
        if self.0.pending.is_some() {
            let _ = self.0.connection.send_notification(CancelNotification::new(self.0.id.clone()));
        }
    }
}

impl AcpSession {
    fn block(&self, part: Part) -> ContentBlock {
        match part {
            Part::Image { mime_type, data } if self.takes_images => {
                ContentBlock::Image(ImageContent::new(data, mime_type))
            }
            other => ContentBlock::Text(TextContent::new(Part::text_of(&[other]))),
        }
    }

    fn take(&mut self, update: Update, reply: &mut Reply, turn: &Turn<'_>) {
        let update = match update {
            Update::Session(update) => *update,
            Update::Acted(effects) => return turn.report(effects),
        };
        let text = |chunk: ContentChunk| match chunk.content {
            ContentBlock::Text(content) => content.text,
            _ => String::new(),
        };
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                let text = text(chunk);
                turn.stream(&text);
                reply.text += &text;
            }
            SessionUpdate::AgentThoughtChunk(chunk) => reply.thinking += &text(chunk),
            // The answer is what comes after the last tool. What came before is the story of the work.
            SessionUpdate::ToolCall(call) => {
                let note = format!("\n[{}]\n", call.title);
                turn.stream(&note);
                reply.thinking += &(std::mem::take(&mut reply.text) + &note);
            }
            SessionUpdate::UsageUpdate(usage) => {
                if let Some(cost) = usage.cost.filter(|cost| cost.currency == "USD") {
                    let total = (cost.amount * 1e9).round() as u64;
                    turn.charge(total.saturating_sub(self.nano_usd));
                    self.nano_usd = self.nano_usd.max(total);
                }
            }
            _ => {}
        }
    }

    async fn fail(&mut self, kind: ModelErrorKind, why: String) -> ModelError {
        match self.process.take() {
            Some(process) => ModelError::new(kind, process.explain(why).await),
            None => ModelError::new(kind, why),
        }
    }

    async fn run(&mut self, mut turn: Turn<'_>) -> Result<Reply, ModelError> {
        // The protocol allows one prompt at a time.
        if let Some(interrupted) = &mut self.pending
            && timeout(STOP_TIME, interrupted).await.is_err()
        {
            return Err(self
                .fail(ModelErrorKind::Unavailable, "it did not stop when it was told to".into())
                .await);
        }
        let (sender, mut updates) = mpsc::unbounded_channel();
        let tools = turn.tools.iter().map(|tool| tool.name.clone()).collect();
        let permissions = TurnPermissions::new(tools, turn.policy.clone(), self.cwd.clone());
        *self.listening.lock() = Some(Listener { updates: sender, permissions });
        let prompt = std::mem::take(&mut turn.prompt).into_iter().map(|part| self.block(part)).collect();
        let sent = self.connection.send_request(PromptRequest::new(self.id.clone(), prompt));
        self.pending = Some(tokio::spawn(sent.block_task()));

        let under_way = TurnGuard(self);
        let session = &mut *under_way.0;
        let mut reply = Reply::default();
        let answer = loop {
            let (pending, stall) =
                (session.pending.as_mut().expect("it was set above"), session.stall_timeout);
            tokio::select! {
                biased;
                Some(update) = updates.recv() => session.take(update, &mut reply, &turn),
                answer = pending => break answer,
                () = tokio::time::sleep(stall) => {
                    let why = format!("nothing came for {}", humantime::format_duration(stall));
                    return Err(session.fail(ModelErrorKind::Unavailable, why).await);
                }
            }
            if reply.text.len() + reply.thinking.len() > VALUE_BYTES {
                let ModelError { kind, message, .. } = ModelError::too_large();
                return Err(session.fail(kind, message).await);
            }
        };
        session.pending = None;
        while let Ok(update) = updates.try_recv() {
            session.take(update, &mut reply, &turn);
        }
        match answer.map_err(ModelError::unavailable)?.map(|response| response.stop_reason) {
            Ok(StopReason::Refusal) => Err(ModelError::new(ModelErrorKind::Refused, "the agent declined")),
            Ok(StopReason::Cancelled) => Err(ModelError::unavailable("the agent cancelled its turn")),
            Ok(reason) => {
                reply.hit_output_limit = reason != StopReason::EndTurn;
                Ok(reply)
            }
            Err(error) => Err(session.fail(kind_of(&error), error.to_string()).await),
        }
    }
}

impl AdapterSession for AcpSession {
    fn token(&self) -> Option<String> {
        Some(self.id.to_string())
    }

    fn prompt<'a>(&'a mut self, turn: Turn<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(self.run(turn))
    }
}
