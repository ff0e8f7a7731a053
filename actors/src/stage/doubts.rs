//! Flagging what casts doubt on a stage's answer.
//!
//! No message names its stage, so that a thousand stages with one cause add one line to the run's warnings.

use callboard_engine::Code;
use callboard_engine::prompt::{self, MaxOutput};
use callboard_sdk::OutputMode;
use callboard_sdk::runtime::Purpose;

use super::StageSession;

impl StageSession {
    /// The limits at which the workflow will get `text` cut off, if it will.
    pub(super) fn output_cut(&self, text: &str) -> Option<MaxOutput> {
        let (work, options) = (&self.context.work, &self.context.work.options);
        let gets_text = work.purpose == Purpose::Prompt && options.output_mode != Some(OutputMode::FileOnly);
        let max = options.max_output.unwrap_or_default();
        (gets_text && prompt::truncate(text, max) != text).then_some(max)
    }

    /// `text` is the answer, or blank if that is structured.
    pub(super) fn flag_answer(&self, text: &str) {
        for tool in self.conversation.failing_tools() {
            self.context.flag(Code::ToolFailing, &format!("the tool {tool:?} kept failing"));
        }
        if let Some(MaxOutput { bytes, lines, .. }) = self.output_cut(text) {
            let message =
                format!("the workflow got an answer cut to `maxOutput`: {bytes} bytes, {lines} lines");
            self.context.flag(Code::OutputCut, &message);
        }
    }
}
