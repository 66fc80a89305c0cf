//! `npy_values`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use half::f16;

use super::{Failure, Row, Tools};
use crate::npy::{Element, Header};

/// 128 MiB of doubles. The offsets of a batch of lists are 32 bits wide.
const MAX_NUMBERS: usize = 1 << 24;

pub(super) fn npy_values(row: Row<'_>, _: &mut Tools) -> Result<ArrayRef, Failure> {
    let (header, data) = Header::parse(row.blob)?;
    if count(&header) > MAX_NUMBERS {
        return Err(Failure::Decode(format!("it has {} numbers, over the limit of {MAX_NUMBERS}", count(&header))));
    }
    let stored = Stored { data, is_big_endian: header.is_big_endian };
    let mut numbers = match header.element {
        Element::Bool => stored.read(|[flag]| f64::from(flag != 0)),
        Element::I8 => stored.read(|bytes| i8::from_le_bytes(bytes).into()),
        Element::I16 => stored.read(|bytes| i16::from_le_bytes(bytes).into()),
        Element::I32 => stored.read(|bytes| i32::from_le_bytes(bytes).into()),
        Element::I64 => stored.read(|bytes| i64::from_le_bytes(bytes) as f64),
        Element::U8 => stored.read(|[byte]| byte.into()),
        Element::U16 => stored.read(|bytes| u16::from_le_bytes(bytes).into()),
        Element::U32 => stored.read(|bytes| u32::from_le_bytes(bytes).into()),
        Element::U64 => stored.read(|bytes| u64::from_le_bytes(bytes) as f64),
        Element::F16 => stored.read(|bytes| f16::from_le_bytes(bytes).into()),
        Element::F32 => stored.read(|bytes| f32::from_le_bytes(bytes).into()),
        Element::F64 => stored.read(f64::from_le_bytes),
        Element::Complex64 | Element::Complex128 => {
            return Err(Failure::Decode(
                "it holds complex numbers; store their two parts along a last axis".to_owned(),
            ));
        }
    };
    if header.is_fortran_order {
        numbers = (0..numbers.len()).map(|position| numbers[header.in_fortran_order(position)]).collect();
    }
    let item = Arc::new(Field::new_list_field(DataType::Float64, true));
    let offsets = OffsetBuffer::from_lengths([numbers.len()]);
    Ok(Arc::new(ListArray::new(item, offsets, Arc::new(Float64Array::from(numbers)), None)))
}

pub(super) fn list_bytes(row: Row<'_>) -> usize {
    Header::parse(row.blob).map_or(0, |(header, _)| count(&header).min(MAX_NUMBERS) * size_of::<f64>())
}

fn count(header: &Header) -> usize {
    header.data_bytes / header.element.bytes()
}

struct Stored<'a> {
    data: &'a [u8],
    is_big_endian: bool,
}

impl Stored<'_> {
    /// `convert` takes little-endian bytes.
    fn read<const BYTES: usize>(&self, convert: impl Fn([u8; BYTES]) -> f64) -> Vec<f64> {
        let elements = self.data.as_chunks::<BYTES>().0.iter().copied();
        if self.is_big_endian {
            elements.map(|bytes| convert(std::array::from_fn(|at| bytes[BYTES - 1 - at]))).collect()
        } else {
            elements.map(convert).collect()
        }
    }
}
