//! Where the threads' time goes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Read,
    Decode,
    /// Gathering rows, evaluating expressions, and building tensors of the small columns.
    Collate,
}

/// Nanoseconds per stage, added up over all threads.
#[derive(Default)]
pub(crate) struct Times([AtomicU64; 3]);

impl Times {
    /// The time since it was last taken.
    pub fn take(&self, stage: Stage) -> Duration {
        Duration::from_nanos(self.0[stage as usize].swap(0, Relaxed))
    }

    pub fn start(&self) -> Stopwatch<'_> {
        Stopwatch { times: self, last: Instant::now(), laps: Default::default() }
    }
}

/// One thread's share, which is added when it is dropped.
pub(crate) struct Stopwatch<'a> {
    times: &'a Times,
    last: Instant,
    laps: [Duration; 3],
}

impl Stopwatch<'_> {
    /// Counts the time since the last lap towards `stage`.
    pub fn lap(&mut self, stage: Stage) {
        let now = Instant::now();
        self.laps[stage as usize] += now - std::mem::replace(&mut self.last, now);
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        for (total, lap) in self.times.0.iter().zip(self.laps) {
            total.fetch_add(lap.as_nanos() as u64, Relaxed);
        }
    }
}
