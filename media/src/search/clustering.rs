//! Rows whose hashes a chain of near hashes connects. The work comes as passes, which the caller spreads over threads.

use arrow::array::UInt64Array;

use super::buckets::Buckets;
use super::forest::Forest;
use super::masks::covering;
use super::simd::widest;

/// For the buckets of all threads, or else room for each hash once.
const BUCKET_BYTES: usize = 1 << 30;
const NO_HASH: u32 = u32::MAX;

pub struct Clustering {
    distinct: Vec<u64>,
    /// For each row, the position of its hash among them.
    members: Vec<u32>,
    distance: u32,
    masks: Vec<u64>,
    /// The passes that share a mask's buckets.
    shares: usize,
    forest: Forest,
}

/// For each row.
pub struct Clusters {
    /// The position of its cluster's first row.
    pub firsts: Vec<i64>,
    pub sizes: Vec<i64>,
}

impl Clustering {
    pub const MAX_ROWS: usize = NO_HASH as usize;

    /// Two hashes are near if they differ in at most `distance` bits. A NULL is near to nothing.
    pub fn new(hashes: &UInt64Array, distance: u32, threads: usize) -> Self {
        assert!(hashes.len() <= Self::MAX_ROWS);
        let mut sorted: Vec<(u64, u32)> = hashes.iter().zip(0..).filter_map(|(hash, row)| Some((hash?, row))).collect();
        sorted.sort_unstable_by_key(|(hash, _)| *hash);
        let (mut distinct, mut members) = (Vec::new(), vec![NO_HASH; hashes.len()]);
        for rows in sorted.chunk_by(|a, b| a.0 == b.0) {
            rows.iter().for_each(|&(_, row)| members[row as usize] = distinct.len() as u32);
            distinct.push(rows[0].0);
        }
        let masks = if distance == 0 { Vec::new() } else { covering(&distinct, distance.min(u64::BITS)) };
        let for_memory = (threads * distinct.len() * Buckets::BYTES_PER_HASH).div_ceil(BUCKET_BYTES);
        let shares = for_memory.max(threads / masks.len().max(1)).clamp(1, threads.max(1));
        Self { forest: Forest::new(distinct.len()), distinct, members, distance, masks, shares }
    }

    pub fn passes(&self) -> usize {
        self.masks.len() * self.shares
    }

    /// Passes may run in any order and at once. Once `is_stopped` they end early, and the clusters are of no use.
    pub fn run(&self, pass: usize, buckets: &mut Buckets, is_stopped: impl Fn() -> bool) {
        let (mask, share) = (self.masks[pass / self.shares], pass % self.shares);
        let edge = |share: usize| Buckets::count(self.distinct.len()) * share / self.shares;
        widest(
            #[inline(always)]
            || {
                buckets.fill(&self.distinct, mask, edge(share)..edge(share + 1));
                buckets.link(self.distance, &self.forest, is_stopped);
            },
        );
    }

    /// After all passes.
    pub fn clusters(self) -> Clusters {
        let mut first_of_root = vec![None; self.distinct.len()];
        let first = |(row, &member): (u32, &u32)| match member {
            NO_HASH => i64::from(row),
            _ => i64::from(*first_of_root[self.forest.root(member) as usize].get_or_insert(row)),
        };
        let firsts: Vec<i64> = (0..Self::MAX_ROWS as u32).zip(&self.members).map(first).collect();
        let mut counts = vec![0u32; firsts.len()];
        firsts.iter().for_each(|&first| counts[first as usize] += 1);
        Clusters { sizes: firsts.iter().map(|&first| counts[first as usize].into()).collect(), firsts }
    }
}
