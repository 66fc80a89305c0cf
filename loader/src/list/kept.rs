//! A list that is kept in the disk cache, so that the query runs once for all ranks, workers and restarts.

use std::fs::File;

use ferrosql_dataset::{Entry, Result, Spooled};
use xxhash_rust::xxh3::Xxh3;

use super::storage::{TRAILER_END, stream_and_trailer};
use super::{RowList, StreamDecoder};

/// The size of the steps between which the work can be stopped.
const STEP_BYTES: usize = 64 << 20;

fn trailer(stream: &[u8], fingerprint: u64, check: impl Fn() -> Result<()>) -> Result<Vec<u8>> {
    let mut hasher = Xxh3::with_seed(fingerprint);
    stream.chunks(STEP_BYTES).try_for_each(|step| check().map(|()| hasher.update(step)))?;
    Ok([fingerprint.to_le_bytes(), hasher.digest().to_le_bytes(), TRAILER_END].concat())
}

impl RowList {
    /// The list in `entry`, or else the one that `make` gives, which is put there if it fits.
    pub fn kept(entry: &Entry, make: impl FnOnce() -> Result<Self>, check: impl Fn() -> Result<()>) -> Result<Self> {
        if let Some(list) = entry.open().map(|file| Self::if_whole(file, &check)).transpose()?.flatten() {
            return Ok(list);
        }
        let list = make()?;
        let (stream, fingerprint) = (list.storage.bytes()?, list.fingerprint);
        match entry.store(&[&stream, &trailer(&stream, fingerprint, &check)?], &check)? {
            // SAFETY: these are the bytes of a list that has been decoded.
            Some(file) => Self::decode(Spooled::File(file), fingerprint, unsafe { trusting() }),
            None => Ok(list),
        }
    }

    fn if_whole(file: File, check: impl Fn() -> Result<()>) -> Result<Option<Self>> {
        let storage = Spooled::File(file);
        let Ok((stream, found)) = stream_and_trailer(&storage) else { return Ok(None) };
        let Some(fingerprint) = found.first_chunk().copied().map(u64::from_le_bytes) else { return Ok(None) };
        if trailer(&stream, fingerprint, check)? != found {
            return Ok(None);
        }
        // SAFETY: the checksum shows them to be the bytes that were stored.
        Self::decode(storage, fingerprint, unsafe { trusting() }).map(Some)
    }
}

/// # Safety
/// It must be given only what a writer has made of valid arrays.
pub(super) unsafe fn trusting() -> StreamDecoder {
    // SAFETY: the caller sees to it.
    unsafe { StreamDecoder::new().with_skip_validation(true) }
}
