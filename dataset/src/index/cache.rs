//! Footers and decoded columns, kept for the process's later queries. Both are bounded in bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::IndexFile;
use crate::PerProcess;
use crate::caches::bounded_cache;
use crate::storage::Stamp;

const FOOTER_BYTES: u64 = 128 << 20;
const COLUMN_BYTES: u64 = 256 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ColumnKey {
    pub file: u64,
    pub column: usize,
    pub rows: Range<u64>,
}

#[derive(Clone)]
pub(super) struct ByMemory;

impl Weighter<(String, Stamp), Arc<IndexFile>> for ByMemory {
    fn weight(&self, _: &(String, Stamp), file: &Arc<IndexFile>) -> u64 {
        file.memory_size() as u64
    }
}

impl Weighter<ColumnKey, ArrayRef> for ByMemory {
    fn weight(&self, _: &ColumnKey, array: &ArrayRef) -> u64 {
        array.get_array_memory_size() as u64
    }
}

pub(super) static FOOTERS: PerProcess<Cache<(String, Stamp), Arc<IndexFile>, ByMemory>> =
    PerProcess::new(|| bounded_cache(FOOTER_BYTES, ByMemory));
pub(super) static FOOTER_NAMES: PerProcess<Cache<String, ()>> = PerProcess::new(|| Cache::new(1 << 14));
pub(super) static COLUMNS: PerProcess<Cache<ColumnKey, ArrayRef, ByMemory>> =
    PerProcess::new(|| bounded_cache(COLUMN_BYTES, ByMemory));
