//! Finds the objects of a JSON file: on lines of their own, one after another, or in an array.

use std::ops::Range;

use ferrosql_dataset::{Error, Result};
use memchr::memmem;

use crate::formats::chunks::{Chunk, Chunks};
use crate::formats::text::quoted;

/// Whole objects, with spaces or commas between them.
pub(crate) struct Objects {
    pub chunk: Chunk,
    /// Whether each has a line of its own.
    pub(super) are_lines: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Lines,
    Sequence,
    InArray,
    /// Before or after an array of rows.
    Outside,
}

pub(crate) struct Framing {
    chunks: Chunks,
    place: Place,
    field: Option<Search>,
}

/// Looks for the array under one key of a document.
struct Search {
    key: String,
    depth: isize,
    is_at_key: bool,
    has_found: bool,
}

/// The brackets and the strings, which start with a quote. A string that is not closed ends them, as an empty span.
fn marks(bytes: &[u8]) -> impl Iterator<Item = (u8, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + bytes.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'[' | b']' | b'{' | b'}'))?;
        at = start + 1;
        let mut is_in_string = bytes[start] == b'"';
        while is_in_string {
            let Some(length) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) else {
                at = usize::MAX;
                return Some((b'"', start..start));
            };
            let is_escape = bytes[at + length] == b'\\';
            at += length + 1 + usize::from(is_escape);
            is_in_string = is_escape;
        }
        Some((bytes[start], start..at))
    })
}

fn depth_change(mark: u8) -> isize {
    isize::from(matches!(mark, b'[' | b'{')) - isize::from(matches!(mark, b']' | b'}'))
}

/// The end of the last whole value, or else where a bracket closes what was open before, and which of the two.
fn whole_values(bytes: &[u8]) -> Option<(usize, bool)> {
    let (mut depth, mut end) = (0, None);
    for (mark, span) in marks(bytes).filter(|(mark, _)| *mark != b'"') {
        depth += depth_change(mark);
        match depth {
            0 => end = Some((span.end, false)),
            ..0 => return Some((span.start, true)),
            _ => {}
        }
    }
    end
}

impl Search {
    /// How much of `bytes` has been gone through, and whether that ends with the array's opening bracket.
    fn advance(&mut self, bytes: &[u8]) -> Option<(usize, bool)> {
        for (mark, span) in marks(bytes) {
            match mark {
                b'"' if span.is_empty() => return (span.start > 0).then_some((span.start, false)),
                b'"' if self.depth == 1 => {
                    self.is_at_key = serde_json::from_slice::<String>(&bytes[span]).is_ok_and(|key| key == self.key);
                }
                b'[' if self.depth == 1 && self.is_at_key => {
                    self.has_found = true;
                    return Some((span.end, true));
                }
                _ => self.depth += depth_change(mark),
            }
        }
        Some((bytes.len(), false))
    }
}

impl Framing {
    pub fn new(mut chunks: Chunks, field: Option<&str>) -> Result<Self> {
        let start = chunks.peek(0)?.0.trim_ascii_start();
        let first_line = memchr::memchr2(b'\n', b'\r', start).map(|end| start[..end].trim_ascii_end());
        let place = match (start.first(), first_line.and_then(<[u8]>::last)) {
            _ if field.is_some() => Place::Outside,
            (Some(b'['), _) => Place::Outside,
            (_, Some(b'{' | b'[' | b',' | b':')) => Place::Sequence,
            _ => Place::Lines,
        };
        let field = field.map(|key| Search { key: key.to_owned(), depth: 0, is_at_key: false, has_found: false });
        Ok(Self { chunks, place, field })
    }

    pub fn next(&mut self) -> Result<Option<Objects>> {
        if self.place == Place::Outside && !self.enter_array()? {
            return Ok(None);
        }
        let (place, mut closes) = (self.place, false);
        let chunk = self.chunks.next(|bytes, is_last| match place {
            Place::InArray => whole_values(bytes).map(|(end, is_closed)| {
                closes = is_closed;
                end
            }),
            _ if is_last => None,
            Place::Lines if let Some(end) = memmem::rfind(bytes, b"\n{") => Some(end + 1),
            // A stray bracket is for the parser to report.
            _ => whole_values(bytes).map(|(end, is_stray)| end + usize::from(is_stray)),
        })?;
        if closes {
            self.place = Place::Outside;
            if self.chunks.split(1).bytes != b"]" {
                return Err(self.invalid("a brace closes its array"));
            }
        } else if chunk.is_none() && place == Place::InArray {
            return Err(self.invalid("it ends before its array is closed"));
        }
        Ok(chunk.map(|chunk| Objects { chunk, are_lines: place == Place::Lines }))
    }

    fn invalid(&self, why: &str) -> Error {
        Error::corrupt(format_args!("line {} is not valid JSON: {why}", self.chunks.line))
    }

    /// Goes past the opening bracket of the next array of rows, if there is one.
    fn enter_array(&mut self) -> Result<bool> {
        let (mut has_entered, mut is_stray) = (false, false);
        while !has_entered {
            let passed = self.chunks.next(|bytes, _| {
                let end;
                (end, has_entered) = match (&mut self.field, bytes.trim_ascii_start()) {
                    (Some(search), _) => search.advance(bytes)?,
                    (None, rest) => {
                        is_stray = rest.first().is_some_and(|first| *first != b'[');
                        (bytes.len() - rest.len().saturating_sub(1), !rest.is_empty())
                    }
                };
                Some(end)
            })?;
            match (passed, &self.field) {
                _ if is_stray => return Err(self.invalid("something follows its array")),
                (Some(_), _) => {}
                (None, Some(search)) if search.depth != 0 => return Err(self.invalid("it ends before it is closed")),
                (None, Some(Search { has_found: false, key, .. })) => {
                    return Err(Error::argument(format_args!("it has no array under the key {}", quoted(key))));
                }
                (None, _) => return Ok(false),
            }
        }
        self.place = Place::InArray;
        Ok(true)
    }
}
