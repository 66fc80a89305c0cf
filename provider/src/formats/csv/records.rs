//! Text into records of cells.
//!
//! The `csv` crate, and so Arrow's reader, is not used because it reads a stray or unclosed quote without complaint,
//! which merges rows, and takes a quote after a space for text.

use std::borrow::Cow;

use ferrosql_dataset::{Error, Result};
use memchr::{memchr, memchr2, memchr3};

use crate::formats::chunks::after_last_line;
use crate::formats::text::line_ends;

/// Empty ones may follow the last column, and each takes room. The search for a header sees too little to meet it.
const MAX_CELLS: usize = 1 << 20;

#[derive(Clone, Default)]
pub(super) struct Record<'a> {
    pub line: usize,
    /// Where it starts in the text.
    pub start: usize,
    pub cells: Vec<Cow<'a, str>>,
}

impl Record<'_> {
    /// The number of cells up to the last that has text.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

enum Quoted {
    /// Where its closing quote stands, and where the cell ends.
    Closed(usize, usize),
    Open,
    Stray,
}

/// What becomes of the quote that `bytes` start with, at the start of a cell.
fn quoted(bytes: &[u8], separator: u8) -> Quoted {
    let mut close = 1;
    let is_closed = loop {
        let Some(length) = memchr(b'"', &bytes[close..]) else { break false };
        close += length;
        if bytes.get(close + 1) != Some(&b'"') {
            break true;
        }
        close += 2;
    };
    let inside = if is_closed { &bytes[..close] } else { bytes };
    // Tab-separated files are often written with no quoting at all.
    if separator == b'\t' && memchr(b'\t', inside).is_some() && memchr2(b'\n', b'\r', inside).is_some() {
        return Quoted::Stray;
    }
    if !is_closed {
        return Quoted::Open;
    }
    let end = close + 1 + bytes[close + 1..].iter().take_while(|&&byte| byte == b' ').count();
    let ends_cell = |byte: &u8| [separator, b'\n', b'\r'].contains(byte);
    if bytes.get(end).is_none_or(ends_cell) { Quoted::Closed(close, end) } else { Quoted::Stray }
}

/// With one quote for each two.
fn undoubled(inside: &str) -> Cow<'_, str> {
    let (mut text, mut start) = (String::new(), 0);
    for quote in memchr::memchr_iter(b'"', inside.as_bytes()).step_by(2) {
        text.reserve(inside.len() - start);
        text.push_str(&inside[start..=quote]);
        start = quote + 2;
    }
    if start == 0 { inside.into() } else { (text + &inside[start..]).into() }
}

/// The end of the last record that is surely whole.
pub(super) fn after_last_record(bytes: &[u8], separator: u8) -> Option<usize> {
    let bytes = &bytes[..after_last_line(bytes)?];
    // Where the text outside quotes began, the search for a quote, and the last line end before that text.
    let (mut plain, mut at, mut last) = (0, 0, None);
    let last_in =
        |plain: usize, end: usize| memchr::memrchr2(b'\n', b'\r', &bytes[plain..end]).map(|at| plain + at + 1);
    while let Some(quote) = memchr(b'"', &bytes[at..]).map(|length| at + length) {
        let before = bytes[..quote].iter().rfind(|&&byte| byte != b' ');
        let starts_cell = before.is_none_or(|byte| [separator, b'\n', b'\r'].contains(byte));
        at = quote + 1;
        match if starts_cell { quoted(&bytes[quote..], separator) } else { Quoted::Stray } {
            Quoted::Open => return last_in(plain, quote).or(last),
            Quoted::Closed(_, end) => (last, plain, at) = (last_in(plain, quote).or(last), quote + end, quote + end),
            Quoted::Stray => {}
        }
    }
    Some(bytes.len())
}

/// Gives the records that have any text. After an error it goes on at the next line.
#[derive(Clone)]
pub(super) struct Records<'a> {
    text: &'a str,
    pub at: usize,
    separator: u8,
    line: usize,
    /// Whether cells without quotes lose the spaces around them.
    pub trims: bool,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, line: usize, separator: u8) -> Self {
        Self { text, at: 0, separator, line, trims: true }
    }

    /// The number of bytes that have yet to be read.
    pub fn left(&self) -> usize {
        self.text.len() - self.at
    }

    #[inline]
    fn cell(&mut self) -> Result<Cow<'a, str>> {
        let rest = &self.text[self.at..];
        let spaces = rest.bytes().take_while(|&byte| byte == b' ').count();
        if rest.as_bytes().get(spaces) == Some(&b'"') {
            if let Quoted::Closed(close, end) = quoted(&rest.as_bytes()[spaces..], self.separator) {
                let inside = &rest[spaces + 1..spaces + close];
                let is_plain = memchr3(b'"', b'\n', b'\r', inside.as_bytes()).is_none();
                self.at += spaces + end;
                self.line += if is_plain { 0 } else { line_ends(inside.as_bytes()) };
                return Ok(if is_plain { inside.into() } else { undoubled(inside) });
            }
            if self.separator != b'\t' {
                return Err(Error::corrupt(format_args!(
                    "line {}: a cell starts with a quote and does not end with one; double each quote inside a cell, \
                     or read whole lines with read_files(path, format => 'text') and cut them with split_part",
                    self.line
                )));
            }
        }
        let cell = &rest[..memchr3(self.separator, b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len())];
        self.at += cell.len();
        Ok(if self.trims { cell.trim() } else { cell }.into())
    }

    fn cells(&mut self, cells: &mut Vec<Cow<'a, str>>) -> Result<()> {
        cells.clear();
        loop {
            cells.push(self.cell()?);
            if self.text.as_bytes().get(self.at) != Some(&self.separator) {
                return Ok(());
            }
            if cells.len() == MAX_CELLS {
                return Err(Error::corrupt(format_args!("line {} has more than {MAX_CELLS} cells", self.line)));
            }
            self.at += 1;
        }
    }

    fn skip_line(&mut self) {
        let rest = &self.text.as_bytes()[self.at..];
        let end = rest.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        self.at += end.map_or(rest.len(), |end| end + 1 + usize::from(rest[end..].starts_with(b"\r\n")));
        self.line += 1;
    }

    /// Fills `record` with the next one. Returns false after the last.
    pub fn read(&mut self, record: &mut Record<'a>) -> Result<bool> {
        while self.at < self.text.len() {
            (record.line, record.start) = (self.line, self.at);
            let outcome = self.cells(&mut record.cells);
            self.skip_line();
            outcome?;
            // This is how a table of one column spells a row without a value.
            let is_meant = record.cells.len() == 1 && self.text[record.start..].starts_with('"');
            if is_meant || record.cells.iter().any(|cell| !cell.trim_ascii_start().is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
