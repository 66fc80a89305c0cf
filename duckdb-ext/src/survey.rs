//! What a table's statistics say about how DuckDB should scan it. It is worked out once for each state of the files.

use std::num::NonZeroU64;
use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use ferrosql_dataset::{Bounds, ErrorKind, Location, Nulls, Result, StoredTable, Table, parallel};

/// The rows in one of DuckDB's vectors.
const BATCH_ROWS: usize = 2048;
/// A column of this many floats takes a quarter of the cache of decoded columns.
const MAX_CACHED_ROWS: u64 = 8 << 20;
/// If each row group spans this much of a column's range, its statistics rule out next to nothing.
const UNIFORM_SPAN: f64 = 0.75;

#[derive(Debug)]
pub struct Survey {
    /// One per file that `read_parquet` is given.
    pub slices: Vec<Slice>,
    /// The blob columns that have no NULL.
    pub complete_blobs: Vec<usize>,
    /// Floats that are better taken from our cache than from `read_parquet`, which could not prune by them. They are
    /// slow to decompress, and a top-N that delays its blobs would do that twice.
    pub scores: Vec<usize>,
    /// For each column of embeddings that we read directly, and so faster than `read_parquet`: how many at a time.
    pub vector_rows: Vec<Option<usize>>,
}

/// Rows of one index part. DuckDB fills no batch from two files, so a part whose blobs are heavy is listed several
/// times, and each listing keeps one slice of its rows.
#[derive(Debug)]
pub struct Slice {
    pub file: Location,
    pub first_id_of_file: u64,
    pub ids: Range<u64>,
}

impl Survey {
    /// A column that is damaged must fail only the queries that use it, so that is no error here.
    pub fn of(table: &Table, stored: &StoredTable, batch_bytes: u64, batch_rows: Option<NonZeroU64>) -> Result<Self> {
        let most_rows = batch_rows.map(NonZeroU64::get).filter(|&rows| rows < BATCH_ROWS as u64).unwrap_or(u64::MAX);
        let cut_by_rows = |ids: Range<u64>| {
            ids.clone()
                .step_by(most_rows as usize)
                .map(move |start| start..start.saturating_add(most_rows).min(ids.end))
        };
        let mut slices = Vec::new();
        let cut = |(_, ids): &(Location, Range<u64>)| match table.cut_by_weight(ids, BATCH_ROWS, batch_bytes) {
            Err(error) if !matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Storage) => Ok(vec![ids.clone()]),
            pieces => pieces,
        };
        let root = table.dataset().root();
        let cuts = parallel::concurrently(&stored.parts, if root.is_remote() { root.parallelism() } else { 1 }, cut)?;
        for ((file, ids), pieces) in stored.parts.iter().zip(cuts) {
            let slice = |piece| Slice { file: file.clone(), first_id_of_file: ids.start, ids: piece };
            slices.extend(pieces.into_iter().flat_map(cut_by_rows).map(slice));
        }
        let columns = 0..table.schema().fields().len();
        let has_no_null =
            |length| every_part(table, stored, length, |bounds| bounds.nulls.iter().all(|&nulls| nulls == Nulls::None));
        let is_complete =
            |&blob: &usize| table.yields_cells(blob) && table.length_column(blob).is_some_and(has_no_null);
        let is_score = |&column: &usize| {
            (Table::STRIPE_ROWS..=MAX_CACHED_ROWS).contains(&table.dataset().rows())
                && stored.columns[column].is_some()
                && table.schema().field(column).data_type() == &DataType::Float64
                && is_uniform(table, stored, column)
        };
        Ok(Self {
            slices,
            complete_blobs: columns.clone().filter(is_complete).collect(),
            vector_rows: columns
                .clone()
                .map(|at| (table.vector_bytes(at) > 0).then(|| table.piece_rows(&[at])))
                .collect(),
            scores: columns.filter(is_score).collect(),
        })
    }
}

fn every_part(table: &Table, stored: &StoredTable, column: usize, mut test: impl FnMut(&Bounds) -> bool) -> bool {
    let mut summaries = stored.parts.iter().map(|(_, ids)| table.summarize(ids, &[column]));
    summaries.all(|summary| summary.is_ok_and(|summary| summary.bounds(column).is_some_and(&mut test)))
}

fn is_uniform(table: &Table, stored: &StoredTable, column: usize) -> bool {
    let mut spans = Vec::new();
    let is_bounded = every_part(table, stored, column, |bounds| {
        let [min, max] = [&bounds.min, &bounds.max].map(|of| of.as_primitive::<Float64Type>().iter());
        min.zip(max).all(|(min, max)| min.zip(max).map(|span| spans.push(span)).is_some())
    });
    let (low, high) = spans.iter().fold((f64::MAX, f64::MIN), |(low, high), span| (low.min(span.0), high.max(span.1)));
    let wide = spans.iter().filter(|(min, max)| max - min >= UNIFORM_SPAN * (high - low)).count();
    // The last row group of a part may have only a few rows.
    is_bounded && wide * 10 >= spans.len() * 9
}
