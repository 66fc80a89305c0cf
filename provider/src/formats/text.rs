//! From a file's bytes to its text and lines.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use ferrosql_dataset::{Error, Result};
use memchr::memchr_iter;

/// UTF-8, or what a byte-order mark says.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    match UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let valid = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            let line = 1 + line_ends(valid.as_bytes());
            Err(Error::corrupt(format_args!("line {line} is not UTF-8; save the file as UTF-8")))
        }
    }
}

pub(crate) fn not_utf8(line: usize) -> Error {
    Error::corrupt(format_args!(
        "line {line} is not UTF-8; save the file as UTF-8, or give read_files an encoding, such as 'cp1252'"
    ))
}

/// Lines end with LF, CRLF or CR.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

pub(crate) fn line_ends(text: &[u8]) -> usize {
    let alone = memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', text).count() + alone.count()
}

/// A value for a message: short, and with no control character left in it.
pub(crate) fn quoted(value: &str) -> String {
    const SHOWN: usize = 120;
    let shown = |letter: char| if letter.is_control() { letter.escape_debug().collect() } else { letter.to_string() };
    let start: String = value.chars().take(SHOWN).map(shown).collect();
    format!("'{start}{}'", if value.chars().nth(SHOWN).is_some() { "…" } else { "" })
}
