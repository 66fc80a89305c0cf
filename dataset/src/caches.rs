use std::hash::Hash;

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

/// A cache in memory whose entries weigh `bytes` at most.
pub(crate) fn bounded_cache<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(bytes: u64, weigh: W) -> Cache<K, V, W> {
    // Few shards, because an entry larger than its shard is never kept.
    let options = OptionsBuilder::new().shards(4).estimated_items_capacity(1 << 14).weight_capacity(bytes).build();
    Cache::with_options(options.expect("the options are complete"), weigh, Default::default(), Default::default())
}
