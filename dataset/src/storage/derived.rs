//! What was worked out from files, kept in the disk cache so that it is worked out once. It shares the cache's limit.

use std::fs::{File, TryLockError};
use std::hash::Hash;
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

use super::remote::{CachedFile, DiskCache, PAGE_BYTES};
use super::{FileLock, StorageOptions};
use crate::Result;

/// Raise it when anything that is kept changes its form.
const REVISION: u32 = 1;
const LENGTH_BYTES: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// No failure here is an error, because the work can be done again.
#[derive(Clone, Default)]
pub struct DerivedCache(Option<DiskCache>);

fn key_of(about: impl Hash) -> u128 {
    let mut hasher = Xxh3::new();
    (env!("CARGO_PKG_VERSION"), REVISION, about).hash(&mut hasher);
    hasher.digest128()
}

impl DerivedCache {
    pub(crate) fn new(options: &StorageOptions) -> Result<Self> {
        DiskCache::new(options).map(Self)
    }

    /// Notes lie in a sparse file of half the size of the one that they are about, so that they need no directory.
    fn slot(&self, about: impl Hash, span: &Range<u64>) -> Option<(CachedFile, Range<u64>)> {
        let slot = (span.start / 2).next_multiple_of(PAGE_BYTES)..span.end / 2 / PAGE_BYTES * PAGE_BYTES;
        self.0.as_ref().filter(|_| !slot.is_empty()).map(|cache| (cache.file(key_of(about), u64::MAX), slot))
    }

    /// The note on the bytes at `span` of a file. The spans of one `about` must not overlap.
    pub fn note(&self, about: impl Hash, span: &Range<u64>) -> Option<Bytes> {
        let (file, slot) = self.slot(about, span)?;
        let start = slot.start + LENGTH_BYTES as u64;
        let length = u64::from_le_bytes(*file.read(&(slot.start..start))?.first_chunk()?);
        file.read(&(start..start.checked_add(length).filter(|&end| end <= slot.end)?))
    }

    /// One that takes more than half of its span is not kept.
    pub fn keep_note(&self, about: impl Hash, span: &Range<u64>, note: &[u8]) {
        let mut bytes = [&(note.len() as u64).to_le_bytes(), note].concat();
        bytes.resize(bytes.len().next_multiple_of(PAGE_BYTES as usize), 0);
        if let Some((file, slot)) = self.slot(about, span)
            && bytes.len() as u64 <= slot.end - slot.start
        {
            file.write(slot.start, &bytes);
        }
    }

    /// A whole file's place. It waits while another thread or process has it, and calls `check` meanwhile.
    pub fn entry(&self, about: impl Hash, check: impl Fn() -> Result<()>) -> Result<Option<Entry>> {
        let (Some(cache), key) = (self.0.as_ref().filter(|cache| cache.limit() > 0), key_of(about)) else {
            return Ok(None);
        };
        while let Ok(file) = File::options().append(true).create(true).open(cache.path_of(key, "lock")) {
            match FileLock::if_free(file) {
                Ok(lock) => return Ok(Some(Entry { cache: cache.clone(), key, _lock: lock })),
                Err(TryLockError::WouldBlock) => check().map(|()| std::thread::sleep(POLL_INTERVAL))?,
                Err(TryLockError::Error(_)) => break,
            }
        }
        Ok(None)
    }
}

impl std::fmt::Debug for DerivedCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("DerivedCache")
    }
}

/// Its file is never changed, only replaced or removed, so it stays whole for those who have it open.
pub struct Entry {
    cache: DiskCache,
    key: u128,
    _lock: FileLock,
}

impl Entry {
    pub fn open(&self) -> Option<File> {
        let file = File::open(self.cache.path_of(self.key, "whole")).ok()?;
        // What was used last is removed last.
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// Keeps `parts` as one file, if that fits. A crash may leave it damaged, so it must carry a checksum.
    pub fn store(&self, parts: &[&[u8]], check: impl Fn() -> Result<()>) -> Result<Option<File>> {
        const STEP_BYTES: usize = 16 << 20;
        // A killed writer's file has a name that is counted and evicted like any other.
        let (partial, whole) =
            (self.cache.path_of(self.key, &uuid::Uuid::new_v4().to_string()), self.cache.path_of(self.key, "whole"));
        let mut stopped = Ok(());
        let written = self.cache.with_room(parts.iter().map(|part| part.len() as u64).sum(), || {
            let mut file = File::options().read(true).write(true).create_new(true).open(&partial)?;
            for piece in parts.iter().flat_map(|part| part.chunks(STEP_BYTES)) {
                stopped = check();
                stopped.clone().map_err(std::io::Error::other).and_then(|()| file.write_all(piece))?;
            }
            std::fs::rename(&partial, &whole).map(|()| file)
        });
        let _ = std::fs::remove_file(partial);
        stopped.map(|()| written.ok())
    }
}
