//! Values that lie one after the other, so that any of them can be cut out.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{AsBytes, DataType};
use parquet::schema::types::ColumnDescriptor;

use super::assemble::MadePages;
use crate::{Error, Result};

/// `None` where each value has its length in front. A flag takes a byte here.
pub(super) fn fixed_width(column: &ColumnDescriptor) -> Option<usize> {
    match column.physical_type() {
        Type::BOOLEAN => Some(1),
        Type::INT32 | Type::FLOAT => Some(4),
        Type::INT64 | Type::DOUBLE => Some(8),
        Type::INT96 => Some(12),
        Type::FIXED_LEN_BYTE_ARRAY => Some(column.type_length().max(0) as usize),
        Type::BYTE_ARRAY => None,
    }
}

pub(super) fn page_of(buf: Bytes, levels: usize, encoding: Encoding) -> Page {
    let (def_level_encoding, rep_level_encoding) = (Encoding::RLE, Encoding::RLE);
    Page::DataPage {
        buf,
        num_values: levels as u32,
        encoding,
        def_level_encoding,
        rep_level_encoding,
        statistics: None,
    }
}

/// Values in an encoding that has to be read from its start, laid out plainly.
pub(super) fn decoded(column: &ColumnDescriptor, values: Bytes, count: usize, encoding: Encoding) -> Result<Bytes> {
    let is_sized = fixed_width(column).is_none();
    let without_levels = Arc::new(ColumnDescriptor::new(column.self_type_ptr(), 0, 0, column.path().clone()));
    match get_column_reader(without_levels, Box::new(MadePages([page_of(values, count, encoding)].into()))) {
        ColumnReader::BoolColumnReader(reader) => lay_out(reader, count, is_sized),
        ColumnReader::Int32ColumnReader(reader) => lay_out(reader, count, is_sized),
        ColumnReader::Int64ColumnReader(reader) => lay_out(reader, count, is_sized),
        ColumnReader::Int96ColumnReader(reader) => lay_out(reader, count, is_sized),
        ColumnReader::FloatColumnReader(reader) => lay_out(reader, count, is_sized),
        ColumnReader::DoubleColumnReader(reader) => lay_out(reader, count, is_sized),
        ColumnReader::ByteArrayColumnReader(reader) => lay_out(reader, count, is_sized),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => lay_out(reader, count, is_sized),
    }
}

fn lay_out<T: DataType>(mut reader: ColumnReaderImpl<T>, count: usize, is_sized: bool) -> Result<Bytes> {
    // In steps, so that a damaged count sizes no allocation.
    const STEP: usize = 1 << 16;
    let (mut values, mut out) = (Vec::new(), Vec::new());
    for done in (0..count).step_by(STEP) {
        let wanted = STEP.min(count - done);
        if reader.read_records(wanted, None, None, &mut values)?.1 != wanted {
            return Err(Error::corrupt("a page ends before its values do"));
        }
        for value in values.drain(..) {
            out.extend(is_sized.then(|| (value.as_bytes().len() as u32).to_le_bytes()).iter().flatten());
            out.extend(value.as_bytes());
        }
    }
    if u32::try_from(out.len()).is_err() {
        return Err(Error::new(crate::ErrorKind::Unsupported, "a page holds more than 4 GiB"));
    }
    Ok(out.into())
}

/// Turns the flags from `start` on into bits.
pub(super) fn pack_flags(bytes: &mut Vec<u8>, start: usize) {
    let flags = bytes.split_off(start);
    bytes.extend(flags.chunks(8).map(|eight| eight.iter().rev().fold(0, |byte, flag| byte << 1 | flag)));
}
