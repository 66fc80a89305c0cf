//! Parquet files as pieces: row groups, or stretches of large ones.

use std::io::Read;
use std::sync::Arc;

use ferrosql_dataset::{Error, ErrorKind, OpenFile, Result};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::pieces::{NumberedPieces, Piece};
use super::survey::About;
use crate::formats::parquet::{ParquetFile, Stretch, row_bytes};
use crate::formats::unpack::{is_packed, mistaken};
use crate::formats::{BATCH_BYTES, BATCH_ROWS};

/// Few enough batches for a piece to finish while it waits its turn.
const PIECE_BATCHES: usize = 8;
/// A stretch begins by passing the headers of all pages before it, which must not outweigh its own work.
const MAX_STRETCHES: usize = 128;

pub(super) fn about(file: OpenFile) -> Result<About> {
    let start = file.reader();
    let footer = ParquetFile::open(file).map_err(|error| explained(error, start))?.footer;
    let rows = footer.metadata().row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
    let rows = rows.sum::<Option<u64>>().ok_or_else(|| Error::corrupt("a row group has a negative number of rows"))?;
    Ok(About { fields: footer.schema().fields().clone(), rows: Some(rows) })
}

fn explained(error: Error, file: impl Read) -> Error {
    let mut start = Vec::new();
    if error.kind() != ErrorKind::Corrupt || file.take(32).read_to_end(&mut start).is_err() {
        return error;
    }
    match &start[..] {
        [] => Error::corrupt("it is empty"),
        [b'P', b'A', b'R', ..] => error.at("it is truncated or damaged"),
        _ if is_packed(&start) => Error::new(
            ErrorKind::Unsupported,
            "it is compressed as a whole, and Parquet is read from its end; unpack it first",
        ),
        _ => mistaken(&start).unwrap_or_else(|| Error::corrupt("it is no Parquet file")),
    }
}

/// `may_match` tells which row groups are worth reading.
pub(super) fn pieces(
    file: OpenFile,
    columns: &[usize],
    may_match: impl FnOnce(&ArrowReaderMetadata) -> Vec<bool>,
) -> Result<NumberedPieces> {
    let is_remote = file.is_remote();
    let file = Arc::new(ParquetFile::open(file)?);
    let schema = file.footer.parquet_schema();
    let leaves: Arc<[usize]> =
        (0..schema.num_columns()).filter(|&leaf| columns.contains(&schema.get_column_root_idx(leaf))).collect();
    // To skip the rows of lists, they would have to be decoded.
    let can_skip = !is_remote && leaves.iter().all(|&leaf| schema.column(leaf).max_rep_level() == 0);
    let (mut stretches, mut end) = (Vec::new(), 0u64);
    for (group, may_match) in may_match(&file.footer).into_iter().enumerate() {
        let (about, start) = (file.footer.metadata().row_group(group), end);
        end = end.saturating_add(about.num_rows() as u64);
        if !may_match {
            continue;
        }
        let (rows, row_bytes) = (about.num_rows() as usize, row_bytes(about, &leaves));
        let batch_rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS);
        let count = (rows.saturating_mul(row_bytes)).div_ceil(PIECE_BATCHES * BATCH_BYTES);
        let step = rows.div_ceil(if can_skip { count.clamp(1, MAX_STRETCHES) } else { 1 }).max(1);
        let stretch = |first: usize| Stretch { groups: group..group + 1, rows: first..rows.min(first + step) };
        stretches.extend((0..rows).step_by(step).map(|first| (start + first as u64, stretch(first), batch_rows)));
    }
    Ok(Box::new(stretches.into_iter().map(move |(first, stretch, batch_rows)| {
        let (file, leaves) = (Arc::clone(&file), Arc::clone(&leaves));
        let piece: Piece =
            Box::new(move |emit| file.batches_of(stretch, &leaves, batch_rows)?.try_for_each(|batch| emit(batch?)));
        Ok((first, piece))
    })))
}
