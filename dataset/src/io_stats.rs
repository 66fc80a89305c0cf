//! Totals of everything that this process has read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static BLOBS: AtomicU64 = AtomicU64::new(0);
static BLOB_BYTES: AtomicU64 = AtomicU64::new(0);
static REQUESTS: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoStats {
    pub blobs: u64,
    pub blob_bytes: u64,
    /// Reads of any file. Neighbouring blobs share one.
    pub requests: u64,
    /// What those reads moved: blobs, tar headers and padding, index and manifests.
    pub bytes: u64,
}

pub fn snapshot() -> IoStats {
    IoStats {
        blobs: BLOBS.load(Relaxed),
        blob_bytes: BLOB_BYTES.load(Relaxed),
        requests: REQUESTS.load(Relaxed),
        bytes: BYTES.load(Relaxed),
    }
}

pub(crate) fn count_request(bytes: u64) {
    REQUESTS.fetch_add(1, Relaxed);
    BYTES.fetch_add(bytes, Relaxed);
}

pub(crate) fn count_blobs(blobs: u64, bytes: u64) {
    BLOBS.fetch_add(blobs, Relaxed);
    BLOB_BYTES.fetch_add(bytes, Relaxed);
}
