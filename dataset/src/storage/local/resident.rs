//! Deciding when to copy from a mapping, which is two to three times as fast as a system call.
//!
//! That holds only for pages that are in memory, and mapping them pays only if the file stays in use. So a file is
//! mapped once it has been open for a while, and for as long as a sample of its pages is found in the page cache.

use std::cell::Cell;
use std::fs::File;
use std::io::IoSliceMut;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::guarded::{self, GuardedMap};

const TIME_BETWEEN_SAMPLES: Duration = Duration::from_millis(100);
const SAMPLED_PAGES: u8 = 32;
/// A thread looks at the clock after so many bytes, where each read counts for `BYTES_A_READ` more.
const BYTES_BETWEEN_LOOKS: u64 = 4 << 20;
const BYTES_A_READ: u64 = 16 << 10;

thread_local!(static SINCE_LOOK: Cell<u64> = const { Cell::new(0) });

#[derive(Debug)]
pub(super) struct Resident {
    /// Nothing waits for this lock, because after a fork it may be held for ever.
    sampled_at: Mutex<Instant>,
    is_cached: AtomicBool,
    map: OnceLock<GuardedMap>,
}

impl Resident {
    pub fn new() -> Self {
        Self { sampled_at: Mutex::new(Instant::now()), is_cached: AtomicBool::new(false), map: OnceLock::new() }
    }

    /// Whether it has filled `buffers`. If not, the caller reads them, and so learns of any error.
    pub fn copy(&self, file: &File, offset: u64, length: u64, buffers: &mut [IoSliceMut<'_>]) -> bool {
        if SINCE_LOOK.replace(SINCE_LOOK.get() + length + BYTES_A_READ) >= BYTES_BETWEEN_LOOKS {
            SINCE_LOOK.set(0);
            self.look(file);
        }
        self.is_cached.load(Relaxed) && self.map.get().is_some_and(|map| map.copy(offset, length, buffers))
    }

    #[cold]
    fn look(&self, file: &File) {
        guarded::check_handler();
        let Some(mut sampled_at) = self.sampled_at.try_lock().filter(|at| at.elapsed() > TIME_BETWEEN_SAMPLES) else {
            return;
        };
        let seed = u64::from(std::mem::replace(&mut *sampled_at, Instant::now()).elapsed().subsec_nanos());
        let size = file.metadata().map_or(0, |about| about.len());
        let mut samples = (0..SAMPLED_PAGES).map(|number| xxh3_64_with_seed(&[number], seed));
        let is_cached = size > 0 && samples.all(|sample| is_in_memory(file, sample % size));
        if is_cached && self.map.get().is_none() {
            GuardedMap::new(file).map(|map| self.map.set(map));
        }
        self.is_cached.store(is_cached, Relaxed);
    }
}

/// `mincore` would say yes for any file that the user may not write.
fn is_in_memory(file: &File, offset: u64) -> bool {
    let mut byte = [0];
    let buffer = IoSliceMut::new(&mut byte);
    // SAFETY: `IoSliceMut` has the layout of `iovec`.
    unsafe { libc::preadv2(file.as_raw_fd(), (&raw const buffer).cast(), 1, offset as i64, libc::RWF_NOWAIT) == 1 }
}
