//! Reading a file as text: by its byte order mark, else in the encoding that is named, else as UTF-8.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;

use callboard_engine::{Code, Error, HasCode, Raise, Result, limits};
use encoding_rs::{Decoder, DecoderResult, UTF_8};

const FIRST_LOOK: u64 = 4 << 20;

/// The encoding of a file that has no byte order mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Encoding {
    pub fn name(self) -> &'static str {
        self.0.name()
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        encoding_rs::Encoding::for_label_no_replacement(name.as_bytes()).map(Self).ok_or_else(|| {
            Error::new(Code::InvalidOption, format!("{name:?} is not the name of an encoding")).with_help(
                "give one such as windows-1252, windows-1251, macintosh, shift_jis, gbk or utf-16le",
            )
        })
    }
}

/// How to read a file.
pub struct Reading<'a> {
    pub encoding: Option<Encoding>,
    pub most_bytes: u64,
    /// Names the place where the text that it is given ends, such as `line 3`.
    pub place: &'a dyn Fn(&str) -> String,
    /// Is shown the start of a large file each time that has grown fourfold, and can refuse the rest.
    pub check: &'a dyn Fn(&str) -> Result<()>,
}

/// The text of an input file that holds one value, and so is within the limit on values. `-` is stdin.
pub fn read_input(path: &Path, encoding: Option<Encoding>) -> Result<String> {
    Reading::new(encoding).value(path)
}

/// The same for a file whose encoding nobody can name, such as a prompt template.
pub fn read(path: &Path) -> Result<String> {
    read_input(path, None).map_err(|error| match error.raised_as() {
        Some(Code::FileNotText) => error.with_help("save it as UTF-8 text"),
        _ => error,
    })
}

/// The text of a file, of which no more than `most_bytes` are read. Line ends are kept.
pub fn read_up_to(path: &Path, most_bytes: u64) -> Result<String> {
    Reading { most_bytes, ..Reading::new(None) }.read(path)
}

impl Reading<'_> {
    pub fn new(encoding: Option<Encoding>) -> Self {
        Self { encoding, most_bytes: limits::VALUE_BYTES as u64, place: &last_line, check: &|_| Ok(()) }
    }

    /// The text, if it is within the limit on values.
    pub fn value(&self, path: &Path) -> Result<String> {
        let text = self.read(path)?;
        limits::check_size(&name(path), text.len()).map(|()| text)
    }

    pub fn read(&self, path: &Path) -> Result<String> {
        let too_large = || {
            let message = format!("{} is over the limit of {} MiB", name(path), self.most_bytes >> 20);
            Error::new(Code::ValueTooLarge, message)
                .with_help("split it, or give the workflow its path in place of its contents")
        };
        let unreadable = |error: io::Error| {
            Error::new(Code::FileUnreadable, format!("cannot read {}: {error}", name(path)))
                .with_help("check the path, and that it is a file that you may read")
        };
        let mut source: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else if path.metadata().map_err(unreadable)?.len() > self.most_bytes {
            return Err(too_large());
        } else {
            Box::new(File::open(path).map_err(unreadable)?)
        };
        let mut decoder = self.encoding.map_or(UTF_8, |named| named.0).new_decoder();
        let mut says_utf8 = self.encoding == Some(Encoding(UTF_8));
        // A pipe or a device does not know its length.
        let (mut text, mut read, mut look_at) = (String::new(), 0, FIRST_LOOK);
        loop {
            let (wanted, mut bytes) = (look_at.min(self.most_bytes.saturating_add(1)) - read, Vec::new());
            let got = source.by_ref().take(wanted).read_to_end(&mut bytes).map_err(unreadable)? as u64;
            says_utf8 |= read == 0 && bytes.starts_with("\u{feff}".as_bytes());
            read += got;
            if read > self.most_bytes {
                return Err(too_large());
            }
            let bad_bytes = decode(&mut decoder, &bytes, &mut text, got < wanted);
            // Binary files and UTF-16 can be valid in another encoding, but they are full of these.
            if let Some(at) = text.find('\0').filter(|_| !says_utf8) {
                return Err(self.not_text(path, &text[..at], "it has a zero byte").with_help(
                    "save it as UTF-8 text, or a spreadsheet as CSV UTF-8; for UTF-16 without a byte order \
                     mark, add `--encoding utf-16le` or `utf-16be`; to keep the byte, `--encoding utf-8`",
                ));
            }
            if let Some(bad_bytes) = bad_bytes {
                let cause = format!("{bad_bytes} not valid {}", decoder.encoding().name());
                return Err(self.not_text(path, &text, &cause).with_help(
                    "if only that place is damaged, correct it; otherwise name the file's encoding with \
                     `--encoding NAME`, as in `--encoding windows-1252` for Excel's CSV",
                ));
            }
            if got < wanted {
                return Ok(text);
            }
            (self.check)(&text)?;
            look_at *= 4;
        }
    }

    fn not_text(&self, path: &Path, before: &str, cause: &str) -> Error {
        let message =
            format!("{}, {}: {cause}, so it is not text as it stands", name(path), (self.place)(before));
        Error::new(Code::FileNotText, message)
    }
}

/// Adds `bytes` to `text`. It stops before any that are malformed, and names them.
fn decode(decoder: &mut Decoder, bytes: &[u8], text: &mut String, is_last: bool) -> Option<String> {
    let mut rest = bytes;
    loop {
        text.reserve(rest.len() + 4);
        let (result, used) = decoder.decode_to_string_without_replacement(rest, text, is_last);
        match result {
            DecoderResult::InputEmpty => return None,
            DecoderResult::OutputFull => rest = &rest[used..],
            DecoderResult::Malformed(length, after) => {
                let end = used.saturating_sub(after.into());
                let bad =
                    rest[end.saturating_sub(length.into())..end].iter().map(|byte| format!(" 0x{byte:02X}"));
                let bad: String = bad.collect();
                return Some(if length == 1 {
                    format!("the byte{bad} is")
                } else {
                    format!("the bytes{bad} are")
                });
            }
        }
    }
}

/// The number of the line in which `text` ends.
pub fn last_line(text: &str) -> String {
    format!("line {}", text.matches(['\n', '\r']).count() - text.matches("\r\n").count() + 1)
}

/// The lines of `text`, whether they end in LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

/// What to call the file in a message.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "stdin".into() } else { path.display().to_string() }
}
