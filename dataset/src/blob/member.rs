//! The tar header in front of a blob, which proves that an offset still points at the right member.

use std::borrow::Cow;
use std::io::IoSliceMut;

use tar::Header;
use xxhash_rust::xxh3::xxh3_64;

use super::Member;
use crate::storage::Object;
use crate::{Error, Location, Result};

pub(crate) const BLOCK: usize = 512;
/// The size of a header's name field. A longer name is cut to it, and given whole in a PAX record.
pub(crate) const NAME_BYTES: usize = 100;
const CHECKSUM_FIELD: std::ops::Range<usize> = 148..156;

/// Covers the part of a basename that is sure to be in the header, and no extension: those vary from row to row.
pub(crate) fn name_hash(basename: &[u8]) -> u32 {
    xxh3_64(&basename[..basename.len().min(NAME_BYTES - 1)]) as u32
}

/// The size of the regular file that `block` announces, if it is an intact header.
fn announced_size(block: &[u8]) -> Option<u64> {
    let header = Header::from_byte_slice(block);
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    let checksum = sum(block) - sum(&block[CHECKSUM_FIELD]) + 8 * u32::from(b' ');
    (header.cksum().ok()? == checksum && header.entry_type().is_file()).then(|| header.entry_size().ok())?
}

pub(super) fn raw_name(block: &[u8]) -> Cow<'_, [u8]> {
    let header = Header::from_byte_slice(block);
    match header.as_ustar() {
        Some(ustar) if ustar.prefix[0] != 0 => header.path_bytes(),
        _ => Cow::Borrowed(&block[..NAME_BYTES]),
    }
}

pub(super) fn name(block: &[u8]) -> String {
    String::from_utf8_lossy(&Header::from_byte_slice(block).path_bytes()).into_owned()
}

pub(super) fn check(block: &[u8], member: &Member) -> Result<()> {
    let Some(size) = announced_size(block) else {
        return Err(Error::corrupt(format_args!("no tar member starts at byte {}", member.offset)));
    };
    let name = raw_name(block);
    let has_stem = |end: usize| name_hash(&name[..end]) == member.name_hash;
    if size != member.length {
        Err(Error::corrupt(format_args!("the member there has {size} bytes, but the index says {}", member.length)))
    } else if (0..name.len()).rev().any(|end| name[end] == b'.' && has_stem(end)) || has_stem(name.len()) {
        Ok(())
    } else {
        Err(Error::corrupt(format_args!("the member at byte {} belongs to another sample", member.offset)))
    }
}

/// Refuses a place that cannot be in the shard, before anything is allocated for it.
pub(super) fn check_bounds(shard: &Object, offset: u64, length: u64) -> Result<()> {
    if offset < BLOCK as u64 || (offset as i64) < 0 || (length as i64) < 0 {
        Err(Error::corrupt(format_args!(
            "no tar member can have offset {} and length {}",
            offset as i64, length as i64
        )))
    } else if offset + length > shard.size {
        Err(Error::corrupt(format_args!(
            "it is truncated: it has {} bytes, and the sample ends at {}",
            shard.size,
            offset + length
        )))
    } else {
        Ok(())
    }
}

pub(crate) fn member_is_at(shard: &Location, offset: u64, length: u64) -> Result<bool> {
    let shard = Object::open(shard)?;
    if check_bounds(&shard, offset, 0).is_err() {
        return Ok(false);
    }
    let mut block = [0; BLOCK];
    shard.read_into(offset - BLOCK as u64, &mut [IoSliceMut::new(&mut block)])?;
    Ok(announced_size(&block) == Some(length))
}
