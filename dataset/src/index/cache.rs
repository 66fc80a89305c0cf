//! Footers and decoded columns, kept for the process's later queries. Both are bounded in bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use super::IndexFile;
use crate::PerProcess;
use crate::storage::Stamp;

const FOOTER_BYTES: u64 = 128 << 20;
const COLUMN_BYTES: u64 = 256 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ColumnKey {
    pub file: u64,
    pub column: usize,
    pub rows: Range<u64>,
}

#[derive(Clone, Default)]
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
    PerProcess::new(|| bounded(FOOTER_BYTES));
pub(super) static FOOTER_NAMES: PerProcess<Cache<String, ()>> = PerProcess::new(|| Cache::new(1 << 14));
pub(super) static COLUMNS: PerProcess<Cache<ColumnKey, ArrayRef, ByMemory>> = PerProcess::new(|| bounded(COLUMN_BYTES));

fn bounded<K: Eq + std::hash::Hash, V: Clone>(bytes: u64) -> Cache<K, V, ByMemory>
where
    ByMemory: Weighter<K, V>,
{
    // Few shards, because an entry larger than its shard is never kept.
    let options = OptionsBuilder::new().shards(4).estimated_items_capacity(8192).weight_capacity(bytes).build();
    Cache::with_options(options.expect("the options are constants"), ByMemory, Default::default(), Default::default())
}
