use callboard_agent::Recovery;
use callboard_engine::message::{Message, Part};
use serde_json::json;

use crate::support::*;

/// A server with a window of 8,000 tokens, each of two bytes, which is denser than the estimate.
async fn small_window(names_it: bool) -> Mock {
    Mock::start(move |seen| {
        let tokens = seen.body["messages"].to_string().len() / 2;
        let named = json!({"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": 8000});
        match tokens {
            ..=8000 => says("The notes"),
            _ => status(
                400,
                json!({"error": if names_it { named } else { json!({"code": "context_length_exceeded"}) }}),
            ),
        }
    })
    .await
}

#[tokio::test]
async fn a_huge_tool_result_is_cut_in_a_few_tries() {
    let mut messages = vec![user("The task")];
    messages.extend(step("a", "short result".into()));
    messages.extend(step("b", format!("start {} end", "é".repeat(50_000))));
    for (names_it, tries) in [(true, 2), (false, 4)] {
        let mock = small_window(names_it).await;
        let agent = mock.agent("chat", "");
        agent.ask(&model("mock/m"), request(&messages), &|_| ()).await.unwrap();
        assert_eq!(mock.seen().len(), tries);
        let sent = mock.seen().pop().unwrap().body.to_string();
        assert!(
            ["The task", "short result", "start é", "é end", "cut here"]
                .iter()
                .all(|kept| sent.contains(kept))
        );
        // What it learnt spares the next turn a refusal.
        agent.ask(&model("mock/m"), request(&messages), &|_| ()).await.unwrap();
        assert_eq!(mock.seen().len(), tries + 1);
    }
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_is_never_cut() {
    let mock = small_window(true).await;
    let (agent, messages) = (mock.agent("chat", ""), [user("x".repeat(50_000))]);
    let error = agent.ask(&model("mock/m"), request(&messages), &|_| ()).await.unwrap_err();
    assert!(error.is_overflow() && error.tries_next_model() && !error.blocks_run());
    assert!(agent.compact(&model("mock/m"), request(&messages), true, &|_| ()).await.unwrap().is_none());
    assert_eq!(mock.seen().len(), 1);
}

#[tokio::test]
async fn compacting_by_choice_cuts_no_request_and_a_blank_summary_is_not_used() {
    let second = format!("{0}the middle{0}", "y".repeat(4000));
    let mut messages = vec![user("The task"), user(second.clone())];
    messages.extend(step("only", "a result".into()));
    let compact = async |summary: &'static str| {
        let mock = Mock::start(move |_| says(summary)).await;
        let agent = mock.agent("chat", "window = 100000");
        agent.compact(&model("mock/m"), request(&messages), false, &|_| ()).await
    };
    let compacted = compact("The notes").await.unwrap().unwrap().messages;
    assert!(matches!(&compacted[..], [Message::User(parts)] if Part::text_of(parts).contains(&second)));
    assert!(compact(" ").await.unwrap_err().message.contains("empty or cut off, 3 times"));
}

#[tokio::test]
async fn compaction_keeps_what_was_asked_and_what_was_pinned() {
    let mock = small_window(true).await;
    let (agent, model) = (mock.agent("chat", "window = 8000"), model("mock/m"));
    let pinned = "<keepContext>\nport 5433\n</keepContext>";
    let buried = format!("{0}<keepContext>\nno tabs\n</keepContext>{0}", "y".repeat(5000));
    let mut messages = vec![user("The task")];
    messages.extend(step("first", pinned.into()));
    messages.extend([user("Use metric units"), user(buried)]);
    assert!(!agent.should_compact(&model, &request(&messages)));

    for round in 0..3 {
        messages.extend((0..20).flat_map(|number| step(&format!("{round}-{number}"), "x".repeat(2000))));
        messages.extend(step("last", format!("latest result {round}")));
        messages.push(user(format!("steer {round}")));
        assert!(agent.should_compact(&model, &request(&messages)));
        let compacted = agent.compact(&model, request(&messages), false, &|_| ()).await.unwrap().unwrap();
        assert!(compacted.usage.input_tokens > 0);
        messages = compacted.messages;
        assert!(!agent.should_compact(&model, &request(&messages)));

        let [Message::User(parts)] = &messages[..] else { panic!("{messages:?}") };
        let text = Part::text_of(parts);
        assert!(
            text.starts_with("The task\nUse metric units") && text.ends_with(&format!("steer {round}")),
            "{text}"
        );
        for once in [pinned, "no tabs", "The notes", "steer 0", "latest result"] {
            assert_eq!(text.matches(once).count(), 1, "{once} in {text}");
        }
        agent.ask(&model, request(&messages), &|_| ()).await.unwrap();
    }
}

#[tokio::test]
async fn compaction_keeps_the_prompt_in_hand_whole_and_drops_the_oldest() {
    let mock = Mock::start(|_| says("The notes")).await;
    let (agent, model) = (mock.agent("chat", "window = 16000"), model("mock/m"));
    let compact = async |messages: &[Message]| {
        let compacted = agent.compact(&model, request(messages), false, &|_| ()).await.unwrap().unwrap();
        let [Message::User(parts)] = &compacted.messages[..] else { panic!("{compacted:?}") };
        Part::text_of(parts)
    };
    let prompt = |number: usize, bytes: usize| format!("prompt {number} {}.", "p".repeat(bytes));
    let turn = |number, bytes| [user(prompt(number, bytes)), Message::Assistant(Default::default())];

    let mut messages: Vec<_> = (0..60).flat_map(|number| turn(number, 1800)).collect();
    messages.push(user(prompt(60, 9000)));
    messages.extend(step("a", "a result".into()));
    let text = compact(&messages).await;
    assert!(text.starts_with(&prompt(0, 1800)) && text.contains(&prompt(60, 9000)) && text.len() < 18_000);
    assert!(text.contains("prompt 59 ") && !text.contains("prompt 1 ") && text.contains("are left out"));

    let text = compact(&[&turn(0, 30_000)[..], &[user(prompt(1, 30_000))]].concat()).await;
    assert!(text.ends_with(&prompt(1, 30_000)) && text.len() < 36_000, "{}", text.len());
}
