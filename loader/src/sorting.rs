//! An order for rows that came in none, so that a seed gives the same batches on every run.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use ferrosql_dataset::Result;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::is_blob;

/// More than a cell, which therefore sorts as its dataset does.
const BLOB_PREFIX: usize = 48;

/// The positions of all rows, sorted by `sample_id` if there is one, then by blobs, and then by the other columns.
pub(crate) fn sorted_positions(chunks: &[RecordBatch], threads: &rayon::ThreadPool) -> Result<Option<Vec<u64>>> {
    let Some(fields) = chunks.first().map(|chunk| chunk.schema_ref().fields()) else { return Ok(None) };
    let sort_field = |&column: &usize| {
        let data_type = fields[column].data_type();
        SortField::new(if is_blob(data_type) { DataType::LargeBinary } else { data_type.clone() })
    };
    let mut columns: Vec<usize> =
        (0..fields.len()).filter(|at| RowConverter::supports_fields(&[sort_field(at)])).collect();
    columns.sort_by_key(|&column| (fields[column].name() != "sample_id", !is_blob(fields[column].data_type())));
    if columns.is_empty() {
        return Ok(None);
    }
    let converter = RowConverter::new(columns.iter().map(sort_field).collect())?;
    let mut keys = converter.empty_rows(0, 0);
    for chunk in chunks {
        converter
            .append(&mut keys, &columns.iter().map(|&column| key(chunk.column(column))).collect::<Result<Vec<_>>>()?)?;
    }
    let mut positions: Vec<u64> = (0..keys.num_rows() as u64).collect();
    threads.install(|| positions.par_sort_by(|&a, &b| keys.row(a as usize).cmp(&keys.row(b as usize))));
    Ok(Some(positions))
}

/// A long blob is stood in for by its start and its hash, so that the keys fit in memory when the blobs do not.
fn key(column: &ArrayRef) -> Result<ArrayRef> {
    if !is_blob(column.data_type()) {
        return Ok(Arc::clone(column));
    }
    let shorten = |blob: &[u8]| match blob.get(..BLOB_PREFIX) {
        Some(start) => [start, &xxh3_128(blob).to_be_bytes()].concat(),
        None => blob.to_vec(),
    };
    let blobs = cast(column, &DataType::LargeBinary)?;
    Ok(Arc::new(blobs.as_binary::<i64>().iter().map(|blob| blob.map(shorten)).collect::<LargeBinaryArray>()))
}
