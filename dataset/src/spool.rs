use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use memmap2::Mmap;
use tempfile::{SpooledData, SpooledTempFile};

use crate::{Error, Result};

/// Bytes that are kept for later: in memory while they are few, and else in a file that the kernel pages in and out.
pub struct Spool {
    bytes: SpooledTempFile,
    place: String,
}

impl Spool {
    pub const BYTES_IN_MEMORY: usize = 64 << 20;

    /// Errors say `what` it holds.
    pub fn new(what: &str, folder: &Path) -> Self {
        let place = format!("{what}, in {}", folder.display());
        Self { bytes: SpooledTempFile::new_in(Self::BYTES_IN_MEMORY, folder), place }
    }

    pub fn finish(self) -> Spooled {
        match self.bytes.into_inner() {
            SpooledData::InMemory(cursor) => Spooled::Memory(cursor.into_inner().into()),
            SpooledData::OnDisk(file) => Spooled::File(file),
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes).map_err(|error| io::Error::new(error.kind(), Error::from(error).at(&self.place)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub enum Spooled {
    Memory(Bytes),
    /// It is never written again. Other processes can map it too.
    File(File),
}

impl Spooled {
    pub fn bytes(&self) -> Result<Bytes> {
        Ok(match self {
            Self::Memory(bytes) => bytes.clone(),
            // SAFETY: nothing changes the file.
            Self::File(file) => Bytes::from_owner(unsafe { Mmap::map(file) }?),
        })
    }
}
