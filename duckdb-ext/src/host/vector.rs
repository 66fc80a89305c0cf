//! Copying between DuckDB's vectors and Arrow's arrays. Both APIs lay vectors out alike.

use std::slice;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, NullArray, PrimitiveArray, StringArray, StructArray, UInt64Array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, Int64Type, UInt64Type};
use ferrosql_dataset::{Error, ErrorKind, Result};

/// A vector that DuckDB has lent to a callback.
///
/// # Safety
/// The pointers must be DuckDB's own, good for as long as the value lives.
pub(super) unsafe trait Vector: Sized {
    /// The values, and the mask of valid rows, which is null if all are, for the first `rows` rows.
    fn view(&self, rows: usize) -> Result<(*const u8, *const u64)>;
    fn field(&self, position: usize) -> Result<Self>;
    /// A list's items, and their number.
    fn items(&self) -> Result<(Self, usize)>;
    fn values_mut(&self) -> Result<*mut u8>;
    fn validity_mut(&self) -> Result<*mut u64>;
    fn set_strings<'a>(&self, strings: impl Iterator<Item = (usize, &'a [u8])>) -> Result<()>;
}

/// How DuckDB holds a string or a blob: its length, then either its bytes, or four of them and a pointer to all.
#[repr(C, align(8))]
pub(super) struct RawString {
    pub length: u32,
    pub bytes: [u8; Self::INLINE_BYTES],
}

impl RawString {
    pub const INLINE_BYTES: usize = 12;
    pub const PREFIX_BYTES: usize = 4;

    /// # Safety
    /// It must be a valid row of a live vector.
    unsafe fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length as usize).unwrap_or_else(|| {
            // SAFETY: a string too long to be inline has a pointer after its prefix.
            unsafe {
                let start = self.bytes.as_ptr().add(Self::PREFIX_BYTES).cast::<*const u8>().read();
                slice::from_raw_parts(start, self.length as usize)
            }
        })
    }
}

/// `vector` has at least `rows` rows of DuckDB's type for `data_type`, as the function's signature ensures.
pub(super) fn read(vector: &impl Vector, data_type: &DataType, rows: usize) -> Result<ArrayRef> {
    if data_type.is_null() {
        return Ok(Arc::new(NullArray::new(rows)));
    }
    if rows == 0 {
        return Ok(arrow::array::new_empty_array(data_type));
    }
    let (values, validity) = vector.view(rows)?;
    let nulls = (!validity.is_null()).then(|| {
        // SAFETY: the mask has a bit for each row.
        let words = unsafe { slice::from_raw_parts(validity, rows.div_ceil(64)) };
        NullBuffer::new(BooleanBuffer::new(Buffer::from_slice_ref(words), 0, rows))
    });
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    Ok(match data_type {
        // SAFETY: the vector has `rows` values of this type.
        DataType::Int64 => unsafe { numbers::<Int64Type>(values, rows, nulls) },
        // SAFETY: as above.
        DataType::UInt64 => unsafe { numbers::<UInt64Type>(values, rows, nulls) },
        DataType::Utf8 => {
            // SAFETY: as above, and only valid rows are followed.
            let bytes = |row| unsafe { (*values.cast::<RawString>().add(row)).as_bytes() };
            let texts = (0..rows).map(|row| is_valid(row).then(|| String::from_utf8_lossy(bytes(row))));
            Arc::new(texts.collect::<StringArray>())
        }
        DataType::Struct(fields) => {
            let field = |position: usize| read(&vector.field(position)?, fields[position].data_type(), rows);
            Arc::new(StructArray::try_new(fields.clone(), (0..fields.len()).map(field).collect::<Result<_>>()?, nulls)?)
        }
        DataType::List(item) => {
            let (items, count) = vector.items()?;
            // SAFETY: a list vector has an offset and a length for each row.
            let entries = unsafe { slice::from_raw_parts(values.cast::<[u64; 2]>(), rows) };
            let entries = (0..rows).map(|row| if is_valid(row) { entries[row] } else { [0, 0] });
            let positions = UInt64Array::from_iter_values(entries.clone().flat_map(|[at, length]| at..at + length));
            let offsets = OffsetBuffer::from_lengths(entries.map(|[_, length]| length as usize));
            let items = take(&read(&items, item.data_type(), count)?, &positions, None)?;
            Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls)?)
        }
        other => unreachable!("no function takes {other}"),
    })
}

/// # Safety
/// `values` must point at `rows` values of the type.
unsafe fn numbers<T: ArrowPrimitiveType>(values: *const u8, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    // SAFETY: the caller's promise.
    let values = unsafe { slice::from_raw_parts(values.cast::<T::Native>(), rows) };
    Arc::new(PrimitiveArray::<T>::new(values.to_vec().into(), nulls))
}

/// `vector` has DuckDB's type for `array`, and room for it from row `start` on.
pub(super) fn write(vector: &impl Vector, start: usize, array: &dyn Array) -> Result<()> {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        let validity = vector.validity_mut()?;
        for row in (!nulls.inner()).set_indices().map(|row| start + row) {
            // SAFETY: the mask has a bit for each row.
            unsafe { *validity.add(row / 64) &= !(1 << (row % 64)) };
        }
    }
    match array.data_type() {
        DataType::Boolean => put(vector, start, &array.as_boolean().values().iter().collect::<Vec<_>>()),
        DataType::Int64 => put(vector, start, array.as_primitive::<Int64Type>().values()),
        DataType::Float64 => put(vector, start, array.as_primitive::<Float64Type>().values()),
        DataType::Utf8 => {
            let rows = (start..).zip(array.as_string::<i32>());
            vector.set_strings(rows.filter_map(|(row, text)| Some((row, text?.as_bytes()))))
        }
        DataType::LargeBinary => {
            let blobs = array.as_binary::<i64>();
            if let Some(length) = blobs.offsets().lengths().find(|&length| u32::try_from(length).is_err()) {
                let message = format!("a blob has {length} bytes, and DuckDB holds none of 4 GiB or more");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            vector.set_strings((start..).zip(blobs).filter_map(|(row, blob)| Some((row, blob?))))
        }
        DataType::Struct(_) => {
            let mut fields = array.as_struct().flatten().1.into_iter().enumerate();
            fields.try_for_each(|(position, values)| write(&vector.field(position)?, start, &values))
        }
        other => unreachable!("no function gives {other}"),
    }
}

fn put<T: Copy>(vector: &impl Vector, start: usize, values: &[T]) -> Result<()> {
    // SAFETY: `write` is given a vector of this type that has the room.
    unsafe { vector.values_mut()?.cast::<T>().add(start).copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    Ok(())
}
