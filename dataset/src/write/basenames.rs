use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray, StringBuilder, UInt32Array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::frames::{blobs_of, plain};
use crate::{Error, Result, is_blob};

/// Tells blobs apart, at a cost that does not grow with them.
const HASHED_BYTES: usize = 256;

pub(super) fn given(batch: &RecordBatch) -> Result<Option<StringArray>> {
    let names = batch.column_by_name("basename").map(|names| cast(names, &DataType::Utf8)).transpose();
    Ok(names.map_err(|error| Error::from(error).at("column 'basename'"))?.map(|names| names.as_string().clone()))
}

/// A row without a basename gets its number and a hash of its content, so that a layer for other rows is refused.
pub(super) fn given_or_made(batch: &RecordBatch, first_id: u64) -> Result<StringArray> {
    Ok(Unnumbered::of(batch)?.numbered(first_id))
}

/// What the basenames of some rows are made from, once their ids are known.
pub(super) struct Unnumbered {
    pub given: StringArray,
    /// NULL unless some of `given` is.
    pub hashes: UInt32Array,
}

impl Unnumbered {
    pub fn of(batch: &RecordBatch) -> Result<Self> {
        let given = given(batch)?.unwrap_or_else(|| StringArray::new_null(batch.num_rows()));
        let hashes = match given.null_count() {
            0 => UInt32Array::new_null(batch.num_rows()),
            _ => UInt32Array::from_iter_values(content_hashes(batch)?.into_iter().map(|hash| hash as u32)),
        };
        Ok(Self { given, hashes })
    }

    pub fn numbered(&self, first_id: u64) -> StringArray {
        if self.given.null_count() == 0 {
            return self.given.clone();
        }
        let mut names = StringBuilder::new();
        for ((id, given), hash) in (first_id..).zip(&self.given).zip(self.hashes.values()) {
            if given.is_none() {
                write!(names, "{id:09}-{hash:08x}").expect("it writes to memory");
            }
            names.append_value(given.unwrap_or_default());
        }
        names.finish()
    }
}

fn content_hashes(batch: &RecordBatch) -> Result<Vec<u64>> {
    let mut hashes = vec![0; batch.num_rows()];
    let mut add = |values: &mut dyn Iterator<Item = &[u8]>| {
        for (hash, bytes) in hashes.iter_mut().zip(values) {
            // The start of a media file is a header that many share.
            let middle = &bytes[bytes.len().saturating_sub(HASHED_BYTES) / 2..][..bytes.len().min(HASHED_BYTES)];
            *hash = xxh3_64_with_seed(middle, *hash ^ bytes.len() as u64);
        }
    };
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let key = [SortField::new(array.data_type().clone())];
        if is_blob(field.data_type()) {
            add(&mut blobs_of(&plain(Arc::clone(array))?).map(Option::unwrap_or_default));
        } else if RowConverter::supports_fields(&key) {
            let rows = RowConverter::new(key.into())?.convert_columns(std::slice::from_ref(array))?;
            add(&mut rows.iter().map(|row| row.data()));
        }
    }
    Ok(hashes)
}
