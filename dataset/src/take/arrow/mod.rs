//! Rows of an Arrow IPC file or stream.

mod batch;
mod gather;
mod messages;

use arrow::array::{ArrayRef, make_array};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::batch::Batch;
use self::messages::Head;
use super::source::Reader;
use super::{Extent, Survey, by_part, push_joined, spread};
use crate::{Error, ErrorKind, Result};

/// Those of one thread. From a store each may take several requests, one after the other.
const LOCAL_RUNS: usize = 32;
const REMOTE_RUNS: usize = 1;
const SAMPLED_BATCHES: usize = 8;
const SAMPLED_BYTES: u64 = 4 << 10;

/// It goes by a few batches from all over the file.
pub(super) fn survey(file: &Reader<'_>) -> Result<Survey> {
    let head = Head::of(file)?;
    let (batches, fields) = (head.batches(file)?, head.schema.fields());
    let sampled = batches.messages.iter().step_by(batches.messages.len().div_ceil(SAMPLED_BATCHES).max(1));
    let sampled = sampled.map(|span| Batch::at(file, &head, span)).collect::<Result<Vec<_>>>()?;
    let total = |of: &dyn Fn(&Batch) -> u64| sampled.iter().map(|batch| of(batch) as f64).sum::<f64>();
    let (rows, is_plain) = (rows(file)?, head.is_native && sampled.iter().all(|batch| !batch.is_compressed));
    let extent = |column: usize| {
        let row_bytes = total(&|batch| batch.columns[column].bytes()) / total(&|batch| batch.rows).max(1.0);
        let extent = Extent { rows, bytes: (row_bytes * rows as f64) as u64 };
        Some(extent).filter(|_| is_plain && gather::takes(fields[column].data_type()))
    };
    let columns = (0..fields.len()).map(|column| (fields[column].name().clone(), extent(column))).collect();
    // Its metadata says nothing of its values, so some of those stand in for statistics.
    let values = file.read(file.size() / 2..file.size().min(file.size() / 2 + SAMPLED_BYTES))?;
    Ok(Survey { columns, digest: xxh3_64_with_seed(&values, file.size() ^ rows.rotate_left(32)) })
}

pub(super) fn rows(file: &Reader<'_>) -> Result<u64> {
    Ok(Head::of(file)?.batches(file)?.starts.last().copied().unwrap_or(0))
}

pub(super) fn take(file: &Reader<'_>, column: usize, rows: &[u64]) -> Result<Vec<ArrayRef>> {
    let head = Head::of(file)?;
    let (batches, field) = (head.batches(file)?, head.schema.field(column));
    let mut wanted = Vec::new();
    for (batch, rows) in by_part(&batches.starts, rows)? {
        let (mut runs, first) = (Vec::new(), batches.starts[batch]);
        rows.iter().for_each(|row| push_joined(&mut runs, row - first..row - first + 1));
        let per_thread = if file.is_remote() { REMOTE_RUNS } else { LOCAL_RUNS };
        wanted.extend(runs.chunks(per_thread).map(|runs| (batch, runs.to_vec())));
    }
    spread(&wanted, file.is_remote(), |(number, runs)| {
        let read = || match Batch::at(file, &head, &batches.messages[*number])? {
            batch if batch.is_compressed => Err(Error::new(ErrorKind::Unsupported, "it is compressed, unlike most")),
            batch => gather::rows(file, &batch.columns[column], field.data_type(), runs).map(make_array),
        };
        read().map_err(|error| error.at(format_args!("column '{}', batch {number}", field.name())))
    })
}
