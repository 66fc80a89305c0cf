//! A Parquet footer. The library makes room for as many row groups, members and pages as one declares, and recurses
//! as deep as its schema goes.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::FooterTail;

use super::refusal;
use super::thrift::{BYTES, INTEGER, LIST, STRUCT, Thrift, damaged};
use crate::{Error, Result};

const TAIL_BYTES: u64 = 8;
/// A list takes two.
const MAX_LEVELS: usize = 100;

const FOOTER_FIELDS: [u8; 7] = [INTEGER, LIST, INTEGER, LIST, LIST, BYTES, LIST];
const SCHEMA: i16 = 2;
const ELEMENT_FIELDS: [u8; 10] =
    [INTEGER, INTEGER, INTEGER, BYTES, INTEGER, INTEGER, INTEGER, INTEGER, INTEGER, STRUCT];
const MEMBER_COUNT: i16 = 5;

/// The footer of a file of `size` bytes, fit to be decoded.
pub fn parquet_footer(size: u64, read: impl Fn(Range<u64>) -> Result<Bytes>) -> Result<Bytes> {
    let too_short = || Error::corrupt("it is too short for its Parquet footer");
    let end = size.checked_sub(TAIL_BYTES).ok_or_else(too_short)?;
    let tail = FooterTail::try_from(&read(end..size)?[..])?;
    if tail.is_encrypted_footer() {
        return Err(refusal("it is encrypted"));
    }
    let footer = read(end.checked_sub(tail.metadata_length() as u64).ok_or_else(too_short)?..end)?;
    let check =
        |input: &mut Thrift<_>, field, kind| if field == SCHEMA { check_schema(input) } else { input.skip(kind) };
    Thrift::new(&footer[..]).fields(&FOOTER_FIELDS, check).map(|()| footer)
}

/// It lists its elements depth first.
fn check_schema(input: &mut Thrift<&[u8]>) -> Result<()> {
    // How many members each open group still lacks.
    let mut open: Vec<u64> = Vec::new();
    for _ in 0..input.list()?.1 {
        let mut members = 0;
        input.fields(&ELEMENT_FIELDS, |input, field, kind| match field {
            MEMBER_COUNT => input.count(kind).map(|count| members = count),
            _ => input.skip(kind),
        })?;
        if open.len() > MAX_LEVELS {
            return Err(refusal(format_args!("its schema has over {MAX_LEVELS} levels of nesting")));
        }
        open.last_mut().into_iter().for_each(|lacking| *lacking -= 1);
        open.push(members);
        while open.pop_if(|lacking| *lacking == 0).is_some() {}
    }
    if open.is_empty() { Ok(()) } else { Err(damaged()) }
}

pub(crate) fn check_offset_index(index: &[u8]) -> Result<()> {
    Thrift::new(index).fields(&[LIST, LIST], |input, _, kind| input.skip(kind))
}
