//! What cells need in order to be used, or compared, in another process.

use std::collections::HashMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{BlobReader, Cell, Member};
use crate::{Location, Result};

impl Cell<'_> {
    /// Tells blobs apart, and stays the same when their dataset or folder is copied or mounted elsewhere.
    pub fn identity(&self) -> u64 {
        match *self {
            Self::Member(member) => xxh3_64(&Member { shard: 0, ..member }.pack()),
            Self::File { path, length, .. } => {
                xxh3_64_with_seed(path.rsplit('/').next().unwrap_or(path).as_bytes(), length)
            }
            Self::Inline(bytes) => xxh3_64(bytes),
        }
    }
}

impl BlobReader {
    /// The shards that this reader's cells may name: each one's key, its store, and its path there.
    pub fn known_shards(&self) -> Vec<(u64, String, String)> {
        let describe = |(&key, shard): (&u64, &Location)| (key, shard.store_recipe(), shard.path_in_store());
        self.shards.read().iter().map(describe).collect()
    }

    /// Takes over what [`Self::known_shards`] gave in a process that this one trusts: no access rule is applied again.
    pub fn adopt_shards(&self, shards: &[(u64, String, String)]) -> Result<()> {
        let mut stores = HashMap::new();
        for (key, recipe, path) in shards {
            let shard = stores.entry(recipe).or_insert_with(|| Location::of_recipe(recipe)).clone()?.resolve(path)?;
            self.remote.note(&shard);
            self.shards.write().insert(*key, shard);
        }
        Ok(())
    }
}
