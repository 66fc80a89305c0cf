//! What was last worked out from some blobs, found by their content.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex};

use xxhash_rust::xxh3::xxh3_128_with_seed;

const SHELVES: usize = 1024;
const PER_SHELF: usize = 64;

/// It never waits for a lock, so a forked child cannot hang on one. A shelf that is in use counts as empty.
pub struct Memo<T> {
    /// Unknown to whoever made the files, so that they cannot make two with one key.
    seed: LazyLock<u64>,
    shelves: [Mutex<VecDeque<(u128, T)>>; SHELVES],
}

impl<T: Clone> Memo<T> {
    #[expect(clippy::new_without_default, reason = "it is for statics too")]
    pub const fn new() -> Self {
        let shelves = [const { Mutex::new(VecDeque::new()) }; SHELVES];
        Self { seed: LazyLock::new(|| RandomState::new().hash_one(())), shelves }
    }

    pub fn key(&self, blob: &[u8]) -> u128 {
        xxh3_128_with_seed(blob, *self.seed)
    }

    pub fn get(&self, key: u128) -> Option<T> {
        let shelf = self.shelves[key as usize % SHELVES].try_lock().ok()?;
        shelf.iter().find(|(known, _)| *known == key).map(|(_, value)| value.clone())
    }

    /// Gives the value back.
    pub fn put(&self, key: u128, value: T) -> T {
        if let Ok(mut shelf) = self.shelves[key as usize % SHELVES].try_lock() {
            shelf.truncate(PER_SHELF - 1);
            shelf.push_front((key, value.clone()));
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_recent_and_forgets_the_old() {
        let memo = Memo::new();
        let key = |number: u32| memo.key(&number.to_le_bytes());
        (0..300_000).for_each(|number| assert_eq!(memo.put(key(number), number), number));
        assert!((290_000..300_000).all(|number| memo.get(key(number)) == Some(number)));
        assert!((0..10_000).all(|number| memo.get(key(number)).is_none()));
    }
}
