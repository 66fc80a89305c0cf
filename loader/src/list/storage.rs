//! The bytes of a row list: an Arrow stream, and in the disk cache a trailer after it.

use bytes::Bytes;
use ferrosql_dataset::{Result, Spool, Spooled};

/// A fingerprint, a checksum and this end. A stream ends with zeros.
const TRAILER_BYTES: usize = 24;
pub(super) const TRAILER_END: [u8; 8] = *b"row list";

pub(super) fn spool() -> Spool {
    Spool::new("the row list", &std::env::temp_dir())
}

pub(super) fn stream_and_trailer(list: &Spooled) -> Result<(Bytes, Bytes)> {
    let mut bytes = list.bytes()?;
    let trailer_bytes = if bytes.ends_with(&TRAILER_END) { TRAILER_BYTES } else { 0 };
    let trailer = bytes.split_off(bytes.len().saturating_sub(trailer_bytes));
    Ok((bytes, trailer))
}
