//! From Arrow's arrays to DuckDB's vectors.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use ferrosql_dataset::{Error, ErrorKind, Result};

use super::{ListEntry, Vector};

/// `vector` has DuckDB's type for `array`, and room for it from row `start` on.
pub(in crate::host) fn write(vector: &impl Vector, start: usize, array: &dyn Array) -> Result<()> {
    write_nulls(vector, start, array)?;
    match array.data_type() {
        DataType::Boolean => put(vector, start, &array.as_boolean().values().iter().collect::<Vec<_>>()),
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
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let (offsets, earlier) = (lists.value_offsets(), vector.items()?.1);
            let (first, count) = (offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize);
            let entry = |ends: &[i32]| [(earlier + ends[0] as usize - first) as u64, (ends[1] - ends[0]) as u64];
            put(vector, start, &offsets.windows(2).map(entry).collect::<Vec<ListEntry>>())?;
            vector.resize_items(earlier + count)?;
            write(&vector.items()?.0, earlier, &lists.values().slice(first, count))
        }
        &DataType::FixedSizeList(_, size) => {
            let (items, size) = (vector.field(0)?, size as usize);
            // DuckDB expects the items of a NULL array to be NULL.
            if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
                let validity = items.validity_mut()?;
                for (first, end) in (!nulls.inner()).set_slices() {
                    // SAFETY: the mask has a bit for each item of each row.
                    unsafe { clear(validity, (start + first) * size..(start + end) * size) };
                }
            }
            write(&items, start * size, array.as_fixed_size_list().values())
        }
        number if number.is_integer() || number.is_floating() => {
            let (data, width) = (array.to_data(), number.primitive_width().expect("a number has a width"));
            put(vector, start * width, &data.buffers()[0][data.offset() * width..][..data.len() * width])
        }
        other => unreachable!("no function gives {other}"),
    }
}

pub(in crate::host) fn write_nulls(vector: &impl Vector, start: usize, array: &dyn Array) -> Result<()> {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        let validity = vector.validity_mut()?;
        for (first, end) in (!nulls.inner()).set_slices() {
            // SAFETY: the mask has a bit for each row.
            unsafe { clear(validity, start + first..start + end) };
        }
    }
    Ok(())
}

/// # Safety
/// The mask must have these bits.
unsafe fn clear(mask: *mut u64, mut bits: Range<usize>) {
    while !bits.is_empty() {
        let count = bits.len().min(64 - bits.start % 64);
        // SAFETY: the caller's promise.
        unsafe { *mask.add(bits.start / 64) &= !(u64::MAX >> (64 - count) << (bits.start % 64)) };
        bits.start += count;
    }
}

fn put<T: Copy>(vector: &impl Vector, start: usize, values: &[T]) -> Result<()> {
    if !values.is_empty() {
        // SAFETY: `write` is given a vector of this type that has the room.
        unsafe { vector.values_mut()?.cast::<T>().add(start).copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    }
    Ok(())
}
