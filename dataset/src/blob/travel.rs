//! What cells need in order to be used, or compared, in another process.

use std::collections::{BTreeSet, HashMap};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{BlobReader, Cell, Member};
use crate::{Location, Result};

impl Cell<'_> {
    /// Tells blobs apart, and stays the same when their dataset or folder is copied or mounted elsewhere.
    #[inline]
    pub fn identity(&self) -> u64 {
        match *self {
            Self::Member(Member { sample_id, offset, length, name_hash, .. }) => {
                // Whole words, which the hash loads just as they were stored.
                xxh3_64([sample_id, offset, length, name_hash.into()].map(u64::to_le_bytes).as_flattened())
            }
            Self::File { path, length, .. } => {
                xxh3_64_with_seed(path.rsplit('/').next().unwrap_or(path).as_bytes(), length)
            }
            Self::Inline(bytes) => xxh3_64(bytes),
        }
    }
}

fn describe((&key, shard): (&u64, &Location)) -> (u64, String, String) {
    (key, shard.store_recipe(), shard.path_in_store())
}

impl BlobReader {
    /// The shards that this reader's cells may name: each one's key, its store, and its path there.
    pub fn known_shards(&self) -> Vec<(u64, String, String)> {
        self.shards.read().iter().map(describe).collect()
    }

    /// Those of [`Self::known_shards`] that these cells need, which may be few of very many.
    pub fn shards_of<'a>(&self, cells: impl Iterator<Item = Cell<'a>>) -> Vec<(u64, String, String)> {
        let mut keys = BTreeSet::new();
        for cell in cells {
            match cell {
                Cell::Member(member) => drop(keys.insert(member.shard)),
                Cell::Inline(_) => {}
                _ => return self.known_shards(),
            }
        }
        let known = self.shards.read();
        keys.iter().filter_map(|key| known.get_key_value(key)).map(describe).collect()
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
