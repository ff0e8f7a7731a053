//! Splits a stream of bytes into the data of server-sent events.

use callboard_engine::limits::VALUE_BYTES;

use crate::ModelError;

#[derive(Default)]
pub(super) struct Events {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    data: String,
}

impl Events {
    /// Gives each finished event to `take`, until that says that it was the last.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        mut take: impl FnMut(&str) -> Result<bool, ModelError>,
    ) -> Result<bool, ModelError> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.len() + self.data.len() > 2 * VALUE_BYTES {
                return Err(ModelError::too_large());
            }
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = self.line.trim_ascii_end();
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data += &String::from_utf8_lossy(data);
                self.data.push('\n');
            } else if line.is_empty() {
                let data = self.data.trim();
                if !data.is_empty() && take(data)? {
                    return Ok(true);
                }
                self.data.clear();
            }
            self.line.clear();
        }
        Ok(false)
    }

    /// Takes a last event that no blank line followed. Half an event fails to parse, as it should.
    pub fn end(&mut self, take: impl FnMut(&str) -> Result<bool, ModelError>) -> Result<bool, ModelError> {
        self.feed(b"\n\n", take)
    }
}
