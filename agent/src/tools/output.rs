//! Keeps what a tool says free of secrets and within the cap.

use base64::prelude::{BASE64_STANDARD, Engine};
use callboard_engine::message::Part;
use callboard_sdk::ToolOutput;

use crate::secrets::Secrets;
use crate::window::cut_middle;

pub(super) const MOST_LINES: usize = 3000;
pub(super) const MOST_BYTES: usize = 50_000;
/// Left free by tools that stop early, for the note that says so.
const NOTE_BYTES: usize = 500;
/// Providers take 5 MB of base64.
pub(super) const LARGEST_IMAGE: usize = 3_750_000;

pub(crate) fn tidy(mut output: ToolOutput, secrets: &Secrets) -> ToolOutput {
    for part in &mut output.content {
        if let Part::Text(text) = part {
            *text = cap(secrets.mask(std::mem::take(text)));
        }
    }
    output
}

fn cap(text: String) -> String {
    let mut ends = text.match_indices('\n').map(|(at, _)| at);
    let text = match (ends.nth(MOST_LINES / 2), ends.nth_back(MOST_LINES / 2)) {
        (Some(head), Some(tail)) => {
            format!("{}\n[{} lines were cut here to fit]{}", &text[..head], ends.count() + 1, &text[tail..])
        }
        _ => text,
    };
    if text.len() > MOST_BYTES { cut_middle(&text, MOST_BYTES) } else { text }
}

/// Collects lines until the cap is reached.
#[derive(Default)]
pub(super) struct CappedOutput {
    text: String,
    pub lines: usize,
}

impl CappedOutput {
    /// Says whether there was room.
    pub fn push(&mut self, line: &str) -> bool {
        let fits = self.lines + 1 < MOST_LINES && self.text.len() + line.len() < MOST_BYTES - NOTE_BYTES;
        if fits {
            self.text += line;
            self.text.push('\n');
            self.lines += 1;
        }
        fits
    }

    /// The lines and a last note, or `if_empty`.
    pub fn finish(self, note: Option<String>, if_empty: &str) -> ToolOutput {
        ToolOutput::text(match note {
            Some(note) => format!("{}[{note}]", self.text),
            None if self.lines == 0 => if_empty.to_owned(),
            None => self.text,
        })
    }
}

/// One line of a file for showing. It is masked before it is cut, so that no part of a secret is left.
pub(super) fn shown_line(bytes: &[u8], longest: usize, secrets: &Secrets) -> String {
    let mut line = secrets.mask(String::from_utf8_lossy(bytes).trim_end_matches(['\n', '\r']).to_owned());
    if line.len() > longest {
        line.truncate(line.floor_char_boundary(longest));
        line += " [line cut]";
    }
    line
}

/// The media type of a picture that providers accept, from its first bytes.
pub(super) fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// A picture from elsewhere, unless a provider would refuse it, and with it every later request.
pub(crate) fn encoded_image(data: String) -> Option<Part> {
    let bytes = BASE64_STANDARD.decode(&data).ok().filter(|bytes| bytes.len() <= LARGEST_IMAGE)?;
    Some(Part::Image { mime_type: image_type(&bytes)?.into(), data })
}

pub(super) fn image(mime_type: &str, bytes: &[u8]) -> super::Outcome {
    if bytes.len() > LARGEST_IMAGE {
        return Err(format!("The image is larger than the limit of {LARGEST_IMAGE} bytes."));
    }
    let image = Part::Image { mime_type: mime_type.into(), data: BASE64_STANDARD.encode(bytes) };
    Ok(ToolOutput::new(vec![image]))
}
