use std::fs::File;
use std::io::Write;

use bytes::Bytes;
use ferrosql_dataset::{Error, Result};
use memmap2::Mmap;
use tempfile::{SpooledData, SpooledTempFile};

/// More than this goes to a temporary file, which the kernel pages in and out.
pub(super) const BYTES_IN_MEMORY: usize = 64 << 20;

/// A fingerprint, a checksum and this end. A stream ends with zeros.
const TRAILER_BYTES: usize = 24;
pub(super) const TRAILER_END: [u8; 8] = *b"row list";

/// The bytes of a row list. Other processes can map the same file.
pub enum Storage {
    Memory(Bytes),
    /// It is never written again.
    File(File),
}

impl Storage {
    pub(super) fn bytes(&self) -> Result<Bytes> {
        Ok(self.parts()?.0)
    }

    /// The stream, and the trailer that a list from the cache has.
    pub(super) fn parts(&self) -> Result<(Bytes, Bytes)> {
        let mut bytes = match self {
            Self::Memory(bytes) => bytes.clone(),
            // SAFETY: nothing changes the file.
            Self::File(file) => Bytes::from_owner(unsafe { Mmap::map(file) }?),
        };
        let trailer_bytes = if bytes.ends_with(&TRAILER_END) { TRAILER_BYTES } else { 0 };
        let trailer = bytes.split_off(bytes.len().saturating_sub(trailer_bytes));
        Ok((bytes, trailer))
    }
}

pub(super) struct Spool(SpooledTempFile);

impl Spool {
    pub fn new() -> Self {
        Self(SpooledTempFile::new(BYTES_IN_MEMORY))
    }

    pub fn finish(self) -> Storage {
        match self.0.into_inner() {
            SpooledData::InMemory(cursor) => Storage::Memory(cursor.into_inner().into()),
            SpooledData::OnDisk(file) => Storage::File(file),
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes).map_err(|error| {
            let kind = error.kind();
            let place = format!("the row list, in {}", std::env::temp_dir().display());
            std::io::Error::new(kind, Error::from(error).at(place))
        })
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
