//! The members of a tar, one after the other.
//!
//! `tar::Archive` would read a long name of any size into memory, and hides the header that a cell is checked by.

use std::io::{self, Read};

use ferrosql_dataset::{Error, Result};
use tar::{EntryType, Header, PaxExtensions};

use super::input::Input;
use crate::formats::text::quoted;

const BLOCK: u64 = 512;
const MAX_NAME_BYTES: usize = 4096;
/// Extended attributes share a PAX record with the name.
const MAX_RECORD_BYTES: u64 = 1 << 20;

pub(super) struct Member {
    pub name: String,
    pub header: [u8; BLOCK as usize],
    pub offset: u64,
    pub size: u64,
}

pub(super) struct Archive {
    pub input: Input,
    next_header: u64,
    /// Whether the last block was one of zeros, as a tar ends.
    pub is_closed: bool,
}

impl Archive {
    pub fn new(input: Input) -> Self {
        Self { input, next_header: 0, is_closed: false }
    }

    /// The next regular file, whose bytes `input` then stands at. Tars that were joined end to end read as one.
    pub fn next(&mut self) -> Result<Option<Member>> {
        let (mut long_name, mut long_size) = (None, None);
        while let Some(block) = self.header()? {
            let header = Header::from_byte_slice(&block);
            let (offset, kind) = (self.next_header, header.entry_type());
            let size = long_size.take().map_or_else(|| header.entry_size(), Ok).map_err(Error::corrupt)?;
            let size = if kind.is_dir() { 0 } else { size };
            self.next_header = offset.saturating_add(size.div_ceil(BLOCK).saturating_mul(BLOCK));
            match kind {
                EntryType::GNULongName => long_name = self.record(size)?.split(|&byte| byte == 0).next().map(Vec::from),
                EntryType::XHeader => {
                    for entry in PaxExtensions::new(&self.record(size)?).flatten() {
                        match entry.key_bytes() {
                            b"path" => long_name = Some(entry.value_bytes().to_vec()),
                            b"size" => long_size = entry.value().ok().and_then(|size| size.parse().ok()),
                            key if key.starts_with(b"GNU.sparse.") => return Err(Error::argument(SPARSE)),
                            _ => {}
                        }
                    }
                }
                EntryType::XGlobalHeader | EntryType::GNULongLink => {}
                EntryType::GNUSparse => return Err(Error::argument(SPARSE)),
                _ => {
                    let name = name_of(long_name.take().unwrap_or_else(|| header.path_bytes().into_owned()))?;
                    if kind.is_hard_link() || kind.is_symlink() {
                        let fix = "make the tar with --dereference --hard-dereference";
                        return Err(Error::argument(format_args!("the member {} is a link; {fix}", quoted(&name))));
                    } else if kind.is_file() && !name.ends_with('/') {
                        return Ok(Some(Member { name, header: block, offset, size }));
                    }
                }
            }
        }
        Ok(None)
    }

    fn header(&mut self) -> Result<Option<[u8; BLOCK as usize]>> {
        let mut block = [0; BLOCK as usize];
        loop {
            self.input.advance_to(self.next_header)?;
            let start = self.next_header;
            let outcome = self.input.read_exact(&mut block);
            match outcome {
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error.into()),
                Err(_) if start == 0 => return Err(Error::corrupt("it is too short to be a tar file")),
                Err(_) if self.input.position() == start || self.is_closed => return Ok(None),
                Err(_) => return Err(self.input.truncated()),
                Ok(()) => self.next_header += BLOCK,
            }
            self.is_closed = block == [0; BLOCK as usize];
            if !self.is_closed {
                return match (is_intact(&block), start) {
                    (true, _) => Ok(Some(block)),
                    (false, 0) => Err(Error::corrupt("it is not a tar file, or one compressed with gzip or zstd")),
                    (false, _) => Err(Error::corrupt(format_args!("the tar header at byte {start} is damaged"))),
                };
            }
        }
    }

    fn record(&mut self, size: u64) -> Result<Vec<u8>> {
        if size > MAX_RECORD_BYTES {
            return Err(Error::corrupt(format_args!("a member's name or attributes take {size} bytes")));
        }
        self.input.read_bytes(size)
    }
}

const SPARSE: &str = "it holds sparse members; make the tar without --sparse";

fn is_intact(block: &[u8]) -> bool {
    let mut header = Header::from_byte_slice(block).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    stated.is_some() && stated == header.cksum().ok()
}

fn name_of(bytes: Vec<u8>) -> Result<String> {
    let refuse = |bytes: &[u8], why| {
        Error::argument(format_args!("the name of the member {} {why}", quoted(&String::from_utf8_lossy(bytes))))
    };
    if bytes.len() > MAX_NAME_BYTES {
        return Err(refuse(&bytes, "is over 4,096 bytes long"));
    }
    String::from_utf8(bytes).map_err(|error| refuse(error.as_bytes(), "is not UTF-8"))
}
