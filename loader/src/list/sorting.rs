//! An order for rows that came in none, so that a seed gives the same batches on every run.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use ferrosql_dataset::Result;
use ferrosql_dataset::blob::Cell;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::RowList;
use super::storage::spool;
use crate::is_blob;

const BLOB_PREFIX: usize = 48;
const CHUNK_BYTES: usize = 1 << 20;

/// All that sorting keeps in memory for a row. The whole keys are in a spool, for when their starts agree.
struct Entry {
    key_start: u128,
    key_offset: usize,
    position: u64,
}

impl RowList {
    /// Sorted by `sample_id` if there is one, then by blobs, and then by the other columns.
    ///
    /// `check` is called now and then, and an error from it stops the work.
    pub fn sorted(self, cells: &[usize], threads: usize, check: impl Fn() -> Result<()>) -> Result<Self> {
        let schema = self.schema();
        let fields = schema.fields();
        let sort_field = |&column: &usize| {
            let data_type = fields[column].data_type();
            SortField::new(if is_blob(data_type) { DataType::LargeBinary } else { data_type.clone() })
        };
        let mut columns: Vec<usize> =
            (0..fields.len()).filter(|at| RowConverter::supports_fields(&[sort_field(at)])).collect();
        columns.sort_by_key(|&column| (fields[column].name() != "sample_id", !is_blob(fields[column].data_type())));
        if columns.is_empty() {
            return Ok(self);
        }
        let converter = RowConverter::new(columns.iter().map(sort_field).collect())?;
        let (mut entries, mut keys, mut key_offset) =
            (Vec::with_capacity(self.count() as usize), BufWriter::new(spool()), 0);
        for (chunk, first) in self.chunks() {
            check()?;
            let arrays = columns.iter().map(|column| key(chunk.column(*column), cells.contains(column)));
            for (position, key) in (first..).zip(&converter.convert_columns(&arrays.collect::<Result<Vec<_>>>()?)?) {
                let (key, mut start) = (key.data(), [0; 16]);
                start.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
                entries.push(Entry { key_start: u128::from_be_bytes(start), key_offset, position });
                keys.write_all(&(key.len() as u32).to_ne_bytes())?;
                keys.write_all(key)?;
                key_offset += size_of::<u32>() + key.len();
            }
        }
        let keys = keys.into_inner().map_err(|error| error.into_error())?.finish().bytes()?;
        let whole_key = |entry: &Entry| {
            let (length, rest) = keys[entry.key_offset..].split_first_chunk().expect("a key follows its length");
            &rest[..u32::from_ne_bytes(*length) as usize]
        };
        crate::start_threads(threads)?.install(|| {
            entries.par_sort_unstable_by(|a, b| {
                a.key_start.cmp(&b.key_start).then_with(|| whole_key(a).cmp(whole_key(b)))
            });
        });
        let chunk_rows = (CHUNK_BYTES * entries.len() / self.storage.bytes()?.len()).max(1);
        let chunk = |entries: &[Entry]| {
            check()?;
            self.gather(&entries.iter().map(|entry| entry.position).collect::<Vec<_>>())
        };
        Self::collect(entries.chunks(chunk_rows).map(chunk), cells)
    }
}

/// A long blob is stood in for by its start and its hash. A member sorts as its dataset does, wherever that lies.
fn key(column: &ArrayRef, are_cells: bool) -> Result<ArrayRef> {
    if !is_blob(column.data_type()) {
        return Ok(Arc::clone(column));
    }
    let shorten = |blob: &[u8]| match (are_cells.then(|| Cell::unpack(blob)), blob.get(..BLOB_PREFIX)) {
        (Some(cell @ Cell::Member(member)), _) => [member.sample_id, cell.identity()].map(u64::to_be_bytes).concat(),
        (Some(Cell::File { .. }), _) | (_, None) => blob.to_vec(),
        (_, Some(start)) => [start, &xxh3_128(blob).to_be_bytes()].concat(),
    };
    let blobs = cast(column, &DataType::LargeBinary)?;
    Ok(Arc::new(blobs.as_binary::<i64>().iter().map(|blob| blob.map(shorten)).collect::<LargeBinaryArray>()))
}
