//! Refuses sizes that a file declares, before a library allocates or recurses by them. `docs/limits.md` states them.

mod arrays;
mod footer;
mod page;
mod thrift;

pub use self::arrays::{check_batch, check_nesting, fixed_bytes};
pub(crate) use self::footer::check_offset_index;
pub use self::footer::parquet_footer;
pub use self::page::check_page;
use crate::{Error, ErrorKind, Result};

/// What the size field of a plain tar header holds.
const MAX_BLOB_BYTES: u64 = (8 << 30) - 1;
/// Anything may unpack to this much.
const ALLOWANCE_BYTES: u64 = 64 << 20;
/// Zstd cannot exceed it, and a column of one value comes near.
pub const MAX_COLUMN_RATIO: u64 = 40_000;

pub(crate) fn refusal(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// The size of a blob that is about to be held whole.
pub(crate) fn blob_bytes(length: u64) -> Result<usize> {
    match length {
        ..=MAX_BLOB_BYTES => Ok(length as usize),
        _ => Err(refusal(format_args!("it has {length} bytes, and a blob must be under 8 GiB"))),
    }
}

/// Refuses what would take far more time or memory than the size of its file suggests.
pub fn check_ratio(stored: u64, unpacked: u64, ratio: u64) -> Result<()> {
    if unpacked <= ALLOWANCE_BYTES.saturating_add(stored.saturating_mul(ratio)) {
        return Ok(());
    }
    Err(refusal(format_args!("it unpacks to over {ratio} times its size; if you trust it, unpack it first")))
}
