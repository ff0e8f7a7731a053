//! The ACP adapter against an agent of the official SDK, behind a real process.

use std::path::Path;
use std::sync::Arc;

use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Lines, on_receive_notification, on_receive_request};
use callboard_agent::{Agent, BuildRequest, ModelActivity, ModelErrorKind, Recovery, Session};
use callboard_engine::message::Message;
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::support::*;

type Log = Arc<Mutex<Vec<String>>>;

/// Echoes each prompt, after a tool call. It waits to be cancelled on "stall", and asks leave to edit on "edit".
/// On "ponder" it spends a quarter of a dollar and never answers.
async fn play_agent(socket: TcpStream, log: Log) {
    let (reader, writer) = socket.into_split();
    let outgoing = futures::sink::unfold(writer, |mut writer, line: String| async move {
        writer.write_all(format!("{line}\n").as_bytes()).await.and(Ok(writer))
    });
    let incoming = futures::stream::unfold(BufReader::new(reader).lines(), |mut lines| async move {
        Some((lines.next_line().await.transpose()?, lines))
    });
    let cancel = Arc::new(Notify::new());
    let (cancelled, prompts) = (cancel.clone(), log.clone());
    let say = |text: &str| {
        let chunk = ContentChunk::new(ContentBlock::Text(TextContent::new(text)));
        SessionNotification::new("known", SessionUpdate::AgentMessageChunk(chunk))
    };
    let served = agent_client_protocol::Agent
        .v1()
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                let can = AgentCapabilities::new().load_session(true);
                responder.respond(InitializeResponse::new(request.protocol_version).agent_capabilities(can))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: NewSessionRequest, responder, _| responder.respond(NewSessionResponse::new("known")),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, connection| {
                if request.session_id.to_string() != "known" {
                    return responder.respond_with_internal_error("no such session");
                }
                connection.send_notification(say("replayed history"))?;
                responder.respond(LoadSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, connection| {
                let texts =
                    request.prompt.iter().map(|block| json!(block)["text"].as_str().unwrap().to_owned());
                let mut text = texts.collect::<Vec<_>>().join("|");
                prompts.lock().push(text.clone());
                let cancelled = cancelled.clone();
                connection.clone().spawn(async move {
                    if text.ends_with("stall") {
                        cancelled.notified().await;
                        connection.send_notification(say("too late"))?;
                        return responder.respond(PromptResponse::new(StopReason::Cancelled));
                    } else if text.ends_with("ponder") {
                        let cost = json!({"amount": 0.25, "currency": "USD"});
                        let usage =
                            json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost});
                        let usage = serde_json::from_value(usage).unwrap();
                        connection.send_notification(SessionNotification::new("known", usage))?;
                        connection.send_notification(say("Hmm..."))?;
                        std::future::pending::<()>().await;
                    } else if text.ends_with("edit") {
                        let options = vec![
                            PermissionOption::new("yes", "Yes", PermissionOptionKind::AllowOnce),
                            PermissionOption::new("no", "No", PermissionOptionKind::RejectOnce),
                        ];
                        let action =
                            ToolCallUpdate::new("1", ToolCallUpdateFields::new().kind(ToolKind::Edit));
                        let leave =
                            connection.send_request(RequestPermissionRequest::new("known", action, options));
                        text = json!(leave.block_task().await?.outcome)["optionId"].as_str().unwrap().into();
                    } else if text.contains("schema") {
                        text = "Here {it} is:\n```json\n{\"a\": {\"b\": 1}}\n```".into();
                    }
                    connection.send_notification(say("Let me look."))?;
                    connection.send_notification(SessionNotification::new(
                        "known",
                        SessionUpdate::ToolCall(ToolCall::new("1", "Look")),
                    ))?;
                    connection.send_notification(say(&text))?;
                    responder.respond(PromptResponse::new(StopReason::EndTurn))
                })
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |_: CancelNotification, _| {
                cancel.notify_one();
                Ok(())
            },
            on_receive_notification!(),
        );
    let _ = served.connect_to(Lines::new(outgoing, incoming)).await;
    log.lock().push("ended".into());
}

async fn set_up() -> (Agent, Log) {
    let (listener, program) = relay().await;
    let log = Log::default();
    let shared = log.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(play_agent(socket, shared.clone()));
        }
    });
    (agent(&format!("[acp.echo]\n{program}"), &[]), log)
}

async fn open(agent: &Agent, token: Option<&str>) -> Session {
    agent.session(&model("acp/echo"), Path::new("."), token).await.unwrap().unwrap()
}

#[tokio::test]
async fn an_agent_is_told_each_message_once_across_a_pause() {
    let (agent, log) = set_up().await;
    let mut session = open(&agent, None).await;
    let mut messages = vec![user("first")];
    let reply = session.ask(request(&messages), &|_| ()).await.unwrap();
    assert_eq!((reply.text.as_str(), reply.thinking.as_str()), ("Be brief.|first", "Let me look.\n[Look]\n"));

    messages.extend([Message::Assistant(reply), user("stall")]);
    tokio::select! {
        reply = session.ask(request(&messages), &|_| ()) => panic!("{reply:?}"),
        () = until("the agent is at work", || log.lock().len() == 2) => {}
    }
    messages.push(user("steer"));
    let reply = session.ask(request(&messages), &|_| ()).await.unwrap();
    assert_eq!((reply.text.as_str(), reply.thinking.contains("too late")), ("steer", false));
    drop(session);
    until("the process has gone", || log.lock().len() == 4).await;
    assert_eq!(*log.lock(), ["Be brief.|first", "stall", "steer", "ended"]);
}

#[tokio::test]
async fn a_conversation_is_reopened_or_else_retold() {
    let (agent, _) = set_up().await;
    let mut first = open(&agent, None).await;
    let reply = first.ask(request(&[user("first")]), &|_| ()).await.unwrap();
    let messages = [user("first"), Message::Assistant(reply), user("second")];
    for (token, is_retold) in [(first.token(), false), (Some("lost".into()), true)] {
        let reply = open(&agent, token.as_deref()).await.ask(request(&messages), &|_| ()).await.unwrap();
        assert!(reply.text.ends_with("|second") && !reply.thinking.contains("replayed"), "{reply:?}");
        assert_eq!(reply.text.contains("User: first"), is_retold);
    }
}

#[tokio::test]
async fn the_stage_s_tools_decide_permissions_and_the_form_of_the_answer() {
    let (agent, _) = set_up().await;
    let ask = async |name: &str| {
        let (tools, messages) = ([tool(name, json!({"type": "object"}))], [user("edit")]);
        open(&agent, None).await.ask(request(&messages).offering(&tools), &|_| ()).await.unwrap()
    };
    assert_eq!(ask("read").await.text, "no");
    assert_eq!(ask("write").await.text, "yes");
    assert_eq!(ask("structured_output").await.tool_calls[0].arguments, r#"{"a": {"b": 1}}"#);
}

#[tokio::test]
async fn an_agent_that_cannot_start_says_why() {
    let agent = agent("[acp.broken]\ncommand = 'sh'\nargs = ['-c', 'echo please log in >&2']", &[]);
    let open = async |id: &str| agent.session(&model(id), Path::new("."), None).await;
    let error = open("acp/broken").await.err().unwrap();
    assert!(error.blocks_run() && error.message.ends_with("please log in"), "{error}");
    assert_eq!(open("acp/other").await.err().unwrap().kind, ModelErrorKind::UnknownModel);
    assert!(open("dry-run").await.unwrap().is_none());
}

#[tokio::test]
async fn a_turn_that_is_interrupted_reports_what_it_took() {
    let (agent, _) = set_up().await;
    let (mut session, messages) = (open(&agent, None).await, [user("ponder")]);
    let seen = Mutex::new(Vec::new());
    let watch = |activity| seen.lock().push(activity);
    tokio::select! {
        reply = session.ask(request(&messages), &watch) => panic!("{reply:?}"),
        () = until("the agent has spoken", || seen.lock().len() == 2) => {}
    }
    let Some(ModelActivity::Wasted(usage)) = seen.lock().pop() else { panic!("nothing was reported") };
    assert_eq!((usage.input_tokens > 0, usage.output_tokens, usage.nano_usd), (true, 2, Some(250_000_000)));
}
