//! A text file as chunks of whole records, which can be parsed side by side.

use std::io::Read;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use ferrosql_dataset::{Error, ErrorKind, OpenFile, Result};

use super::text::{line_ends, not_utf8};
use super::unpack::{Bytes, mistaken, unpacked};

/// Chunks start small, so that the first rows come soon, and grow as far as a core's cache holds them.
const FIRST_BYTES: usize = 64 << 10;
const USUAL_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 64 << 20;

pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    /// The line on which it starts.
    pub line: usize,
}

impl Chunk {
    pub fn text(&self) -> Result<&str> {
        simdutf8::compat::from_utf8(&self.bytes).map_err(|error| not_utf8(self.line_at(error.valid_up_to())))
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.line + line_ends(&self.bytes[..offset])
    }
}

pub(crate) struct Chunks {
    input: Bytes,
    /// What has been read, of which so much has been taken.
    held: Vec<u8>,
    taken: usize,
    has_ended: bool,
    size: usize,
    /// The line on which the next chunk starts.
    pub line: usize,
}

impl Chunks {
    /// The text is UTF-8, unless a byte-order mark or else `encoding` says otherwise.
    pub fn open(file: &OpenFile, encoding: Option<&'static Encoding>) -> Result<Self> {
        let mut decoding = DecodeReaderBytesBuilder::new();
        decoding.encoding(encoding.filter(|&encoding| encoding != encoding_rs::UTF_8));
        let input = Box::new(decoding.bom_override(true).utf8_passthru(true).strip_bom(true).build(unpacked(file)?));
        let mut chunks = Self { input, held: Vec::new(), taken: 0, has_ended: false, size: FIRST_BYTES, line: 1 };
        match chunks.peek(FIRST_BYTES)?.0 {
            start if let Some(error) = mistaken(start) => Err(error),
            [0, ..] | [_, 0, ..] => Err(Error::corrupt(
                "line 1 has zero bytes; if it is UTF-16 without a byte-order mark, read it with encoding => 'utf-16le'",
            )),
            _ => Ok(chunks),
        }
    }

    /// At least so many of the next bytes or else all, and whether they are all.
    pub fn peek(&mut self, count: usize) -> Result<(&[u8], bool)> {
        if !self.has_ended && self.held.len() - self.taken < count {
            self.held.drain(..std::mem::take(&mut self.taken));
            let missing = count - self.held.len();
            self.held.reserve_exact(missing);
            self.has_ended = self.input.by_ref().take(missing as u64).read_to_end(&mut self.held)? < missing;
        }
        Ok((&self.held[self.taken..], self.has_ended))
    }

    /// The first `count` of the bytes that have been peeked at. Whichever is smaller is copied: they or the rest.
    pub fn split(&mut self, count: usize) -> Chunk {
        let bytes = if self.taken == 0 && count > self.held.len() / 2 {
            let rest = self.held.split_off(count);
            std::mem::replace(&mut self.held, rest)
        } else {
            self.taken += count;
            self.held[self.taken - count..self.taken].to_vec()
        };
        let chunk = Chunk { bytes, line: self.line };
        self.line = chunk.line_at(count);
        chunk
    }

    /// `cut` is shown the next bytes and whether they are the last. It tells how many to take, unless it needs more.
    pub fn next(&mut self, mut cut: impl FnMut(&[u8], bool) -> Option<usize>) -> Result<Option<Chunk>> {
        // After a small cut, what is left is worth showing before more is read.
        let mut wanted = Some(self.held.len() - self.taken).filter(|&left| left > self.size / 2).unwrap_or(self.size);
        self.size = USUAL_BYTES.min(2 * self.size);
        loop {
            let (bytes, is_last) = self.peek(wanted)?;
            if bytes.is_empty() {
                return Ok(None);
            }
            if let Some(count) = cut(bytes, is_last).or(is_last.then_some(bytes.len())) {
                return Ok(Some(self.split(count)));
            }
            if wanted >= MAX_RECORD_BYTES {
                let (line, limit) = (self.line, MAX_RECORD_BYTES >> 20);
                let why = format!("the record from line {line} on is longer than {limit} MiB, or is never closed");
                return Err(Error::new(ErrorKind::Unsupported, why));
            }
            wanted = MAX_RECORD_BYTES.min(2 * wanted);
        }
    }
}

/// The end of the last line that is surely whole. A line feed may follow a carriage return that ends `bytes`.
pub(crate) fn after_last_line(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).map(|end| end + 1)
}
