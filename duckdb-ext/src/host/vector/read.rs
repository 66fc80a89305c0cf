//! From DuckDB's vectors to Arrow's arrays.

use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanArray, Decimal128Array,
    DurationMicrosecondArray, FixedSizeBinaryArray, FixedSizeListArray, LargeListViewArray, ListArray, MapArray,
    StructArray, UInt64Array, make_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use arrow::temporal_conversions::MICROSECONDS_IN_DAY;
use ferrosql_dataset::{Error, ErrorKind, Result};

use super::{ListEntry, RawString, Vector};

#[repr(C)]
#[derive(Clone, Copy)]
struct Interval {
    months: i32,
    days: i32,
    microseconds: i64,
}

/// `vector` has at least `rows` rows of DuckDB's type for `data_type`; `FixedSizeBinary` stands for `UUID`.
///
/// A `BinaryView` borrows the vector's blobs or texts, and a `LargeListView` its numbers, so they must not outlive it.
/// Every other type is a copy.
pub(in crate::host) fn read(vector: &impl Vector, data_type: &DataType, rows: usize) -> Result<ArrayRef> {
    if data_type.is_null() || rows == 0 {
        return Ok(new_null_array(data_type, rows));
    }
    let (values, validity) = vector.view(rows)?;
    // SAFETY: it is this vector's mask.
    let nulls = unsafe { nulls_of(validity, rows) };
    let flat = Flat { values, rows, nulls: nulls.clone() };
    Ok(match data_type {
        DataType::Struct(fields) => {
            let field = |position: usize| read(&vector.field(position)?, fields[position].data_type(), rows);
            Arc::new(StructArray::try_new(fields.clone(), (0..fields.len()).map(field).collect::<Result<_>>()?, nulls)?)
        }
        DataType::FixedSizeList(item, size) => {
            let items = read(&vector.field(0)?, item.data_type(), rows * *size as usize)?;
            Arc::new(FixedSizeListArray::try_new(Arc::clone(item), *size, items, nulls)?)
        }
        DataType::LargeListView(item) => {
            let (items, count) = vector.items()?;
            // SAFETY: a list has an entry for each row.
            let entries = unsafe { flat.each::<ListEntry>() }.map(|entry| entry.copied().unwrap_or_default());
            let [starts, lengths] = [0, 1].map(|at| entries.clone().map(|entry| entry[at] as i64).collect());
            let items = borrow_numbers(&items, item.data_type(), count)?;
            Arc::new(LargeListViewArray::try_new(Arc::clone(item), starts, lengths, items, nulls)?)
        }
        DataType::List(item) | DataType::Map(item, _) => {
            let (items, count) = vector.items()?;
            // SAFETY: a list or a map has an entry for each row.
            let entries = unsafe { flat.each::<ListEntry>() }.map(|entry| entry.copied().unwrap_or_default());
            let positions = UInt64Array::from_iter_values(entries.clone().flat_map(|[at, length]| at..at + length));
            let offsets = OffsetBuffer::from_lengths(entries.map(|[_, length]| length as usize));
            let items = take(&read(&items, item.data_type(), count)?, &positions, None)?;
            if let DataType::Map(..) = data_type {
                Arc::new(MapArray::try_new(Arc::clone(item), offsets, items.as_struct().clone(), nulls, false)?)
            } else {
                Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls)?)
            }
        }
        // SAFETY: the vector is of this type.
        plain => unsafe { flat.plain(plain) }?,
    })
}

/// # Safety
/// The mask must be null, or have a bit for each row.
unsafe fn nulls_of(validity: *const u64, rows: usize) -> Option<NullBuffer> {
    // SAFETY: the caller's promise.
    let words = (!validity.is_null()).then(|| unsafe { slice::from_raw_parts(validity, rows.div_ceil(64)) })?;
    Some(NullBuffer::new(BooleanBuffer::new(Buffer::from_slice_ref(words), 0, rows)))
}

fn borrow_numbers(vector: &impl Vector, data_type: &DataType, rows: usize) -> Result<ArrayRef> {
    let (values, validity) = vector.view(rows)?;
    let Some(values) = NonNull::new(values.cast_mut()).filter(|_| rows > 0) else {
        return Ok(new_null_array(data_type, rows));
    };
    let bytes = rows * data_type.primitive_width().expect("a number has a width");
    // SAFETY: the vector has these rows, and the caller of `read` does not keep the array.
    let (values, nulls) =
        unsafe { (Buffer::from_custom_allocation(values, bytes, Arc::new(())), nulls_of(validity, rows)) };
    Ok(make_array(ArrayData::builder(data_type.clone()).len(rows).nulls(nulls).add_buffer(values).build()?))
}

struct Flat {
    values: *const u8,
    rows: usize,
    nulls: Option<NullBuffer>,
}

impl Flat {
    /// # Safety
    /// The vector's values must be of type `T`.
    unsafe fn each<'a, T: 'a>(&'a self) -> impl Iterator<Item = Option<&'a T>> + Clone {
        let is_valid = |row| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        // SAFETY: the caller's promise. A NULL row may hold anything, and is not looked at.
        (0..self.rows).map(move |row| is_valid(row).then(|| unsafe { &*self.values.cast::<T>().add(row) }))
    }

    /// # Safety
    /// The vector must have DuckDB's type for `data_type`.
    unsafe fn plain(&self, data_type: &DataType) -> Result<ArrayRef> {
        let wide = |&[low, high]: &[i64; 2]| i128::from(high) << 64 | i128::from(low as u64);
        // SAFETY: each arm names the layout of its type.
        Ok(unsafe {
            match data_type {
                DataType::Boolean => Arc::new(BooleanArray::from_iter(self.each::<u8>().map(|flag| Some(*flag? != 0)))),
                DataType::BinaryView => Arc::new(self.borrow_strings()?),
                DataType::Utf8 | DataType::LargeBinary => cast(&self.borrow_strings()?, data_type)?,
                // DuckDB flips a UUID's top bit, so that it sorts as a signed number.
                DataType::FixedSizeBinary(_) => {
                    let ids = self.each().map(|id| Some((wide(id?) ^ i128::MIN).to_be_bytes()));
                    Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids, 16)?)
                }
                &DataType::Decimal128(digits, scale) => {
                    let numbers: Decimal128Array = match digits {
                        ..=4 => self.each::<i16>().map(|number| Some(i128::from(*number?))).collect(),
                        5..=9 => self.each::<i32>().map(|number| Some(i128::from(*number?))).collect(),
                        10..=18 => self.each::<i64>().map(|number| Some(i128::from(*number?))).collect(),
                        _ => self.each().map(|number| number.map(wide)).collect(),
                    };
                    let numbers = numbers.with_precision_and_scale(digits, scale)?;
                    // A HUGEINT can have one more.
                    let too_long = |_| unstorable(format_args!("a number has more than {digits} digits"));
                    numbers.validate_decimal_precision(digits).map_err(too_long)?;
                    Arc::new(numbers)
                }
                DataType::Duration(_) => {
                    let lengths = self.each().map(|interval| interval.map(microseconds).transpose());
                    Arc::new(lengths.collect::<Result<DurationMicrosecondArray>>()?)
                }
                primitive => {
                    let bytes = self.rows * primitive.primitive_width().expect("no other type is read");
                    let values = Buffer::from_slice_ref(slice::from_raw_parts(self.values, bytes));
                    let data = ArrayData::builder(primitive.clone()).len(self.rows).nulls(self.nulls.clone());
                    make_array(data.add_buffer(values).build()?)
                }
            }
        })
    }

    /// # Safety
    /// The vector must hold blobs or texts.
    unsafe fn borrow_strings(&self) -> Result<BinaryViewArray> {
        let (mut views, no_owner) = (BinaryViewBuilder::with_capacity(self.rows), Arc::new(()));
        // SAFETY: the caller's promise, and that of `read` not to keep the array.
        unsafe {
            for string in self.each::<RawString>() {
                let Some(bytes) = string.map(|string| string.as_bytes()) else {
                    views.append_null();
                    continue;
                };
                let buffer = Buffer::from_custom_allocation(NonNull::from(bytes).cast(), bytes.len(), no_owner.clone());
                let block = views.append_block(buffer);
                views.try_append_view(block, 0, bytes.len() as u32)?;
            }
        }
        Ok(views.finish())
    }
}

fn microseconds(&Interval { months, days, microseconds }: &Interval) -> Result<i64> {
    let length = i64::from(days).checked_mul(MICROSECONDS_IN_DAY).and_then(|days| days.checked_add(microseconds));
    length.filter(|_| months == 0).ok_or_else(|| unstorable("an INTERVAL is in months or years"))
}

fn unstorable(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("{what}, which a dataset cannot hold; cast the column to VARCHAR"))
}
