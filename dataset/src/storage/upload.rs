//! A large file on its way into a store. A thread of its own hashes and writes it, so several files use several cores.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use futures::future::OptionFuture;
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use super::remote::Parts;
use super::{FileDigest, Location};
use crate::runtime::{until, wait_interruptibly};
use crate::{Error, ErrorKind, Result};

const CHUNK_BYTES: usize = 4 << 20;
const CHUNKS_WAITING: usize = 2;
/// What a write that bypasses the page cache needs of its address and its length.
const ALIGNMENT: usize = 4096;

/// The bytes of the vector from `start` on. It never grows past its capacity, so they stay aligned.
#[derive(Default)]
struct Chunk {
    buffer: Vec<u8>,
    start: usize,
}

impl Chunk {
    fn new() -> Self {
        let mut buffer = Vec::<u8>::with_capacity(CHUNK_BYTES + ALIGNMENT);
        let start = buffer.as_ptr().align_offset(ALIGNMENT);
        buffer.resize(start, 0);
        Self { buffer, start }
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }
}

pub(crate) struct Upload {
    pending: Chunk,
    size: u64,
    /// A chunk that is not full is the last. Without one, the file is abandoned.
    full: mpsc::Sender<Chunk>,
    emptied: Receiver<Chunk>,
    /// Last, so that the thread has been hung up on when it is waited for.
    thread: Finishing,
}

/// An upload that has all its bytes.
pub(crate) struct Finishing {
    outcome: Option<oneshot::Receiver<Result<FileDigest>>>,
    is_abandoned: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Upload {
    /// On a disk, the bytes after the first `cached_bytes` bypass the page cache, which costs more than hashing them.
    ///
    /// With `expected`, other content is an error, and never appears in a store.
    pub fn start(location: &Location, cached_bytes: u64, expected: Option<FileDigest>) -> Result<Self> {
        let sink = Sink::open(location).map_err(|error| error.at(location))?;
        let ((full, to_write), (written, emptied)) = (mpsc::channel(CHUNKS_WAITING), channel());
        let ((report, outcome), is_abandoned) = (oneshot::channel(), Arc::new(AtomicBool::new(false)));
        let (location, stop) = (location.clone(), Arc::clone(&is_abandoned));
        let work = move || {
            let outcome = until(move || stop.load(Relaxed), || sink.drain(to_write, &written, cached_bytes, expected));
            drop(report.send(outcome.map_err(|error| error.at(location))));
        };
        let thread = Some(thread::Builder::new().name("ferrosql-upload".to_owned()).spawn(work)?);
        let thread = Finishing { outcome: Some(outcome), is_abandoned, thread };
        Ok(Self { pending: Chunk::new(), size: 0, full, emptied, thread })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        while let Some((head, rest)) = bytes.split_at_checked(CHUNK_BYTES - self.pending.bytes().len()) {
            self.pending.buffer.extend_from_slice(head);
            self.send_pending()?;
            self.pending = self.emptied.try_recv().unwrap_or_else(|_| Chunk::new());
            bytes = rest;
        }
        self.pending.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn send_pending(&mut self) -> Result<()> {
        // The thread hangs up early only when it has failed.
        let sent = self.full.send(std::mem::take(&mut self.pending));
        wait_interruptibly(async { Ok(sent.await) })?.or_else(|_| self.thread.wait().map(drop))
    }

    pub fn finish(mut self) -> Result<Finishing> {
        self.send_pending()?;
        Ok(self.thread)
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

impl Finishing {
    /// Returns once the file's content would survive a power cut.
    pub fn wait(&mut self) -> Result<FileDigest> {
        let outcome = self.outcome.take();
        let outcome = wait_interruptibly(async { Ok(OptionFuture::from(outcome).await.and_then(Result::ok)) })?;
        outcome.unwrap_or_else(|| Err(Error::new(ErrorKind::Storage, "a file could not be written")))
    }
}

impl Drop for Finishing {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Relaxed);
        // So that no file appears after the write has cleaned up.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

enum Sink {
    /// Written under its own name, which is unique, and which no version has until the file is whole.
    Disk(File),
    Store(Parts),
}

impl Sink {
    fn open(location: &Location) -> Result<Self> {
        Ok(match location.local_path() {
            Some(path) => Self::Disk(File::create_new(path)?),
            None => Self::Store(Parts::new(location)),
        })
    }

    fn drain(
        mut self,
        mut chunks: mpsc::Receiver<Chunk>,
        emptied: &Sender<Chunk>,
        cached_bytes: u64,
        expected: Option<FileDigest>,
    ) -> Result<FileDigest> {
        let (mut hasher, mut size) = (Sha256::new(), 0);
        let mut write_all = || loop {
            let mut chunk =
                chunks.blocking_recv().ok_or_else(|| Error::new(ErrorKind::Interrupted, "it was abandoned"))?;
            let is_last = chunk.bytes().len() < CHUNK_BYTES;
            hasher.update(chunk.bytes());
            self.write(chunk.bytes(), size >= cached_bytes && !is_last)?;
            size += chunk.bytes().len() as u64;
            if is_last {
                return Ok::<_, Error>(());
            }
            chunk.buffer.truncate(chunk.start);
            // Nobody needs it once the last chunk has been sent.
            let _ = emptied.send(chunk);
        };
        write_all()?;
        let digest = FileDigest::new(size, hasher);
        if expected.is_some_and(|expected| (expected.size, &expected.sha256) != (size, &digest.sha256)) {
            return Err(Error::corrupt(
                "what was read for it does not have the SHA-256 checksum that the manifest gives",
            ));
        }
        match self {
            Self::Disk(file) => file.sync_all()?,
            Self::Store(parts) => parts.finish(size)?,
        }
        Ok(digest)
    }

    fn write(&mut self, bytes: &[u8], bypass_cache: bool) -> Result<()> {
        match self {
            Self::Disk(file) => {
                set_direct(file, bypass_cache);
                file.write_all(bytes)?;
            }
            Self::Store(parts) => parts.write(bytes)?,
        }
        Ok(())
    }
}

/// A file system that cannot do it refuses, and goes on using the cache.
#[cfg(target_os = "linux")]
fn set_direct(file: &File, is_on: bool) {
    // SAFETY: the descriptor is open, and the call takes no pointer.
    unsafe {
        libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), libc::F_SETFL, if is_on { libc::O_DIRECT } else { 0 })
    };
}

#[cfg(not(target_os = "linux"))]
fn set_direct(_: &File, _: bool) {}
