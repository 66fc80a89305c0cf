//! A tar's bytes, from a plain or a compressed file. The first bytes tell which, whatever the name.

use std::io::{self, BufRead, BufReader, Read};

use ferrosql_dataset::limits::check_ratio;
use ferrosql_dataset::{Error, FileReader, Location, OpenFile, Result, runtime};

use crate::formats::unpack::{self, is_packed, unpacker};

/// A compressed tar may unpack to this many times its size, plus an allowance. One of tiny members needs about 100.
const MAX_RATIO: u64 = 250;
/// Several small members come in one read, and little of a large one is read for nothing.
const PLAIN_BUFFER_BYTES: usize = 16 << 10;
const UNPACKED_BUFFER_BYTES: usize = 256 << 10;

enum Bytes {
    Plain(BufReader<FileReader>),
    Unpacked(BufReader<unpack::Bytes>),
}

pub(super) struct Input {
    bytes: Bytes,
    position: u64,
    pub file: OpenFile,
}

impl Input {
    pub fn open(tar: &Location) -> Result<Self> {
        let file = OpenFile::open(tar)?;
        let mut stored = BufReader::with_capacity(PLAIN_BUFFER_BYTES, file.reader());
        let bytes = if is_packed(stored.fill_buf()?) {
            Bytes::Unpacked(BufReader::with_capacity(UNPACKED_BUFFER_BYTES, unpacker(stored, file.size(), MAX_RATIO)?))
        } else {
            Bytes::Plain(stored)
        };
        Ok(Self { bytes, position: 0, file })
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.bytes, Bytes::Plain(_))
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn truncated(&self) -> Error {
        let end = if self.is_plain() { self.file.size() } else { self.position };
        Error::corrupt(format_args!("it is truncated: it ends at byte {end}, inside a member"))
    }

    /// Refuses a place that the file cannot or may not reach, before anything is read or allocated for it.
    fn check_reach(&self, position: u64) -> Result<()> {
        if self.is_plain() && position > self.file.size() {
            Err(self.truncated())
        } else {
            check_ratio(self.file.size(), position, MAX_RATIO)?;
            runtime::check_stop()
        }
    }

    /// Only a plain file can go back.
    pub fn advance_to(&mut self, position: u64) -> Result<()> {
        self.check_reach(position)?;
        if let Bytes::Plain(file) = &mut self.bytes {
            file.seek_relative(position as i64 - self.position as i64)?;
            self.position = position;
        } else if position > self.position {
            let distance = position - self.position;
            io::copy(&mut self.by_ref().take(distance), &mut io::sink())?;
        }
        if self.position == position { Ok(()) } else { Err(self.truncated()) }
    }

    /// The next `size` bytes, to be read as the caller likes.
    pub fn member(&mut self, size: u64) -> Result<impl Read + '_> {
        self.check_reach(self.position.saturating_add(size))?;
        Ok(self.take(size))
    }

    pub fn read_bytes(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(size as usize);
        self.member(size)?.read_to_end(&mut bytes)?;
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(self.truncated()) }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.bytes {
            Bytes::Plain(file) => file.read(buffer)?,
            Bytes::Unpacked(stream) => stream.read(buffer)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}
