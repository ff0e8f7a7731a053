//! Catches a server that shortens a request to fit its window and answers as if it had read it all.
//!
//! Ollama drops the earliest messages, then the start of the last one, and then more as the reply grows. All
//! that shows is its count of input tokens. When that count is in doubt, the request is sent again with a few
//! words added to its earliest messages: if the count does not grow by as much, those were not read whole.

use callboard_engine::message::{Message, Part};
use callboard_sdk::runtime::BYTES_PER_TOKEN;

use super::{Route, split, without_text};
use crate::provider::Backend;
use crate::window::{estimate_text_tokens, message_bytes};
use crate::wire::Answer;
use crate::{Activity, ModelCall, ModelError, ModelErrorKind, Request};

/// One token, for any tokenizer.
const PADDING: &str = " the";
const PADDING_TOKENS: u64 = 16;
/// No server has a smaller window.
const SMALLEST_WINDOW: u64 = 500;
/// None has a smaller one by default.
const SMALLEST_DEFAULT_WINDOW: u64 = 2048;
/// How far below that of every earlier request a count may be, for its size.
const DENSITY_MARGIN: f64 = 0.75;

impl Route {
    /// Asks Ollama for the model's window before the first request. Other servers do not tell.
    pub async fn find_window(&self) {
        if let (Backend::Http(endpoint), ("ollama", model)) = (&self.provider.backend, split(&self.id)) {
            let finding = async || {
                if self.ask_ollama_for_window(model).await.is_none() {
                    endpoint.load_ollama_model(model, self.stall_timeout()).await;
                    self.ask_ollama_for_window(model).await;
                }
            };
            self.asked_for_window.get_or_init(|| Box::pin(finding())).await;
        }
    }

    async fn ask_ollama_for_window(&self, model: &str) -> Option<u64> {
        let Backend::Http(endpoint) = &self.provider.backend else { return None };
        let window = endpoint.ollama_window(model).await?;
        self.learnt.lock().window = Some(self.configured_window.map_or(window, |own| own.min(window)));
        Some(window)
    }

    /// Fails with an overflow if the server gave `answer` without all of the request.
    pub(super) async fn check_read_whole(
        &self,
        call: ModelCall<'_>,
        answer: &Answer,
    ) -> Result<(), ModelError> {
        // Ollama may have been restarted with another window, so it is asked each time.
        let is_ollama = answer.is_from_ollama || self.asked_for_window.initialized();
        let window = if is_ollama { self.ask_ollama_for_window(call.model).await } else { None };
        let (usage, size) = (answer.reply.usage, estimate_text_tokens(&call.request));
        let is_shortened = match (window, usage.input_tokens) {
            (Some(window), 0) => size > window,
            (None, 0) => {
                if size > self.window().unwrap_or(SMALLEST_DEFAULT_WINDOW) {
                    (call.watch)(Activity::Unverified);
                }
                false
            }
            (Some(window), read) if read >= window || read + usage.output_tokens > window => true,
            (Some(window), read) => {
                (read * 2 < size || may_have_lost_a_message(&call.request, read, window))
                    && self.ignores_padding(call, read).await?
            }
            (None, read) => self.has_lost_tokens(call, size, read).await?,
        };
        if !is_shortened {
            return Ok(());
        }
        let named = window.map_or_else(String::new, |window| format!(" of {window} tokens"));
        let message = format!("the server dropped part of the request to fit its context{named}");
        let mut error = ModelError::new(ModelErrorKind::Overflow, message).with_help(if is_ollama {
            "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or shorten the prompt"
        } else {
            "give the server a larger context, or shorten the prompt"
        });
        error.prompt_tokens = window;
        Err(error)
    }

    /// For a server that does not tell its window.
    async fn has_lost_tokens(&self, call: ModelCall<'_>, size: u64, read: u64) -> Result<bool, ModelError> {
        let is_suspect = || self.is_suspect(&call.request, size, read);
        if is_suspect() {
            let _alone = self.recounting.lock().await;
            if is_suspect() && self.ignores_padding(call, read).await? {
                return Ok(true);
            }
        }
        // A server that drops whole blocks counts added words all the same. No text has this few tokens.
        if read >= SMALLEST_WINDOW && read < size / 3 {
            (call.watch)(Activity::Unverified);
        } else if read >= SMALLEST_WINDOW {
            let (mut learnt, density) = (self.learnt.lock(), read as f64 / size as f64);
            learnt.least_density = Some(learnt.least_density.map_or(density, |least| least.min(density)));
        }
        Ok(false)
    }

    /// Whether a count of `read` tokens is odd for a request with an estimate of `size`: too low for that, at a
    /// usual size of window, or lower than that of the reply before.
    fn is_suspect(&self, request: &Request<'_>, size: u64, read: u64) -> bool {
        let earlier = request.messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) if reply.model == self.id => Some(reply.usage.input_tokens),
            _ => None,
        });
        let learnt = self.learnt.lock();
        let least = learnt.least_density.map_or(0.5, |least| (least * DENSITY_MARGIN).max(0.5));
        // A server may stop a few tokens short, and may keep room for the reply.
        let is_near = |used: u64, is_limit: fn(u64) -> bool| (used - 4..=used + 8).any(is_limit);
        let is_round =
            |limit: u64| limit > 2000 && (limit.is_multiple_of(1024) || limit.is_multiple_of(1000));
        let is_at_window = || {
            let with_reply = read + u64::from(request.max_tokens.unwrap_or(0));
            (size > read && is_near(read, u64::is_power_of_two))
                || (learnt.window.is_none()
                    && (is_near(read, is_round) || is_near(with_reply, u64::is_power_of_two)))
        };
        read >= SMALLEST_WINDOW
            && size > learnt.read_whole
            && ((read as f64) < size as f64 * least
                || (size > read && earlier > Some(read))
                || (size * 2 > read && is_at_window()))
    }

    /// Whether words added to the first two messages that are not the model's go uncounted. Some servers
    /// spare the first, and drop what follows it.
    async fn ignores_padding(&self, call: ModelCall<'_>, read: u64) -> Result<bool, ModelError> {
        let mut messages = call.request.messages.to_vec();
        let contents = messages.iter_mut().filter_map(|message| match message {
            Message::User(parts) => Some(parts),
            Message::Tool(result) => Some(&mut result.content),
            Message::Assistant(_) => None,
        });
        let mut expected = read;
        for parts in contents.take(2) {
            parts.push(Part::Text(PADDING.repeat(PADDING_TOKENS as usize)));
            expected += PADDING_TOKENS;
        }
        let request = Request { messages: &messages, max_tokens: Some(16), ..call.request };
        let watch = &without_text(call.watch);
        let answer = self.persist(ModelCall { request, watch, ..call }, expected, false).await?;
        self.waste(&answer, watch);
        // Tokens can merge at the joins.
        let is_ignored = answer.reply.usage.input_tokens + 4 < expected;
        if !is_ignored {
            let mut learnt = self.learnt.lock();
            learnt.read_whole = learnt.read_whole.max(estimate_text_tokens(&call.request));
        }
        Ok(is_ignored)
    }
}

/// Ollama drops a message only if it does not fit beside what was read, and no token is shorter than a byte.
fn may_have_lost_a_message(request: &Request<'_>, read: u64, window: u64) -> bool {
    let earlier = request.messages.iter().rev().skip(1).map(message_bytes).max();
    earlier.is_some_and(|bytes| read + bytes as u64 > window)
        && estimate_text_tokens(request) * BYTES_PER_TOKEN as u64 > window
}
