//! A tar's bytes, from a plain or a compressed file. The first bytes tell which, whatever the name.

use std::io::{self, BufRead, BufReader, Read};

use ferrosql_dataset::{Error, ErrorKind, FileReader, Location, OpenFile, Result};
use flate2::bufread::MultiGzDecoder;

use crate::import::work::Stop;

/// A compressed tar may unpack to this many times its size, plus the allowance. One of tiny members needs about 100.
const MAX_RATIO: u64 = 250;
const ALLOWANCE_BYTES: u64 = 64 << 20;
/// Several small members come in one read, and little of a large one is read for nothing.
const PLAIN_BUFFER_BYTES: usize = 16 << 10;
const UNPACKED_BUFFER_BYTES: usize = 256 << 10;

enum Bytes {
    Plain(BufReader<FileReader>),
    Unpacked(BufReader<Box<dyn Read>>),
}

pub(super) struct Input {
    bytes: Bytes,
    position: u64,
    pub file: OpenFile,
    stop: Stop,
}

impl Input {
    pub fn open(tar: &Location, stop: Stop) -> Result<Self> {
        let file = OpenFile::open(tar)?;
        let mut stored = BufReader::with_capacity(PLAIN_BUFFER_BYTES, file.reader());
        let unpacked =
            |decoder: Box<dyn Read>| Bytes::Unpacked(BufReader::with_capacity(UNPACKED_BUFFER_BYTES, decoder));
        let bytes = match stored.fill_buf()? {
            [0x1f, 0x8b, ..] => unpacked(Box::new(MultiGzDecoder::new(stored))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => unpacked(Box::new(zstd::Decoder::with_buffer(stored)?)),
            _ => Bytes::Plain(stored),
        };
        Ok(Self { bytes, position: 0, file, stop })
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
        } else if position > ALLOWANCE_BYTES.saturating_add(self.file.size().saturating_mul(MAX_RATIO)) {
            let message = format!("it unpacks to over {MAX_RATIO} times its size; if you trust it, unpack it first");
            Err(Error::new(ErrorKind::Unsupported, message))
        } else {
            self.stop.check()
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
            // Under a kind of its own, an early end is not taken for the end of the tar.
            Bytes::Unpacked(stream) => stream.read(buffer).map_err(|error| {
                let is_of_the_file = error.raw_os_error().is_some() || Error::within(&error).is_some();
                if is_of_the_file {
                    error
                } else {
                    io::Error::other(Error::corrupt(format_args!("it is truncated or damaged: {error}")))
                }
            })?,
        };
        self.position += count as u64;
        Ok(count)
    }
}
