//! Replies that are empty or cut off never pass as whole.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::provider::{Provider, delta, stream};
use super::{program, tokens, warnings};
use crate::support::{Gate, Reply, Request, World};

const JOB: [&str; 5] = ["run", "job", "text=Go", "--id", "r"];

/// Gives these replies in turn, and then the last for ever.
fn reply_in_turn<const N: usize>(world: &World, replies: [Reply; N]) {
    let asked = AtomicUsize::new(0);
    world.model.script(move |_| replies[asked.fetch_add(1, SeqCst).min(N - 1)].clone());
}

/// A text of about `bytes` bytes, in which no line is like another.
pub fn essay(bytes: usize) -> String {
    (0..bytes / 32).map(|line| format!("  line {line:>6} of the whole text\n")).collect::<String>() + "End."
}

/// A model that writes `whole`, 333 bytes at a time.
fn in_pieces(request: &Request, whole: &str) -> Reply {
    match request.rest_of(whole) {
        rest if rest.len() > 333 => Reply::text(&rest[..333]).cut(),
        rest => Reply::text(rest),
    }
}

#[test]
fn an_empty_reply_is_retried_then_fails_its_stage_and_a_resume_tries_again() {
    let world = World::with_fixture();
    let worked = Reply::text("Let me see.").and_call("bash", json!({"command": "echo ran >> effects.log"}));
    reply_in_turn(&world, [worked, Reply::text(""), Reply::text(" \n")]);
    let run = world.json(1, &JOB);
    assert_eq!((&run["error"]["code"], tokens(&run)), (&json!("REPLY_EMPTY"), 5 * 15));
    assert!(world.model.requests()[4].last().starts_with("Your reply was empty"));

    reply_in_turn(&world, [Reply::text(""), Reply::text(""), Reply::text(""), Reply::text("done")]);
    let run = world.json(0, &["resume", "r"]);
    assert_eq!((&run["outputs"]["result"], &run["warnings"]), (&json!("done"), &json!([])));
    assert_eq!(world.effects(), ["ran"]);
}

#[test]
fn a_subagent_that_says_nothing_is_an_error_to_its_parent() {
    let world = World::with_fixture();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        ("Go", 0) => Reply::call("subagent", json!({"task": "Look"})),
        ("Go", _) => Reply::text(request.last()),
        _ => Reply::text(""),
    });
    let run = world.json(0, &JOB);
    assert!(run["outputs"]["result"].as_str().unwrap().contains("gave no answer in 4 replies"), "{run}");
}

/// A reply in the protocol `api` that has some reasoning and then `text`.
fn events(api: &str, text: &str, is_cut: bool) -> Vec<Value> {
    let reason = |cut, whole| if is_cut { cut } else { whole };
    match api {
        "anthropic" => vec![
            json!({"type": "content_block_start", "index": 0,
                   "content_block": {"type": "thinking", "thinking": "Hm.", "signature": "s"}}),
            json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": text}}),
            json!({"type": "message_delta",
                   "delta": {"stop_reason": reason("model_context_window_exceeded", "end_turn")}}),
        ],
        "gemini" => vec![json!({"candidates": [{"finishReason": reason("MAX_TOKENS", "STOP"),
            "content": {"parts": [{"text": "Hm.", "thought": true}, {"text": text}]}}]})],
        "responses" => {
            vec![json!({"type": reason("response.incomplete", "response.completed"), "response": {
            "output": [{"type": "reasoning", "summary": [{"text": "Hm."}]},
                       {"type": "message", "content": [{"type": "output_text", "text": text}]}]}})]
        }
        _ => vec![
            delta(json!({"reasoning_content": "Hm.", "content": text})),
            json!({"choices": [{"finish_reason": reason("model_length", "stop")}]}),
        ],
    }
}

fn world_of(api: &str, provider: &Provider) -> World {
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "own/any");
    let config = format!("[providers.own]\napi = {api:?}\nbase_url = {:?}\nretries = 1\n", provider.url);
    world.write("callboard.toml", config);
    world
}

#[test]
fn in_every_protocol_reasoning_alone_is_no_answer_and_a_cut_text_is_continued() {
    for api in ["chat", "anthropic", "gemini", "responses"] {
        let provider = Provider::start(move |_, before| {
            stream(match before {
                0..4 => events(api, "", false),
                4..8 => events(api, "", true),
                8 => events(api, "It began wi", true),
                _ => events(api, "It began with a bang.", false),
            })
        });
        let world = world_of(api, &provider);
        assert_eq!(world.json(1, &JOB)["error"]["code"], "REPLY_EMPTY", "{api}");
        assert_eq!(world.json(1, &["resume", "r"])["error"]["code"], "REPLY_TOO_LONG", "{api}");
        assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "It began with a bang.", "{api}");
        let before_any_text = provider.requests()[8].1.to_string();
        assert!(
            !before_any_text.contains(r#""role":"assistant""#) && !before_any_text.contains(r#":"model""#)
        );
    }
}

#[test]
fn a_stream_that_ends_before_its_reason_to_stop_is_no_answer() {
    let chat =
        vec![json!({"choices": [{"delta": {"content": "It be"}, "finish_reason": null}]}), json!("[DONE]")];
    let mut claude = events("anthropic", "It be", false);
    claude[2] = json!({"type": "message_stop"});
    for (api, broken) in [("chat", chat), ("anthropic", claude)] {
        let provider = Provider::start(move |_, before| {
            stream(if before == 0 { broken.clone() } else { events(api, "It began.", false) })
        });
        assert_eq!(world_of(api, &provider).json(0, &JOB)["outputs"]["result"], "It began.", "{api}");
    }
}

#[test]
fn the_pieces_of_a_long_reply_are_joined_exactly_across_a_crash() {
    let (world, never) = (World::with_fixture(), Gate::default());
    world.model.script(move |request| match in_pieces(request, &essay(1500)) {
        reply if request.turn() == 2 => reply.held_by(&never),
        reply => reply,
    });
    let process = world.start(&JOB);
    world.model.until_requests(3);
    process.crash();
    world.model.script(|request| in_pieces(request, &essay(1500)));
    let run = world.json(0, &["resume", "r"]);
    assert_eq!((&run["outputs"]["result"], &run["warnings"]), (&json!(essay(1500)), &json!([])));
    let turns: Vec<_> = world.model.requests().iter().map(Request::turn).collect();
    assert_eq!(turns[..5], [0, 1, 2, 2, 3], "only the piece in flight is asked for again");
}

#[test]
fn a_reply_that_does_not_end_fails_its_stage_and_a_resume_goes_on_with_it() {
    let world = World::with_fixture();
    world.model.script(|request| in_pieces(request, &essay(4000)));
    assert_eq!(world.json(1, &JOB)["error"]["code"], "REPLY_TOO_LONG");
    assert_eq!(world.model.requests().len(), 11);
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], essay(4000));
}

#[test]
fn a_join_that_cannot_be_checked_is_flagged() {
    let world = World::with_fixture();
    reply_in_turn(&world, [Reply::text("It began wi").cut(), Reply::text("th a bang.")]);
    let run = world.json(0, &JOB);
    assert_eq!(
        (&run["outputs"]["result"], warnings(&run, "REPLY_CUT").len()),
        (&json!("It began with a bang."), 1)
    );
}

#[test]
fn a_call_between_the_pieces_of_an_answer_loses_none_without_a_warning() {
    let whole = essay(1000);
    for (second, third, expected, doubts) in [
        (&whole[200..600], &whole[600..], &whole[..], 1),
        (&whole[200..600], &whole[400..], &whole[..], 0),
        ("Let me check.", &whole[200..], &whole[..], 0),
        ("Let me check.", "Done.", "Done.", 1),
    ] {
        let world = World::with_fixture();
        let call = Reply::text(second).and_call("bash", json!({"command": "true"}));
        reply_in_turn(&world, [Reply::text(&whole[..333]).cut(), call, Reply::text(third)]);
        let run = world.json(0, &JOB);
        assert_eq!(
            (&run["outputs"]["result"], warnings(&run, "REPLY_CUT").len()),
            (&json!(expected), doubts)
        );
    }
}

#[test]
fn reasoning_that_a_server_leaves_in_the_text_is_no_answer() {
    let world = World::with_fixture();
    reply_in_turn(&world, [Reply::text("<think>Hm."), Reply::text("\n<think>Hm.</think>\n")]);
    assert_eq!(world.json(1, &JOB)["error"]["code"], "REPLY_EMPTY");
    reply_in_turn(&world, [Reply::text("<think>Hm").cut(), Reply::text("Use <think></think>")]);
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "Use <think></think>");
}

#[test]
fn a_reply_that_is_stopped_for_repetition_is_no_answer() {
    let provider = Provider::start(|_, before| {
        let stopped = json!({"choices": [{"delta": {"content": "It it it"}, "finish_reason": "repetition"}]});
        stream(if before < 3 { vec![stopped, json!("[DONE]")] } else { events("chat", "It began.", false) })
    });
    let world = world_of("chat", &provider);
    assert_eq!(world.json(1, &JOB)["error"]["code"], "MODEL_MALFORMED");
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "It began.");
}

#[test]
fn a_model_that_starts_again_is_not_doubled_and_fails_if_it_gets_no_further() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::text(&essay(400)[..200]).cut());
    assert_eq!(world.json(1, &JOB)["error"]["code"], "REPLY_TOO_LONG");
    assert_eq!(world.model.requests().len(), 4);
    world.model.script(|_| Reply::text(essay(400)));
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], essay(400));
}

#[test]
fn a_call_that_is_cut_off_is_not_run_and_those_before_it_are() {
    let world = World::with_fixture();
    let log = |word: &str| json!({"command": format!("echo {word} >> effects.log")});
    reply_in_turn(
        &world,
        [Reply::call("bash", log("whole")).and_call("bash", log("cut")).cut(), Reply::text("done")],
    );
    world.json(0, &JOB);
    assert_eq!(world.effects(), ["whole"]);
    assert!(world.model.requests()[1].last().starts_with("This call was not run"));
}

#[test]
fn a_structured_answer_that_is_cut_off_is_not_taken_even_if_it_meets_its_schema() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::structured(json!({"ok": false})).cut());
    let run = world.json(1, &["run", "job", "text=Go", "structured=true", "--id", "r"]);
    assert_eq!((&run["error"]["code"], world.model.requests().len()), (&json!("REPLY_TOO_LONG"), 4));
    world.model.script(|_| Reply::structured(json!({"ok": true})));
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "{\n  \"ok\": true\n}");
}

#[test]
fn a_stage_s_own_cap_fails_it_and_a_resume_asks_for_a_shorter_whole() {
    let world = World::with_fixture();
    world.model.script(|request| match request.last().contains("Give it again") {
        true => Reply::text("In short.").metered(),
        false => Reply::text(request.rest_of(&essay(1000))).metered(),
    });
    let run = world.json(1, &["run", "job", "text=Go", "max_tokens=100", "--id", "r"]);
    assert_eq!(
        (&run["error"]["code"], &run["usage"]["outputTokens"]),
        (&json!("REPLY_TOO_LONG"), &json!(100))
    );
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "In short.");
}

#[test]
fn an_acp_agent_is_continued_at_its_limit_and_fails_if_it_says_nothing() {
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "acp/echo");
    world.write("callboard.toml", format!("[acp.echo]\n{}", program(&world, "acp-agent")));
    let run = world.json(0, &["run", "job", "text=ramble"]);
    assert_eq!((&run["outputs"]["result"], &run["warnings"]), (&json!("re: ramble on"), &json!([])));
    world.write("mute", "");
    assert_eq!(world.json(1, &JOB)["error"]["code"], "REPLY_EMPTY");
}

#[test]
fn a_chat_s_reply_is_continued_and_is_never_empty() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Go", "--id", "r"]);
    let chat = ["run", "chats", "text=More"];
    world.model.script(|_| Reply::text(""));
    assert!(
        world.json(1, &chat)["error"]["message"].as_str().unwrap().contains("gave no answer in 4 replies")
    );
    world.model.script(|request| in_pieces(request, &essay(1000)));
    assert_eq!(world.json(0, &chat)["outputs"]["result"], essay(1000));
}

#[test]
fn a_summary_that_is_empty_or_cut_off_never_takes_the_place_of_a_conversation() {
    let world = World::with_fixture();
    let (said, half) = (Reply::text("hay ".repeat(5000)), Reply::text("We tal").cut());
    reply_in_turn(&world, [said, half.clone(), Reply::text(""), half.clone()]);
    assert_eq!(world.json(1, &["run", "recap", "--id", "r"])["error"]["code"], "MODEL_MALFORMED");
    reply_in_turn(&world, [half, Reply::text("We talked.")]);
    world.open_gate("compacted");
    world.json(0, &["resume", "r"]);
    let last = world.model.requests().pop().unwrap().texts("user").join("\n");
    assert!(last.contains("We talked."), "{last}");
}
