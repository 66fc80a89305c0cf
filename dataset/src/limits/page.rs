//! A Parquet page. The library makes room for whatever size and number of values its header declares.

use std::io::{self, BufRead, Read};

use parquet::basic::Compression;

use super::thrift::{INTEGER, STRUCT, Thrift};
use super::{MAX_COLUMN_RATIO, check_ratio, refusal};
use crate::{Error, Result};

/// A few bytes can stand for any number of equal ones.
const MAX_VALUES: u64 = 1 << 28;
const BROTLI_BUFFER_BYTES: usize = 64 << 10;

const HEADER_FIELDS: [u8; 8] = [INTEGER, INTEGER, INTEGER, INTEGER, STRUCT, STRUCT, STRUCT, STRUCT];

#[derive(Default)]
struct Header {
    unpacked: u64,
    stored: u64,
    values: u64,
    entries: u64,
    /// Those that a page of version 2 has in front of what is compressed.
    level_bytes: u64,
}

impl Header {
    fn read(input: &mut Thrift<impl BufRead>) -> Result<Self> {
        let mut header = Self::default();
        input.fields(&HEADER_FIELDS, |input, field, kind| match field {
            2 => input.count(kind).map(|size| header.unpacked = size),
            3 => input.count(kind).map(|size| header.stored = size),
            // A data page, a dictionary, and a data page of version 2.
            5 | 7 | 8 => input.fields(&[INTEGER; 2], |input, inner, kind| match (field, inner) {
                (7, 1) => input.count(kind).map(|count| header.entries = count),
                (_, 1) => input.count(kind).map(|count| header.values = header.values.max(count)),
                (8, 5 | 6) => input.count(kind).map(|size| header.level_bytes += size),
                _ => input.skip(kind),
            }),
            _ => input.skip(kind),
        })?;
        Ok(header)
    }
}

/// Checks the page that `page` starts with, and gives its size in the file.
pub fn check_page(page: impl BufRead, codec: Compression) -> Result<u64> {
    let mut input = Thrift::new(page);
    let Header { mut unpacked, stored, values, entries, level_bytes } = Header::read(&mut input)?;
    let size = input.position + stored;
    // The most that each codec can do, but for Brotli, which has no such bound.
    match codec {
        Compression::UNCOMPRESSED => unpacked = stored,
        Compression::SNAPPY | Compression::LZ4 | Compression::LZ4_RAW => check_ratio(stored, unpacked, 256)?,
        Compression::GZIP(_) => check_ratio(stored, unpacked, 1100)?,
        _ => check_ratio(stored, unpacked, MAX_COLUMN_RATIO)?,
    }
    if values > MAX_VALUES {
        return Err(refusal(format_args!("a page has {values} values, over the limit of {MAX_VALUES}")));
    }
    // Only the two flags take less than a byte each.
    if entries > unpacked.max(2) {
        return Err(Error::corrupt(format_args!("a dictionary of {unpacked} bytes declares {entries} values")));
    }
    // The library unpacks all of a Brotli stream, and only then compares sizes. It is left to report other damage.
    if matches!(codec, Compression::BROTLI(_)) && level_bytes < stored {
        input.pass(level_bytes)?;
        let body = brotli::Decompressor::new(input.input.take(stored - level_bytes), BROTLI_BUFFER_BYTES);
        if io::copy(&mut body.take(unpacked + 1), &mut io::sink()).is_ok_and(|found| found > unpacked) {
            return Err(Error::corrupt(format_args!("a page unpacks to more than the {unpacked} bytes it declares")));
        }
    }
    Ok(size)
}
