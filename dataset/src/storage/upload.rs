use std::io::{self, Write};

use object_store::{ObjectStoreExt, WriteMultipart};
use sha2::{Digest, Sha256};

use super::Location;
use crate::Result;
use crate::runtime::{self, wait};

const CHUNK_BYTES: usize = 8 << 20;
const CHUNKS_IN_FLIGHT: usize = 4;

/// A large file on its way into a store. It appears under its name only once it is whole.
pub(crate) struct Upload {
    location: Location,
    /// `None` once finished.
    chunks: Option<WriteMultipart>,
    pending: Vec<u8>,
    digest: Sha256,
    size: u64,
}

pub(crate) struct Uploaded {
    pub size: u64,
    pub sha256: String,
}

impl Upload {
    pub fn start(location: &Location) -> Result<Self> {
        let (store, path) = location.parts();
        let upload = wait(store.put_multipart(path)).map_err(|error| location.blame(error))?;
        let chunks = Some(WriteMultipart::new_with_chunk_size(upload, CHUNK_BYTES));
        Ok(Self { location: location.clone(), chunks, pending: Vec::new(), digest: Sha256::new(), size: 0 })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        while let Some((head, rest)) = bytes.split_at_checked(CHUNK_BYTES - self.pending.len()) {
            self.pending.extend_from_slice(head);
            self.send_pending(CHUNK_BYTES)?;
            bytes = rest;
        }
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    fn send_pending(&mut self, next_capacity: usize) -> Result<()> {
        let chunk = std::mem::replace(&mut self.pending, Vec::with_capacity(next_capacity));
        self.digest.update(&chunk);
        let chunks = self.chunks.as_mut().expect("only `finish` takes the upload");
        wait(chunks.wait_for_capacity(CHUNKS_IN_FLIGHT)).map_err(|error| self.location.blame(error))?;
        let _runtime = runtime::handle().enter();
        chunks.put(chunk.into());
        Ok(())
    }

    pub fn finish(mut self) -> Result<Uploaded> {
        self.send_pending(0)?;
        let chunks = self.chunks.take().expect("only `finish` takes the upload");
        wait(chunks.finish()).map_err(|error| self.location.blame(error))?;
        let sha256 = self.digest.finalize_reset().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Uploaded { size: self.size, sha256 })
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(chunks) = self.chunks.take() {
            // The write has already failed, and its own error is the one to report.
            let _ = wait(chunks.abort());
        }
    }
}
