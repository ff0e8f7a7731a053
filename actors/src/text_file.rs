//! Text files as people save them: UTF-8 or UTF-16, with or without a byte order mark, or Windows-1252.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use callboard_engine::{Error, Result, limits};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const FIRST_LOOK: u64 = 4 << 20;

/// The text of a file that holds one value, and so is within the limit on values. `-` is stdin.
pub fn read(path: &Path) -> Result<String> {
    let text = read_up_to(path, limits::VALUE_BYTES as u64)?;
    limits::check_size(&name(path), text.len()).map(|()| text)
}

/// The text of a file, of which no more than `most_bytes` are read. `-` is stdin. Line ends are kept.
pub fn read_up_to(path: &Path, most_bytes: u64) -> Result<String> {
    read_checking(path, most_bytes, |_| Ok(()))
}

/// The same for a file that may be far too large to hold. `check` is shown its start each time that has
/// grown fourfold, and can refuse the file without the rest being read.
pub(crate) fn read_checking(
    path: &Path,
    most_bytes: u64,
    check: impl Fn(&str) -> Result<()>,
) -> Result<String> {
    let too_large = || {
        Error::usage(
            "VALUE_TOO_LARGE",
            format!("{} is over the limit of {} MiB", name(path), most_bytes >> 20),
        )
        .with_help("split it, or give the workflow its path in place of its contents")
    };
    let unreadable = |error: io::Error| {
        Error::usage("FILE_UNREADABLE", format!("cannot read {}: {error}", name(path)))
            .with_help("check the path, and that it is a file that you may read")
    };
    let mut source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else if path.metadata().map_err(unreadable)?.len() > most_bytes {
        return Err(too_large());
    } else {
        Box::new(File::open(path).map_err(unreadable)?)
    };
    let not_text = || {
        Error::usage("FILE_NOT_TEXT", format!("{} is not text, or is damaged", name(path)))
            .with_help("save it as UTF-8 text")
    };
    // A pipe or a device does not know its length.
    let (mut bytes, mut look_at) = (Vec::new(), FIRST_LOOK);
    loop {
        let wanted = look_at.min(most_bytes.saturating_add(1)) - bytes.len() as u64;
        let got = source.by_ref().take(wanted).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() as u64 > most_bytes {
            return Err(too_large());
        }
        if (got as u64) < wanted {
            return decode(&bytes).ok_or_else(not_text);
        }
        if most_bytes > limits::VALUE_BYTES as u64 {
            check(&decode_start(&bytes).ok_or_else(not_text)?)?;
        }
        look_at *= 4;
    }
}

/// Like [`decode`], for bytes that may end in the middle of a character.
fn decode_start(bytes: &[u8]) -> Option<String> {
    let cut = str::from_utf8(bytes).err().filter(|error| error.error_len().is_none());
    let end = cut.map_or(bytes.len(), |error| error.valid_up_to());
    (0..4).find_map(|less| decode(&bytes[..end - less]))
}

/// The text that `bytes` hold, without a byte order mark, or nothing if they are not text.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).or_else(|| Some((guess(bytes)?, 0)))?;
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    // Only UTF-8 is sure enough to be believed when the result holds control characters.
    let binary = |c: char| c < ' ' && !matches!(c, '\t'..='\r' | '\x1a' | '\x1b');
    (encoding == UTF_8 || !text.contains(binary)).then(|| text.trim_start_matches('\u{feff}').to_owned())
}

/// The lines of `text`, whether they end in LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

/// What to call the file in a message.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "stdin".into() } else { path.display().to_string() }
}

fn guess(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = &bytes[..bytes.len().min(4096)];
    let zeros = |offset| start.iter().skip(offset).step_by(2).filter(|byte| **byte == 0).count();
    // In UTF-16, half of each ASCII character is zero.
    let mostly = |zeros: usize, others: usize| zeros * 4 > start.len() && zeros > others * 4;
    match (zeros(0), zeros(1)) {
        (even, odd) if mostly(odd, even) => Some(UTF_16LE),
        (even, odd) if mostly(even, odd) => Some(UTF_16BE),
        (even, odd) if (even + odd) * 2 > start.len() => None,
        _ if std::str::from_utf8(bytes).is_ok() => Some(UTF_8),
        _ => Some(WINDOWS_1252),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        let text = "café “au lait” €3\r\n";
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        let marked = format!("\u{feff}{text}");
        for bytes in [
            text.as_bytes().to_vec(),
            marked.as_bytes().to_vec(),
            utf16(text, u16::to_le_bytes),
            utf16(text, u16::to_be_bytes),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            WINDOWS_1252.encode(text).0.to_vec(),
        ] {
            assert_eq!(decode(&bytes).as_deref(), Some(text), "{bytes:?}");
        }
    }

    #[test]
    fn what_is_not_text_is_refused() {
        for bytes in
            [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], b"\xff\xfea\0b", b"\xff\xfe\0\0a\0\0\0", &[0; 64]]
        {
            assert_eq!(decode(bytes), None, "{bytes:?}");
        }
    }
}
