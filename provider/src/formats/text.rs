//! From a file's bytes to its text and lines.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use ferrosql_dataset::{Error, Result};

/// UTF-8, or what a byte-order mark says.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    match UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let line = 1 + line_ends(text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default());
            Err(Error::argument(format_args!("line {line} is not UTF-8; save the file as UTF-8")))
        }
    }
}

/// Lines end with LF, CRLF or CR.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

pub(crate) fn line_ends(text: &str) -> usize {
    lines(text).count() - 1
}

/// A value for a message: short, and with no control character left in it.
pub(crate) fn quoted(value: &str) -> String {
    const SHOWN: usize = 120;
    let shown = |letter: char| if letter.is_control() { letter.escape_debug().collect() } else { letter.to_string() };
    let start: String = value.chars().take(SHOWN).map(shown).collect();
    format!("'{start}{}'", if value.chars().nth(SHOWN).is_some() { "…" } else { "" })
}
