//! Totals of everything that this process has read.

use std::sync::atomic::Ordering::Relaxed;

use crate::ledger::counters;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoStats {
    pub blobs: u64,
    pub blob_bytes: u64,
    /// Reads of local files, and all requests to stores. Neighbouring blobs share one, and the cache takes none.
    pub requests: u64,
    /// What those reads moved: blobs, tar headers and padding, index and manifests.
    pub bytes: u64,
}

pub fn snapshot() -> IoStats {
    IoStats {
        blobs: counters().blobs.load(Relaxed),
        blob_bytes: counters().blob_bytes.load(Relaxed),
        requests: counters().requests.load(Relaxed),
        bytes: counters().bytes.load(Relaxed),
    }
}

pub(crate) fn count_request(bytes: u64) {
    counters().requests.fetch_add(1, Relaxed);
    count_bytes(bytes);
}

pub(crate) fn count_bytes(bytes: u64) {
    counters().bytes.fetch_add(bytes, Relaxed);
}

pub(crate) fn count_blobs(blobs: u64, bytes: u64) {
    counters().blobs.fetch_add(blobs, Relaxed);
    counters().blob_bytes.fetch_add(bytes, Relaxed);
}
