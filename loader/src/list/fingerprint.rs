//! A hash of a list's rows and their order, by which ranks and checkpoints know that they mean the same list.
//!
//! It does not depend on how the rows were cut into batches, or on where their dataset lies.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ferrosql_dataset::Result;
use ferrosql_dataset::blob::Cell;
use xxhash_rust::xxh3::xxh3_64;

/// The share of each of `rows`, which start at the position `first`. The shares of a list add up to its fingerprint.
pub(crate) fn shares(rows: &RecordBatch, first: u64, cells: &[usize]) -> Result<Vec<u64>> {
    let mut hashes: Vec<u64> = (first..first + rows.num_rows() as u64).map(mix).collect();
    for (column, array) in rows.columns().iter().enumerate() {
        let nulls = array.logical_nulls();
        let mut fold = |value: &dyn Fn(usize) -> u64| {
            for (row, hash) in hashes.iter_mut().enumerate() {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                *hash = if is_null { mix(mix(!*hash)) } else { mix(*hash ^ value(row)) };
            }
        };
        hash_values(array, cells.contains(&column), &mut fold)?;
    }
    Ok(hashes)
}

fn mix(value: u64) -> u64 {
    ferrosql_media::Random::new(value).bits()
}

/// Calls `fold` with what hashes the value in each row.
fn hash_values(array: &ArrayRef, are_cells: bool, fold: &mut impl FnMut(&dyn Fn(usize) -> u64)) -> Result<()> {
    let field = [SortField::new(array.data_type().clone())];
    if let Some(blobs) = array.as_binary_opt::<i64>() {
        fold(&|row| if are_cells { Cell::unpack(blobs.value(row)).identity() } else { xxh3_64(blobs.value(row)) });
    } else if array.data_type() == &DataType::Utf8 {
        let texts = array.as_string::<i32>();
        fold(&|row| xxh3_64(texts.value(row).as_bytes()));
    } else if let Some(width) = array.data_type().primitive_width() {
        let data = array.to_data();
        let values = &data.buffers()[0][data.offset() * width..];
        fold(&|row| xxh3_64(&values[row * width..][..width]));
    } else if RowConverter::supports_fields(&field) {
        let rows = RowConverter::new(field.into())?.convert_columns(&[Arc::clone(array)])?;
        fold(&|row| xxh3_64(rows.row(row).data()));
    } else {
        let texts = ArrayFormatter::try_new(array, &FormatOptions::new())?;
        fold(&|row| xxh3_64(texts.value(row).to_string().as_bytes()));
    }
    Ok(())
}
