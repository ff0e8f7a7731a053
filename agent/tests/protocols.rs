//! A conversation with thinking, two calls and a picture, against mocks that refuse what the real APIs refuse.

use axum::response::Response;
use callboard_agent::{BuildRequest, ModelActivity, ModelError, ModelErrorKind};
use callboard_engine::message::{Message, Part, Reply, ToolResult, Usage};
use callboard_sdk::Thinking;
use callboard_sdk::runtime::Candidate;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

const SIGNATURE: &str = "c2lnbmVk";
const PRICES: &str = "input_price = 1\ncache_read_price = 0.1\ncache_write_price = 2\noutput_price = 10";

type Verdict = Result<Vec<Value>, &'static str>;
type Server = fn(&Seen) -> Verdict;

fn require(condition: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(otherwise) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The values at `pointer` in those items that have one.
fn pluck<'a>(items: impl IntoIterator<Item = &'a Value>, pointer: &str) -> Vec<&'a Value> {
    items.into_iter().filter_map(|item| item.pointer(pointer)).collect()
}

fn has_header(seen: &Seen, name: &str, value: &str) -> Result<(), &'static str> {
    require(seen.headers.get(name).is_some_and(|sent| sent == value), "a header is missing")
}

fn openrouter(seen: &Seen) -> Verdict {
    require(seen.uri == "/chat/completions", "wrong path")?;
    has_header(seen, "authorization", &format!("Bearer {KEY}"))?;
    let messages = list(&seen.body["messages"]);
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 7,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}});
    let Some(at) = messages.iter().position(|message| message["role"] == "assistant") else {
        let detail = |more: Value| delta(json!({"reasoning": more["text"], "reasoning_details": [more]}));
        let call = |piece: Value| delta(json!({"content": null, "tool_calls": [piece]}));
        return Ok(vec![
            detail(json!({"type": "reasoning.text", "index": 0, "text": "Hm"})),
            detail(json!({"type": "reasoning.text", "index": 0, "text": "m.", "signature": SIGNATURE})),
            delta(json!({"content": "Löoking ☃"})),
            call(json!({"index": 0, "id": "a", "function": {"name": "look", "arguments": "{\"at\":"}})),
            call(json!({"index": 1, "id": "b", "function": {"name": "look", "arguments": ""}})),
            call(json!({"index": 0, "function": {"arguments": "\"x\"}"}})),
            finish("tool_calls"),
            usage,
            json!("[DONE]"),
        ]);
    };
    let results: Vec<_> = messages[at + 1..].iter().take_while(|message| message["role"] == "tool").collect();
    require(
        pluck(results.clone(), "/tool_call_id") == pluck(list(&messages[at]["tool_calls"]), "/id"),
        "unanswered call",
    )?;
    require(results.iter().all(|result| result["content"].is_string()), "a tool's message must be text")?;
    let signed = json!([{"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": SIGNATURE}]);
    require(messages[at]["reasoning_details"] == signed, "bad signature")?;
    Ok(vec![delta(json!({"content": "Done"})), finish("stop"), usage, json!("[DONE]")])
}

fn anthropic(seen: &Seen) -> Verdict {
    require(seen.uri == "/v1/messages" && seen.body["max_tokens"].is_u64(), "wrong path or no max_tokens")?;
    has_header(seen, "x-api-key", KEY)?;
    has_header(seen, "anthropic-version", "2023-06-01")?;
    let turns = list(&seen.body["messages"]);
    require(turns.windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]), "roles must alternate")?;
    let mut blocks = turns.iter().flat_map(|turn| list(&turn["content"]));
    require(
        blocks.all(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty())),
        "blank text",
    )?;
    let start = |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let more =
        |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1});
    let mut stream =
        vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    if let [_, asked, answers] = turns {
        let asked = list(&asked["content"]);
        require(pluck(list(&answers["content"]), "/tool_use_id") == pluck(asked, "/id"), "unanswered call")?;
        let is_unchanged = asked[0]
            == json!({"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE})
            && asked[2] == json!({"type": "redacted_thinking", "data": "opaque"});
        require(is_unchanged, "bad signature")?;
        stream.push(start(0, json!({"type": "text", "text": "Done"})));
    } else {
        stream.extend([
            start(0, json!({"type": "thinking", "thinking": ""})),
            more(0, json!({"type": "thinking_delta", "thinking": "Hmm."})),
            more(0, json!({"type": "signature_delta", "signature": SIGNATURE})),
            start(1, json!({"type": "text", "text": ""})),
            more(1, json!({"type": "text_delta", "text": "Löoking ☃"})),
            start(2, json!({"type": "redacted_thinking", "data": "opaque"})),
            start(3, json!({"type": "tool_use", "id": "a", "name": "look", "input": {}})),
            more(3, json!({"type": "input_json_delta", "partial_json": "{\"at\":"})),
            more(3, json!({"type": "input_json_delta", "partial_json": "\"x\"}"})),
            start(4, json!({"type": "tool_use", "id": "b", "name": "look"})),
        ]);
    }
    stream.push(
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}}),
    );
    stream.push(json!({"type": "message_stop"}));
    Ok(stream)
}

fn responses(seen: &Seen) -> Verdict {
    require(seen.uri == "/responses" && seen.body["store"] == false, "wrong path, or stored")?;
    has_header(seen, "authorization", &format!("Bearer {KEY}"))?;
    let input = list(&seen.body["input"]);
    let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
    let message = |text: &str| {
        let item = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]});
        [json!({"type": "response.output_text.delta", "delta": text}), done(item)]
    };
    let reasoning = json!({"type": "reasoning", "id": "rs", "encrypted_content": SIGNATURE,
        "summary": [{"type": "summary_text", "text": "Hmm."}]});
    let mut stream = Vec::new();
    if input.len() > 1 {
        let ids = |kind: &str| pluck(input.iter().filter(|item| item["type"] == kind), "/call_id");
        require(ids("function_call") == ids("function_call_output"), "unanswered call")?;
        require(input[1] == reasoning, "bad signature")?;
        stream.extend(message("Done"));
    } else {
        let call = |id, arguments| {
            done(json!({"type": "function_call", "call_id": id, "name": "look", "arguments": arguments}))
        };
        stream.push(done(reasoning));
        stream.extend(message("Löoking ☃"));
        stream.extend([call("a", r#"{"at":"x"}"#), call("b", "{}")]);
    }
    let usage = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}});
    stream.push(json!({"type": "response.completed", "response": {"usage": usage}}));
    Ok(stream)
}

fn gemini(seen: &Seen) -> Verdict {
    require(seen.uri == "/models/m:streamGenerateContent?alt=sse", "wrong path")?;
    has_header(seen, "x-goog-api-key", KEY)?;
    let parts = |parts: Value| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]});
    let mut stream = if let [_, asked, answers, ..] = list(&seen.body["contents"]) {
        let (asked, answers) = (list(&asked["parts"]), list(&answers["parts"]));
        let calls = pluck(asked, "/functionCall/name");
        require(
            pluck(answers, "/functionResponse/name") == calls && answers.len() == calls.len(),
            "unanswered call",
        )?;
        let first_call = asked.iter().find(|part| part.get("functionCall").is_some());
        require(first_call.is_some_and(|call| call["thoughtSignature"] == SIGNATURE), "bad signature")?;
        vec![parts(json!([{"text": "Done"}]))]
    } else {
        vec![
            parts(json!([{"text": "Hmm.", "thought": true}, {"text": "Löok"}])),
            parts(json!([{"text": "ing ☃"}])),
            parts(
                json!([{"functionCall": {"name": "look", "args": {"at": "x"}}, "thoughtSignature": SIGNATURE},
                         {"functionCall": {"name": "look"}}]),
            ),
        ]
    };
    let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 4, "thoughtsTokenCount": 3});
    stream.push(json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}));
    Ok(stream)
}

fn respond(verdict: Verdict) -> Response {
    verdict.map_or_else(|why| status(400, json!({"error": {"message": why}})), |stream| events(&stream))
}

/// Gives the body of the second request.
async fn converse(api: &str, server: Server, nano_usd: u64) -> Value {
    let mock = Mock::start(move |seen| respond(server(seen))).await;
    let agent = mock.agent(api, &format!("[models.'mock/m']\n{PRICES}"));
    let streamed = Mutex::new(String::new());
    let ask = async |messages: &[Message]| -> Result<Reply, ModelError> {
        let candidate = Candidate { id: "mock/m".into(), thinking: Some(Thinking::High) };
        let tools = [tool("look", json!({"type": "object"}))];
        let watch = |activity| {
            if let ModelActivity::Text(text) = activity {
                *streamed.lock() += &text;
            }
        };
        agent.ask(&candidate, request(messages).offering(&tools), &watch).await
    };

    let reply = ask(&[user("Look twice")]).await.unwrap();
    assert_eq!(
        (reply.text.as_str(), reply.thinking.as_str(), reply.model.as_str()),
        ("Löoking ☃", "Hmm.", "mock/m")
    );
    assert_eq!(*streamed.lock(), reply.text);
    let calls: Vec<_> =
        reply.tool_calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect();
    assert_eq!(calls, [("look", r#"{"at":"x"}"#), ("look", "{}")]);
    assert_ne!(reply.tool_calls[0].id, reply.tool_calls[1].id);
    let Usage { input_tokens, cached_input_tokens, output_tokens, nano_usd: cost, .. } = reply.usage;
    assert_eq!((input_tokens, cached_input_tokens, output_tokens, cost), (100, 60, 7, Some(nano_usd)));

    let contents =
        [vec![Part::Image { mime_type: "image/png".into(), data: PNG_BASE64.into() }], Part::only_text("")];
    let results = reply
        .tool_calls
        .iter()
        .zip(contents)
        .map(|(call, content)| Message::Tool(ToolResult::new(&call.id, &call.name, content)));
    let mut messages = vec![user("Look twice"), Message::Assistant(reply.clone())];
    messages.extend(results.chain([user("And hurry")]));
    assert_eq!(ask(&messages).await.unwrap().text, "Done");
    let second = mock.seen().remove(1).body;
    for sent in [PNG_BASE64, "And hurry", "Be brief.", "The look tool"] {
        assert!(second.to_string().contains(sent), "{sent} is not in {second}");
    }

    let refusal = ask(&messages[..3]).await.unwrap_err();
    assert_eq!(
        (refusal.kind, refusal.message.as_str()),
        (ModelErrorKind::Rejected, "mock/m: HTTP 400 unanswered call")
    );
    // One model's signature is never shown to another.
    let mut foreign = reply;
    foreign.model = "other/m".into();
    messages[1] = Message::Assistant(foreign);
    assert_eq!(ask(&messages).await.unwrap_err().message, "mock/m: HTTP 400 bad signature");
    second
}

#[tokio::test]
async fn chat_completions_through_openrouter() {
    assert_eq!(converse("openrouter", openrouter, 146_000).await["reasoning"], json!({"effort": "high"}));
}

#[tokio::test]
async fn anthropic_messages() {
    let body = converse("anthropic", anthropic, 146_000).await;
    assert_eq!(body["system"][0]["cache_control"], json!({"type": "ephemeral"}));
    assert_eq!(body["messages"][2]["content"][2]["cache_control"], json!({"type": "ephemeral"}));
}

#[tokio::test]
async fn openai_responses() {
    let body = converse("responses", responses, 146_000).await;
    assert_eq!((&body["reasoning"]["effort"], &body["tools"][0]["strict"]), (&json!("high"), &json!(false)));
}

#[tokio::test]
async fn gemini_generate_content() {
    let body = converse("gemini", gemini, 116_000).await;
    assert_eq!(body["generationConfig"]["thinkingConfig"]["thinkingLevel"], "HIGH");
}

#[tokio::test]
async fn each_claude_is_asked_to_think_in_its_own_way() {
    let mock = Mock::start(|seen| respond(anthropic(seen))).await;
    let agent =
        agent("", &[("ANTHROPIC_BASE_URL", &format!("{}/v1/", mock.url)), ("ANTHROPIC_API_KEY", KEY)]);
    for id in ["anthropic/claude-haiku-4-5-20251001", "anthropic/claude-opus-5"] {
        let candidate = Candidate { id: id.into(), thinking: Some(Thinking::Medium) };
        let reply = agent.ask(&candidate, request(&[user("Hello")]), &|_| ()).await.unwrap();
        assert!(reply.usage.nano_usd > Some(0));
    }
    let [old, new] = [0, 1].map(|number| mock.seen().remove(number).body);
    assert_eq!(old["thinking"], json!({"type": "enabled", "budget_tokens": 8192}));
    assert_eq!(
        (&new["thinking"]["type"], &new["output_config"]["effort"]),
        (&json!("adaptive"), &json!("medium"))
    );
}

#[tokio::test]
async fn each_level_of_thinking_becomes_one_that_the_model_takes() {
    let (budget, level) =
        ("/generationConfig/thinkingConfig/thinkingBudget", "/generationConfig/thinkingConfig/thinkingLevel");
    // From `off` to `max`. A dash stands for a field that is left out.
    let cases = [
        ("chat", "any", "/reasoning_effort", "none minimal low medium high xhigh max"),
        ("openrouter", "any", "/reasoning/effort", "none minimal low medium high xhigh max"),
        ("responses", "o3", "/reasoning/effort", "low low low medium high high high"),
        ("responses", "gpt-5-mini", "/reasoning/effort", "minimal minimal low medium high high high"),
        ("responses", "gpt-5.1", "/reasoning/effort", "none low low medium high high high"),
        ("responses", "gpt-5.4-mini", "/reasoning/effort", "none low low medium high xhigh xhigh"),
        ("responses", "gpt-6.1-sol", "/reasoning/effort", "none low low medium high xhigh max"),
        ("responses", "gpt-6-astra", "/reasoning/effort", "low low low medium high xhigh max"),
        ("responses", "gpt-4.1", "/reasoning", "- - - - - - -"),
        ("anthropic", "claude-haiku-4-5", "/thinking/budget_tokens", "- 1024 2048 8192 12288 12288 12288"),
        ("anthropic", "claude-opus-4-6", "/output_config/effort", "- low low medium high high max"),
        ("anthropic", "claude-opus-5-5", "/output_config/effort", "low low low medium high xhigh max"),
        ("gemini", "gemini-2.5-flash", budget, "0 1024 2048 8192 16384 24576 24576"),
        ("gemini", "gemini-2.5-pro", budget, "128 1024 2048 8192 16384 24576 24576"),
        ("gemini", "gemini-3.8-flash", level, "LOW LOW LOW MEDIUM HIGH HIGH HIGH"),
        ("gemini", "gemini-3.1-flash-lite", level, "MINIMAL MINIMAL LOW MEDIUM HIGH HIGH HIGH"),
    ];
    for (api, id, field, expected) in cases {
        let mock = Mock::start(|_| status(400, json!({}))).await;
        let agent = mock.agent(api, "");
        for level in ["off", "minimal", "low", "medium", "high", "xhigh", "max"] {
            let named = agent.candidates(&Default::default(), Some(&format!("mock/{id}:{level}"))).unwrap();
            agent.ask(&named[0], request(&[user("Hello")]), &|_| ()).await.unwrap_err();
        }
        let sent =
            |seen: &Seen| seen.body.pointer(field).map_or("-".into(), |it| it.to_string().replace('"', ""));
        assert_eq!(mock.seen().iter().map(sent).collect::<Vec<_>>().join(" "), expected, "{id}");
    }
}

#[tokio::test]
async fn thinking_that_is_bound_to_another_conversation_is_left_out() {
    let mock = Mock::start(|seen| match seen.body.to_string().contains(SIGNATURE) {
        true => respond(Err("messages.1.content.0: The block is bound to a different conversation.")),
        false => events(&[json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})]),
    })
    .await;
    let signed =
        json!([{"type": "thinking", "thinking": "", "signature": SIGNATURE}, {"type": "text", "text": "Hi"}]);
    let mut reply = Reply::new("Hi");
    (reply.signed, reply.model) = (Some(signed.to_string()), "mock/m".into());
    let messages = [user("Hello"), Message::Assistant(reply), user("Go on")];
    mock.agent("anthropic", "").ask(&model("mock/m"), request(&messages), &|_| ()).await.unwrap();
    assert_eq!(mock.seen()[1].body["messages"][1]["content"], json!([{"type": "text", "text": "Hi"}]));
}

#[tokio::test]
async fn no_part_of_a_stream_is_a_reply() {
    let servers: [(&str, Server, usize); 4] = [
        ("openrouter", openrouter, 7),
        ("anthropic", anthropic, 13),
        ("responses", responses, 6),
        ("gemini", gemini, 4),
    ];
    for (api, server, needed) in servers {
        // Each failure is followed by a probe, which gets as much.
        let mock = Mock::start(move |seen| events(&server(seen).unwrap()[..seen.number / 2])).await;
        let agent = mock.agent(api, "retries = 0");
        for sent in 0..needed {
            assert_eq!(
                ask(&agent).await.map_err(|error| error.kind),
                Err(ModelErrorKind::Unavailable),
                "{api} {sent}"
            );
        }
        assert_eq!(ask(&agent).await.unwrap().tool_calls.len(), 2, "{api}");
    }
}

#[tokio::test]
async fn loose_chat_servers_are_understood() {
    let exact = r#"{"n": 123456789012345678901234567890, "s": "\ud800"}"#;
    let mock = Mock::start(move |seen| {
        let call = |id: &str, arguments: &str| {
            delta(json!({"tool_calls": [{"id": id, "function": {"name": "look", "arguments": arguments}}]}))
        };
        match seen.number {
            0 => events(&[json!({"choices": [{"delta": {"content": "No reason"}}]}), json!("[DONE]")]),
            1 => events(&[call("", exact), call("", "{broken"), finish("length")]),
            2 => events(&[
                json!(r#"{"choices":[{"delta":{"content":"\\ud800 \ud800 \ud83d\ude00"}}]}"#),
                json!("[DONE]"),
            ]),
            _ => status(
                200,
                json!({"choices": [{"message": {"content": "Not streamed"}, "finish_reason": "stop"}]}),
            ),
        }
    })
    .await;
    let agent = agent("", &[("OPENAI_BASE_URL", &format!("{}/v1/", mock.url))]);
    let ask =
        async |messages: &[Message]| agent.ask(&model("openai/m"), request(messages), &|_| ()).await.unwrap();

    let unmetered = ask(&[user("Hello")]).await;
    assert_eq!(unmetered.text, "No reason");
    assert!(
        unmetered.usage.input_tokens > 0
            && unmetered.usage.output_tokens > 0
            && unmetered.usage.nano_usd.is_none()
    );
    let calls = ask(&[user("Hello")]).await;
    assert_eq!(
        calls.tool_calls.iter().map(|call| call.arguments.as_str()).collect::<Vec<_>>(),
        [exact, "{broken"]
    );
    assert!(calls.hit_output_limit);
    assert_eq!(ask(&[user("Hello"), Message::Assistant(calls)]).await.text, "\\ud800 \u{fffd} 😀");
    assert_eq!(ask(&[user("Hello")]).await.text, "Not streamed");

    let sent = mock.seen().remove(2);
    assert_eq!((sent.uri.as_str(), sent.headers.get("authorization")), ("/v1/chat/completions", None));
    assert_eq!(sent.body["messages"][2]["tool_calls"][1]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn a_chat_server_s_whole_bill_is_counted() {
    let upstream = json!({"upstream_inference_cost": 1});
    for (mut usage, output_tokens, nano_usd) in [
        (json!({"total_tokens": 15}), 5, None),
        (json!({"total_tokens": 115}), 105, None),
        (json!({"cost": 1, "is_byok": false, "cost_details": upstream}), 5, Some(1_000_000_000)),
        (json!({"cost": 0.05, "is_byok": true, "cost_details": upstream}), 5, Some(1_050_000_000)),
    ] {
        (usage["prompt_tokens"], usage["completion_tokens"]) = (10.into(), 5.into());
        let stream = [delta(json!({"content": "Hi"})), json!({"usage": usage}), json!("[DONE]")];
        let mock = Mock::start(move |_| events(&stream)).await;
        let counted = ask(&mock.agent("chat", "")).await.unwrap().usage;
        assert_eq!((counted.output_tokens, counted.nano_usd), (output_tokens, nano_usd), "{usage}");
    }
}

#[tokio::test]
async fn a_call_that_gemini_signed_over_chat_goes_back_with_its_signature() {
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "look", "arguments": "{}"}});
    let mut calls = json!([call("a"), call("b")]);
    calls[0]["extra_content"] = json!({"google": {"thought_signature": "signed"}});
    let stream = [delta(json!({"tool_calls": calls})), finish("tool_calls")];
    let mock = Mock::start(move |_| events(&stream)).await;
    let agent = mock.agent("chat", "");
    let messages = [user("Hello"), Message::Assistant(ask(&agent).await.unwrap())];
    agent.ask(&model("mock/m"), request(&messages), &|_| ()).await.unwrap();
    let sent = mock.seen().remove(1).body["messages"].as_array().unwrap().last().cloned();
    assert_eq!(sent, Some(json!({"role": "assistant", "content": "", "tool_calls": calls})));
}
