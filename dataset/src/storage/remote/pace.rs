//! How many reads of a store run at once, and how far apart two ranges may lie to share one. Both follow its latency.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

/// Each read takes its share of these by its bytes or by its number, whichever is larger.
const PERMITS: u64 = 1024;
const BYTES_IN_FLIGHT: u64 = 64 << 20;
/// About what one core can make, so that the network's delay is not what limits them.
const REQUESTS_PER_SECOND: u64 = 8000;
const AT_ONCE: (u64, u64) = (16, 256);
const GAP_BYTES_PER_MICROSECOND: u64 = 2;
const GAP_BYTES: (u64, u64) = (2 << 10, 64 << 10);

#[derive(Debug)]
pub(super) struct Pace {
    /// In microseconds, and 0 before the first answer.
    latency: AtomicU64,
    permits: Semaphore,
}

impl Default for Pace {
    fn default() -> Self {
        Self { latency: AtomicU64::new(0), permits: Semaphore::new(PERMITS as usize) }
    }
}

impl Pace {
    /// It follows the quickest answers. The others have queued, which more requests would only make worse.
    pub fn note_latency(&self, latency: Duration) {
        let (seen, known) = (latency.as_micros() as u64, self.latency.load(Relaxed));
        self.latency.store(if known == 0 { seen } else { seen.min(known + known / 64 + 1) }, Relaxed);
    }

    /// In the order of the calls.
    pub async fn admit(&self, bytes: u64) -> SemaphorePermit<'_> {
        let at_once = (self.latency.load(Relaxed) * REQUESTS_PER_SECOND / 1_000_000).clamp(AT_ONCE.0, AT_ONCE.1);
        let share = (PERMITS / at_once).max(bytes / (BYTES_IN_FLIGHT / PERMITS)).min(PERMITS);
        self.permits.acquire_many(share as u32).await.expect("the semaphore is never closed")
    }

    /// Unwanted bytes that cost less than another request.
    pub fn gap(&self) -> u64 {
        (self.latency.load(Relaxed) * GAP_BYTES_PER_MICROSECOND).clamp(GAP_BYTES.0, GAP_BYTES.1)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn admitted(pace: &Pace, bytes: u64) -> usize {
        std::iter::from_fn(|| pace.admit(bytes).now_or_never()).collect::<Vec<_>>().len()
    }

    #[test]
    fn a_distant_store_gets_more_requests_and_wider_gaps_but_no_more_bytes() {
        let (near, far) = (Pace::default(), Pace::default());
        near.note_latency(Duration::from_micros(300));
        far.note_latency(Duration::from_millis(30));
        // One slow answer changes little.
        near.note_latency(Duration::from_secs(1));
        assert_eq!((admitted(&near, 1000), admitted(&far, 1000)), (16, 256));
        assert_eq!((admitted(&near, 8 << 20), admitted(&far, 8 << 20)), (8, 8));
        assert_eq!((near.gap(), far.gap()), (2048, 60_000));
    }
}
