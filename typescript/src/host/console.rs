//! What a workflow prints, on its way to a terminal. It may quote a model, and must not draw over a viewer.

use std::io::{self, IsTerminal, Read, Write};
use std::process::Stdio;

use callboard_engine::text::harmless;

/// The stderr to give a host: ours, through a filter if that is a terminal.
pub(super) fn stderr() -> io::Result<Stdio> {
    if !io::stderr().is_terminal() {
        return Ok(Stdio::inherit());
    }
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().name("host-console".into()).spawn(|| relay(reader, io::stderr()))?;
    Ok(writer.into())
}

fn relay(mut from: impl Read, mut to: impl Write) {
    let (mut unsent, mut buffer) = (Vec::<u8>::new(), [0; 8192]);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        unsent.extend(&buffer[..length]);
        // A read can end inside a character, or between the two halves of a line end.
        let partial = unsent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = unsent.split_off(unsent.len() - partial.max(unsent.ends_with(b"\r").into()));
        let _ = to.write_all(harmless(&String::from_utf8_lossy(&unsent)).as_bytes());
        unsent = rest;
    }
    let _ = to.write_all(harmless(&String::from_utf8_lossy(&unsent)).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_through_wherever_it_is_cut() {
        let printed = "é🦉\r\n\u{9b}2J\r".as_bytes();
        for cut in 0..printed.len() {
            let mut shown = Vec::new();
            relay(printed[..cut].chain(&printed[cut..]), &mut shown);
            assert_eq!(String::from_utf8(shown).unwrap(), "é🦉\n\\x9b2J\\x0d");
        }
    }
}
