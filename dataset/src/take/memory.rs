//! What a process keeps of the files whose rows it takes. Each part is bounded.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::caches::bounded_cache;
use crate::runtime::wait_interruptibly;
use crate::storage::{Object, size_variable};
use crate::{PerProcess, Result};

const DEFAULT_PAGE_BYTES: u64 = 256 << 20;
const INDEX_BYTES: u64 = 192 << 20;
/// Whole pages that are being read at one time. A larger one is read alone.
const LOADING_BYTES: u32 = 128 << 20;
/// Well under the usual limit of 1,024 descriptors.
const LOCAL_FILES: usize = 128;
const REMOTE_FILES: usize = 1 << 16;
const ENTRY_BYTES: u64 = 128;

/// Something of a file. The numbers are where it starts there, or which one it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Footer,
    Column(usize),
    Batches,
    Batch(u64),
    Pages(u64),
    Map(u64),
    Dictionary(u64),
    Piece(u64, usize),
    Block(u64),
}

type Key = (u128, Part);
type Index = (Arc<dyn Any + Send + Sync>, usize);

/// What tells where in a file something lies.
pub(super) trait Weighed: Any + Send + Sync {
    fn bytes(&self) -> usize;
}

#[derive(Clone)]
pub(super) struct BySize;

impl Weighter<Key, Index> for BySize {
    fn weight(&self, _: &Key, (_, bytes): &Index) -> u64 {
        *bytes as u64 + ENTRY_BYTES
    }
}

impl Weighter<Key, Bytes> for BySize {
    fn weight(&self, _: &Key, bytes: &Bytes) -> u64 {
        bytes.len() as u64 + ENTRY_BYTES
    }
}

pub(super) struct Memory {
    pub indexes: Cache<Key, Index, BySize>,
    pub pages: Cache<Key, Bytes, BySize>,
    local: Cache<u128, Arc<Object>>,
    remote: Cache<u128, Arc<Object>>,
    loading: Semaphore,
}

static MEMORY: PerProcess<Result<Memory>> = PerProcess::new(|| {
    let page_bytes = size_variable("FERROSQL_PAGE_CACHE_SIZE")?.unwrap_or(DEFAULT_PAGE_BYTES);
    Ok(Memory {
        indexes: bounded_cache(INDEX_BYTES, BySize),
        pages: bounded_cache(page_bytes, BySize),
        local: Cache::new(LOCAL_FILES),
        remote: Cache::new(REMOTE_FILES),
        loading: Semaphore::new(LOADING_BYTES as usize),
    })
});

impl Memory {
    pub fn get() -> Result<&'static Self> {
        MEMORY.get().as_ref().map_err(Clone::clone)
    }

    pub fn handles(&self, is_remote: bool) -> &Cache<u128, Arc<Object>> {
        if is_remote { &self.remote } else { &self.local }
    }

    /// Waits until there is room to read a page of this size.
    pub fn admit(&self, bytes: u64) -> Result<SemaphorePermit<'_>> {
        let share = bytes.min(LOADING_BYTES.into()) as u32;
        self.loading.try_acquire_many(share).or_else(|_| {
            wait_interruptibly(async { Ok(self.loading.acquire_many(share).await.expect("it is never closed")) })
        })
    }
}
