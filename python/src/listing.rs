//! A query's result for display: any rows by position, with their blobs left where they are until one is asked for.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeBinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use ferrosql_dataset::blob::{BlobCursor, Cell, cells_of_bytes, slices_within};
use ferrosql_dataset::{BlobReader, Error, Result, batch_bytes, is_blob, parallel, runtime};
use ferrosql_loader::{Finish, Peek, RowList};
use ferrosql_media::functions::FUNCTIONS;
use ferrosql_provider::RowPlan;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrow_stream::Stream;
use crate::errors::{check_signals, detached};
use crate::query::Query;

/// Sorting takes 32 bytes of memory a row.
const MOST_SORTED_ROWS: u64 = 10_000_000;
const SLICE_BYTES: u64 = 1 << 20;
const SLICE_ROWS: usize = 16;
const REMOTE_THREADS: usize = 16;

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Listing {
    /// `None` if there are no rows.
    list: Option<RowList>,
    finish: Option<Finish>,
    peek: Peek,
    schema: SchemaRef,
    /// The columns of `schema`, and those of the list, that hold cells.
    cells: Vec<usize>,
    listed_cells: Vec<usize>,
    blobs: Arc<BlobReader>,
    /// Whether the query has more rows than there was room for.
    #[pyo3(get)]
    is_cut: bool,
}

fn bytes_of(rows: &RecordBatch) -> usize {
    batch_bytes(rows).unwrap_or_default().max(rows.num_rows() * size_of::<u64>())
}

impl Listing {
    /// The list's rows in `range`, chunk by chunk.
    fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = RecordBatch> {
        let (mut position, end) = (range.start, range.end.min(self.count()));
        std::iter::from_fn(move || {
            let (chunk, row) = self.list.as_ref().filter(|_| position < end)?.locate(position);
            let length = (chunk.num_rows() - row).min((end - position) as usize);
            position += length as u64;
            Some(chunk.slice(row, length))
        })
    }

    /// What `keep` makes of these columns of the result, part by part. Blobs are read only to compute one of them.
    fn evaluate<T: Send>(
        &self,
        range: Range<u64>,
        columns: &[usize],
        keep: impl Fn(Vec<ArrayRef>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let computed = |(rows, _): &(RecordBatch, u64)| {
            runtime::check_interrupt()?;
            let rows = self.finish.as_ref().expect("without it every column is listed")(rows.clone())?;
            keep(columns.iter().map(|&column| Arc::clone(rows.column(column))).collect())
        };
        let threads = if self.blobs.is_remote() { REMOTE_THREADS } else { runtime::cores() };
        let mut parts = Vec::new();
        for rows in self.pieces(range) {
            match columns.iter().map(|&column| (self.peek)(&rows, column)).collect::<Result<_>>()? {
                Some(values) => parts.push(keep(values)?),
                None => {
                    let slices = slices_within(&rows, &self.listed_cells, SLICE_BYTES, SLICE_ROWS);
                    parts.extend(parallel::concurrently(&slices, threads, computed)?);
                }
            }
        }
        Ok(parts)
    }

    fn cell<'a>(&self, column: usize, value: &'a [u8]) -> Cell<'a> {
        if self.cells.contains(&column) { Cell::unpack(value) } else { Cell::Inline(value) }
    }

    /// A column of one cell, which is not NULL.
    fn one_cell(&self, row: u64, column: usize) -> Result<LargeBinaryArray> {
        let missing = || Error::not_found(format_args!("row {row} has no blob in column {column}"));
        self.schema.fields().get(column).filter(|field| is_blob(field.data_type())).ok_or_else(missing)?;
        let as_blobs = |values: Vec<ArrayRef>| Ok(cast(&values[0], &DataType::LargeBinary)?);
        let found = self.evaluate(row..row.saturating_add(1), &[column], as_blobs)?.pop();
        let found = found.filter(|found| found.is_valid(0)).ok_or_else(missing)?;
        Ok(if self.cells.contains(&column) { found.as_binary().clone() } else { cells_of_bytes(found.as_binary()) })
    }

    fn blobs_as_lengths(&self, column: usize, values: ArrayRef) -> Result<ArrayRef> {
        if !is_blob(values.data_type()) {
            return Ok(values);
        }
        let values = cast(&values, &DataType::LargeBinary)?;
        let lengths = values.as_binary::<i64>().iter().map(|value| Some(self.cell(column, value?).length() as i64));
        Ok(Arc::new(lengths.collect::<Int64Array>()))
    }

    fn schema_of(&self, columns: &[usize]) -> Result<SchemaRef> {
        let shown = |field: &Arc<Field>| match field.data_type() {
            blob if is_blob(blob) => Field::new(field.name(), DataType::Int64, true),
            _ => field.as_ref().clone().with_nullable(true),
        };
        Ok(Arc::new(Schema::new(self.schema.project(columns)?.fields().iter().map(shown).collect::<Vec<_>>())))
    }
}

#[pymethods]
impl Listing {
    /// Runs the query as a loader would, until its list has `most_bytes`. With `sorts` it has the loader's order too.
    #[new]
    fn new(py: Python<'_>, query: &Query, seed: u64, most_bytes: usize, sorts: bool) -> PyResult<Self> {
        detached(py, || {
            let RowPlan { rows, listed_cells, is_ordered, finish, peek, schema, cells, blobs, .. } =
                query.0.display_plan(seed)?;
            let (mut bytes, mut is_cut) = (0, false);
            let rows = rows.filter(|rows| !rows.as_ref().is_ok_and(|rows| rows.num_rows() == 0));
            let fitting = rows.take_while(|rows| {
                is_cut = bytes > most_bytes && rows.is_ok();
                bytes += rows.as_ref().map_or(0, bytes_of);
                !is_cut
            });
            let mut fitting = fitting.peekable();
            let list = fitting.peek().is_some().then(|| RowList::collect(fitting, &listed_cells)).transpose()?;
            let list = match list {
                Some(list) if sorts && !is_ordered && !is_cut && list.count() <= MOST_SORTED_ROWS => {
                    Some(list.sorted(&listed_cells, runtime::cores(), check_signals)?)
                }
                list => list,
            };
            Ok(Self { list, finish, peek, schema, cells, listed_cells, blobs, is_cut })
        })
    }

    #[getter]
    fn count(&self) -> u64 {
        self.list.as_ref().map_or(0, RowList::count)
    }

    /// A stream of no batches. References have become blobs.
    fn schema(&self) -> Stream {
        Stream::new(Arc::clone(&self.schema), [])
    }

    /// Whether the column's values are computed from blobs.
    fn reads_blobs(&self, py: Python<'_>, column: usize) -> PyResult<bool> {
        detached(py, || {
            self.schema_of(&[column])?;
            self.pieces(0..1).next().map_or(Ok(false), |row| Ok((self.peek)(&row, column)?.is_none()))
        })
    }

    /// Those of the rows from `start` to `stop` that exist, with each blob as its length.
    fn take(&self, py: Python<'_>, start: u64, stop: u64, columns: Vec<usize>) -> PyResult<Stream> {
        detached(py, || {
            let schema = self.schema_of(&columns)?;
            let batches = self.evaluate(start..stop, &columns, |values| {
                let values = columns.iter().zip(values).map(|(&column, values)| self.blobs_as_lengths(column, values));
                Ok(RecordBatch::try_new(Arc::clone(&schema), values.collect::<Result<_>>()?)?)
            })?;
            Ok(Stream::new(schema, batches.into_iter().map(Ok)))
        })
    }

    /// Those of a blob's bytes from `start` to `stop` that exist, and its whole length.
    fn read<'py>(
        &self,
        py: Python<'py>,
        row: u64,
        column: usize,
        start: u64,
        stop: u64,
    ) -> PyResult<(Bound<'py, PyBytes>, u64)> {
        let (bytes, length) = detached(py, || {
            let cell = self.one_cell(row, column)?;
            let length = Cell::unpack(cell.value(0)).length();
            if start == 0 && stop >= length {
                return Ok((self.blobs.fetch(&cell)?.value(0).to_vec(), length));
            }
            let excerpt = |blob: &mut BlobCursor<'_>| {
                let mut bytes = vec![0; stop.min(length).saturating_sub(start) as usize];
                blob.seek(SeekFrom::Start(start)).and_then(|_| blob.read_exact(&mut bytes)).map(|()| bytes)
            };
            Ok((self.blobs.inspect(&cell, 1, excerpt)?.remove(0).expect("the cell is not NULL")?, length))
        })?;
        Ok((PyBytes::new(py, &bytes), length))
    }

    /// What the SQL function of this name, such as `video_info`, finds in a blob's header.
    fn probe(&self, py: Python<'_>, row: u64, column: usize, function: &str) -> PyResult<Stream> {
        detached(py, || {
            let known = FUNCTIONS.iter().find(|known| known.name == function && known.reads_header());
            let function = known.ok_or_else(|| Error::argument(format_args!("{function} reads no header")))?;
            let found = self.blobs.inspect(&self.one_cell(row, column)?, 1, |blob| function.probe(blob))?;
            Ok(Stream::of_batch(RecordBatch::try_from_iter(found.into_iter().flatten().map(|found| ("found", found)))?))
        })
    }
}
