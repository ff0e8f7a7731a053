//! Catches a server that shortens a request to fit its window and answers as if it had read it all.
//!
//! All that a server shows is its count of input tokens, and that never exceeds its window. So a request fits if
//! a high estimate of it is within the largest count so far. If it is not, a probe of filler text asks for a
//! larger count. If the server shortens the probe, the request is counted in pieces that are known to fit, and
//! the sum is compared with the server's count of the whole. A server that refuses a long probe is trusted.
//!
//! Some servers read less when the reply's cap is larger, so a request with a cap also needs a probe with one.

use callboard_engine::message::{Message, Part, Reply};
use tokio::time::Instant;

use super::capacity::{Capacity, LEAST_CUT_COUNT, SMALL_CAP, SMALLEST_DEFAULT_WINDOW, Server};
use super::retry::PROBE_TOKENS;
use super::{Route, pieces, split, without_text};
use crate::provider::Backend;
use crate::token_bounds::{input_tokens, message_tokens};
use crate::window::{estimate_text_tokens, estimate_tokens};
use crate::wire::BilledReply;
use crate::{BuildRequest, ModelActivity, ModelCall, ModelError, ModelErrorKind, Recovery, Request};

/// Short enough for a server that drops whole messages to fill its window with them.
const FILLER_MESSAGE_TOKENS: u64 = 200;

/// What is known of a request's size, apart from the server's count of it.
#[derive(Clone, Copy)]
enum Size {
    Fits,
    /// Its count with a tiny cap, or the sum of its pieces less the tokens that cutting it up may have added.
    Counted(u64),
    AtLeast(u64),
    Unknown,
}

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
        let usable = self.configured_window.map_or(window, |own| own.min(window));
        self.observed.lock().window = Some(usable);
        let mut capacity = self.capacity.lock();
        (capacity.stated_window, capacity.proved, capacity.probe_limit) = (Some(usable), usable, 0);
        Some(window)
    }

    /// An answer for which the server has read all of the request, or else an overflow.
    pub(super) async fn checked_answer(
        &self,
        call: ModelCall<'_>,
        estimate: u64,
        is_trial: bool,
    ) -> Result<BilledReply, ModelError> {
        loop {
            let (mut call, limit) = (call, self.capacity.lock().cap_limit);
            if self.reply_cap(call) > limit {
                call.request.max_tokens = Some(limit);
            }
            if let Some(answer) = self.try_checked(call, estimate, is_trial).await? {
                return Ok(answer);
            }
            // The caller checks its budget between two requests.
            tokio::task::yield_now().await;
        }
    }

    /// The cap that goes out with the request, or 0.
    fn reply_cap(&self, call: ModelCall<'_>) -> u32 {
        let Backend::Http(endpoint) = &self.provider.backend else { return 0 };
        let (_, usual) = endpoint.output_bounds(call.model, call.thinking, self.max_output);
        call.request.max_tokens.or(usual).unwrap_or(0)
    }

    /// Gives nothing if the request is to be sent again with a lower cap.
    async fn try_checked(
        &self,
        call: ModelCall<'_>,
        estimate: u64,
        is_trial: bool,
    ) -> Result<Option<BilledReply>, ModelError> {
        let cap = self.reply_cap(call);
        // Probes go first, so that a budget can stop between them and lose no reply. A short conversation waits
        // for the server's first count, which may show that it needs none.
        let is_long = message_tokens(call.request.messages) > SMALLEST_DEFAULT_WINDOW;
        let mut size = Size::Fits;
        if is_long || self.capacity.lock().server == Server::Counts {
            size = Box::pin(self.measure(call, is_trial)).await?;
        }
        let answer = self.send_with_retries(call, estimate, is_trial).await?;
        // It is paid for, also if the check fails or the stage is stopped meanwhile.
        let unused = self.charge_on_drop(call, &answer);
        let count = count_of(&answer);
        self.capacity.lock().learn_from_count(count);

        // Ollama may have been restarted with another window, so it is asked each time. It also drops input to
        // make room for a growing reply.
        let is_ollama = answer.is_from_ollama || self.asked_for_window.initialized();
        if is_ollama
            && let Some(window) = Box::pin(self.ask_ollama_for_window(call.model)).await
            && count.saturating_add(answer.reply.usage.output_tokens.max(1)) > window
        {
            return Err(self.shortened(window, is_ollama));
        }
        self.check_stated_window(count)?;
        let may_be_cut = match count {
            0 => estimate_text_tokens(&call.request) > SMALLEST_DEFAULT_WINDOW,
            count => count >= LEAST_CUT_COUNT,
        };
        if matches!(size, Size::Fits | Size::Unknown)
            && (is_long || may_be_cut || is_ollama || cap > SMALL_CAP)
        {
            size = Box::pin(self.measure(call, false)).await?;
        }
        let Capacity { stopped_at, proved, .. } = *self.capacity.lock();
        match size {
            // It would fit, but for the room that the server keeps for the reply.
            Size::Counted(tokens) if count < tokens && tokens <= proved && cap > SMALL_CAP => {
                let limit = &mut self.capacity.lock().cap_limit;
                *limit = (cap / 4).clamp(SMALL_CAP, *limit);
                return Ok(None);
            }
            Size::Counted(tokens) | Size::AtLeast(tokens) if count < tokens || Some(count) == stopped_at => {
                return Err(self.shortened(tokens.max(count), is_ollama));
            }
            Size::AtLeast(_) | Size::Unknown => (call.watch)(ModelActivity::Unverified),
            Size::Fits | Size::Counted(_) => self.capacity.lock().remember(&call.request, count),
        }
        unused.cancel();
        Ok(Some(answer))
    }

    /// Fails if the request is known to be over a stated window.
    async fn measure(&self, call: ModelCall<'_>, is_trial: bool) -> Result<Size, ModelError> {
        if self.capacity.lock().server == Server::RefusesLongRequests {
            return Ok(Size::Fits);
        }
        let (needed, cap) = (self.capacity.lock().needed(&call.request), self.reply_cap(call));
        self.probe_up_to(needed, cap, call, is_trial).await?;
        let Capacity { server, stated_window, proved, .. } = *self.capacity.lock();
        let has_room = self.capacity.lock().has_room_for_reply(needed, cap);
        match server {
            Server::RefusesLongRequests => Ok(Size::Fits),
            _ if needed <= proved && has_room => Ok(Size::Fits),
            Server::DoesNotCount => {
                self.check_stated_window(estimate_text_tokens(&call.request))?;
                let fits = Some(input_tokens(&call.request) + u64::from(cap)) <= stated_window;
                Ok(if fits { Size::Fits } else { Size::Unknown })
            }
            _ if input_tokens(&call.request) > call.request.spare_tokens => Ok(Size::Unknown),
            // Only the cap is in doubt.
            _ if needed <= proved => match self.count(call, PROBE_TOKENS, is_trial).await {
                Err(error) if error.blocks_run() => Err(error),
                counted => {
                    tokio::task::yield_now().await;
                    Ok(counted.map_or(Size::Unknown, Size::Counted))
                }
            },
            Server::Unknown | Server::Counts => {
                let size = self.count_in_pieces(call, proved, is_trial).await?;
                if let Size::Counted(tokens) | Size::AtLeast(tokens) = size {
                    self.check_stated_window(tokens)?;
                }
                Ok(size)
            }
        }
    }

    async fn probe_up_to(
        &self,
        needed: u64,
        cap: u32,
        call: ModelCall<'_>,
        is_trial: bool,
    ) -> Result<(), ModelError> {
        let spare = call.request.spare_tokens;
        let next = || self.capacity.lock().next_probe(needed, cap).filter(|probe| probe.tokens <= spare);
        if next().is_none() {
            return Ok(());
        }
        let began = Instant::now();
        let mut last_failure = self.probing.lock().await;
        while let Some(probe) = next() {
            // Otherwise each call that waited would retry through the same outage in its turn.
            if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > began) {
                return Err(error.clone());
            }
            let messages = filler(probe.tokens);
            let request = Request::new(call.request.stage, "", &messages);
            match self.count(ModelCall { thinking: None, request, ..call }, probe.cap, is_trial).await {
                Err(error) if error.blocks_run() => {
                    *last_failure = Some((Instant::now(), error.clone()));
                    return Err(error);
                }
                outcome => self.capacity.lock().learn_from_probe(probe, outcome),
            }
            // The caller checks its budget between two requests.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Adds up the request without its text, and what each piece of the text adds to that.
    async fn count_in_pieces(
        &self,
        call: ModelCall<'_>,
        proved: u64,
        is_trial: bool,
    ) -> Result<Size, ModelError> {
        let count = async |piece: &pieces::Piece| {
            let request = Request { system: &piece.system, messages: &piece.messages, ..call.request };
            let counted =
                self.count(ModelCall { thinking: None, request, ..call }, PROBE_TOKENS, is_trial).await;
            tokio::task::yield_now().await;
            match counted {
                Err(error) if error.blocks_run() => Err(error),
                counted => Ok(counted.ok().filter(|count| *count > 0)),
            }
        };
        let frame = pieces::piece(&call.request, 0..0);
        let Some(base) = count(&frame).await? else { return Ok(Size::Unknown) };
        // Tools and images cannot be cut up. A count below half of the window shows that they were not cut.
        let frame_tokens = input_tokens(&Request { messages: &frame.messages, ..call.request });
        let is_frame_whole = frame_tokens <= proved || base * 2 <= proved;
        let step = proved.saturating_sub(base + pieces::SLACK).max(proved / 8);
        let mut sum = base;
        for start in (0..frame.text_tokens).step_by(step as usize) {
            // A request this far over needs no exact count.
            if sum > proved * 2 {
                return Ok(Size::AtLeast(sum));
            }
            let counted = count(&pieces::piece(&call.request, start..start + step)).await?;
            let Some(counted) = counted else { return Ok(Size::AtLeast(sum)) };
            sum = (sum + counted).saturating_sub(base + pieces::TOKENS_PER_CUT);
        }
        Ok(if is_frame_whole { Size::Counted(sum) } else { Size::AtLeast(sum) })
    }

    /// The server's count of a request whose reply is not wanted.
    async fn count(&self, call: ModelCall<'_>, cap: u32, is_trial: bool) -> Result<u64, ModelError> {
        let (request, watch) = (call.request.capped_at(Some(cap)), &without_text(call.watch));
        let estimate = estimate_tokens(&request);
        let answer = self.send_with_retries(ModelCall { request, watch, ..call }, estimate, is_trial).await?;
        let count = count_of(&answer);
        watch(ModelActivity::Wasted(self.complete(answer, estimate, &[]).usage));
        Ok(count)
    }

    fn check_stated_window(&self, tokens: u64) -> Result<(), ModelError> {
        let stated_window = self.capacity.lock().stated_window;
        let Some(window) = stated_window.filter(|window| tokens > *window) else { return Ok(()) };
        let message = format!("the request does not fit the model's window of {window} tokens");
        Err(overflow(message, tokens, Some(window) != self.configured_window))
    }

    fn shortened(&self, tokens: u64, is_ollama: bool) -> ModelError {
        let proved = self.capacity.lock().proved;
        let message = format!("the server dropped part of the request: it has read at most {proved} tokens");
        ModelError { window: Some(proved), ..overflow(message, tokens, is_ollama) }
    }
}

/// Bounded, so that a server's nonsense cannot overflow a sum.
fn count_of(answer: &BilledReply) -> u64 {
    answer.reply.usage.input_tokens.min(u32::MAX.into())
}

fn overflow(message: String, tokens: u64, is_ollama: bool) -> ModelError {
    let error = ModelError::new(ModelErrorKind::Overflow, message).with_help(if is_ollama {
        "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or shorten the prompt"
    } else {
        "give the model a larger window, or shorten the prompt"
    });
    ModelError { prompt_tokens: Some(tokens), ..error }
}

/// A conversation of at least `tokens` tokens, since " the" is one token for any tokenizer. It starts at random,
/// as some servers leave what they have cached out of their count.
fn filler(tokens: u64) -> Vec<Message> {
    let words = " the".repeat(FILLER_MESSAGE_TOKENS as usize);
    let turn = |_| {
        let text = format!("Filler {}:{words}. {}", fastrand::u16(..), super::PROBE);
        [Message::Assistant(Reply::new("OK")), Message::User(Part::only_text(text))]
    };
    (0..tokens.div_ceil(FILLER_MESSAGE_TOKENS)).flat_map(turn).skip(1).collect()
}
