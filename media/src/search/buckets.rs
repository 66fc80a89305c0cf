//! One pass: the hashes that agree under a mask are put side by side, and compared.

use std::ops::Range;

use super::forest::Forest;

/// Hashes that are compared at once. A group may reach into the next buckets, and the last into padding.
const GROUP: usize = 16;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// What one thread reuses from pass to pass.
#[derive(Default)]
pub struct Buckets {
    hashes: Vec<u64>,
    /// The position that each of them has among all hashes.
    members: Vec<u32>,
    ends: Vec<u32>,
}

impl Buckets {
    pub(super) const BYTES_PER_HASH: usize = 12;

    /// A power of two.
    pub(super) fn count(hashes: usize) -> usize {
        (hashes / (GROUP / 2)).next_power_of_two().max(2)
    }

    /// Fills those of all [`Self::count`] buckets that are in `own`. Hashes that agree under `mask` share a bucket.
    #[inline(always)]
    pub(super) fn fill(&mut self, hashes: &[u64], mask: u64, own: Range<usize>) {
        let shift = u64::BITS - Self::count(hashes.len()).ilog2();
        let bucket = |hash: u64| (((hash & mask).wrapping_mul(MIXER) >> shift) as usize).wrapping_sub(own.start);
        self.ends.clear();
        self.ends.resize(own.len(), 0);
        for &hash in hashes {
            if let Some(size) = self.ends.get_mut(bucket(hash)) {
                *size += 1;
            }
        }
        let total = self.ends.iter_mut().fold(0, |start, size| start + std::mem::replace(size, start)) as usize;
        self.hashes.resize(total + GROUP, 0);
        self.members.resize(total, 0);
        for (member, &hash) in hashes.iter().enumerate() {
            if let Some(end) = self.ends.get_mut(bucket(hash)) {
                (self.hashes[*end as usize], self.members[*end as usize]) = (hash, member as u32);
                *end += 1;
            }
        }
    }

    /// Joins the near hashes of each bucket. One that has been reached is looked for no more, so a crowd of near hashes
    /// costs about one comparison each.
    #[inline(always)]
    pub(super) fn link(&mut self, distance: u32, forest: &Forest, is_stopped: impl Fn() -> bool) {
        let (hashes, members, mut start) = (&mut self.hashes[..], &mut self.members[..], 0);
        for end in self.ends.iter().map(|&end| end as usize) {
            let mut unreached = start;
            for at in std::mem::replace(&mut start, end)..end {
                if is_stopped() {
                    return;
                }
                unreached = unreached.max(at + 1);
                let own = hashes[at];
                let is_near = |hash: u64| u64::from((hash ^ own).count_ones()) <= u64::from(distance);
                let mut first = unreached;
                while first < end {
                    if hashes[first..first + GROUP].iter().fold(false, |any, &hash| any | is_near(hash)) {
                        for other in first..end.min(first + GROUP) {
                            if is_near(hashes[other]) {
                                forest.join(members[at], members[other]);
                                hashes.swap(other, unreached);
                                members.swap(other, unreached);
                                unreached += 1;
                            }
                        }
                    }
                    first += GROUP;
                }
            }
        }
    }
}
