use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Disjoint sets that any thread can join. A parent is never above its child, so no race can make a loop.
pub(super) struct Forest(Vec<AtomicU32>);

impl Forest {
    pub fn new(members: usize) -> Self {
        Self((0..members as u32).map(AtomicU32::new).collect())
    }

    pub fn root(&self, mut member: u32) -> u32 {
        loop {
            let parent = self.0[member as usize].load(Relaxed);
            let grandparent = self.0[parent as usize].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            self.0[member as usize].store(grandparent, Relaxed);
            member = grandparent;
        }
    }

    pub fn join(&self, mut a: u32, mut b: u32) {
        loop {
            (a, b) = (self.root(a), self.root(b));
            let (lower, upper) = (a.min(b), a.max(b));
            if lower == upper || self.0[upper as usize].compare_exchange(upper, lower, Relaxed, Relaxed).is_ok() {
                return;
            }
        }
    }
}
