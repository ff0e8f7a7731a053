//! The reply that is on its way, until the transcript has it.

use callboard_sdk::{Activity, Role, TranscriptEntry};

#[derive(Default)]
pub(super) struct LiveReply {
    text: String,
    /// How many entries the transcript had when the reply was asked for, if that was seen.
    asked_after: Option<usize>,
    is_whole: bool,
    /// Whether a rate limit or a back-off holds the request.
    pub is_waiting: bool,
}

impl LiveReply {
    pub fn apply(&mut self, activity: Activity, transcript: &[TranscriptEntry]) {
        match activity {
            Activity::Waiting => *self = Self { is_waiting: true, ..Self::default() },
            Activity::Asking => *self = Self { asked_after: Some(transcript.len()), ..Self::default() },
            Activity::Text { text } if self.is_whole => *self = Self { text, ..Self::default() },
            Activity::Text { text } => self.text += &text,
            Activity::Replied => self.is_whole = true,
            _ => {}
        }
    }

    /// What has come of a reply that `transcript` lacks. The stream and the transcript are read separately, so either may be ahead.
    pub fn unsaved(&self, transcript: &[TranscriptEntry]) -> Option<String> {
        let last = transcript.iter().rposition(|entry| entry.role == Role::Assistant);
        let is_saved = last.is_some_and(|last| {
            let is_new = self.asked_after.is_none_or(|before| last >= before);
            let has_it = transcript[last].text.contains(&self.text);
            if self.is_whole { is_new || has_it } else { is_new && has_it }
        });
        let missed = if self.asked_after.is_none() { "…" } else { "" };
        (!is_saved && !self.text.is_empty()).then(|| format!("{missed}{}", self.text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_shows_once_whichever_way_it_comes_first() {
        let reply = |text: &str| -> TranscriptEntry {
            serde_json::from_value(serde_json::json!({"role": "assistant", "text": text, "timestamp": 0}))
                .unwrap()
        };
        let piece = |text: &str| Activity::Text { text: text.into() };
        let (before, after) = ([reply("ok then")], [reply("ok then"), reply("ok now")]);
        let mut live = LiveReply::default();
        live.apply(piece("late"), &before);
        assert_eq!(live.unsaved(&before).unwrap(), "…late");
        live.apply(Activity::Asking, &before);
        live.apply(piece("ok"), &before);
        assert_eq!((live.unsaved(&before).unwrap(), live.unsaved(&after)), ("ok".into(), None));
        live.apply(piece(" now"), &before);
        live.apply(Activity::Replied, &before);
        assert_eq!((live.unsaved(&before).unwrap(), live.unsaved(&after)), ("ok now".into(), None));
    }
}
