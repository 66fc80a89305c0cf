//! Rows that name their samples, as those of a layer or an update do. They may come in any order, and in any number.

use std::io::BufWriter;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::buffer::Buffer;
use arrow::compute::{cast, concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use super::fit::fit;
use super::shape::{ids_of, stripes};
use super::{WriteOptions, basenames};
use crate::arrays::compacted;
use crate::error::unless_missing;
use crate::{BlobReader, Dataset, Error, Result, Spool, Table, batch_bytes};

const RUN_BYTES: usize = 32 << 20;

pub(super) fn require_keys(schema: &Schema) -> Result<()> {
    match ["sample_id", "basename"].iter().find(|key| schema.index_of(key).is_err()) {
        Some(key) => Err(Error::argument(format_args!(
            "the source lacks the column '{key}'; layers and updates need sample_id and basename, to find each row \
             and to be sure of it"
        ))),
        None => Ok(()),
    }
}

/// The earlier version that the source has read, if any. Basenames cannot show every renumbering, but this does.
pub(super) fn source_version(start: &Dataset, options: &WriteOptions) -> Result<Option<Dataset>> {
    let earlier =
        options.read_version.filter(|&read| read < start.version()).map(|read| unless_missing(start.at(read)));
    match earlier.transpose()?.flatten() {
        Some(read) if read.manifest.numbering() != start.manifest.numbering() => Err(Error::argument(format_args!(
            "dataset {}: each sample_id and basename comes from version {}, and the rows have been renumbered or \
             replaced since; run the query again",
            start.root(),
            read.version()
        ))),
        read => Ok(read),
    }
}

/// The ids, as `Int64`, and the basenames of a source's rows.
pub(super) fn given_keys(batch: &RecordBatch) -> Result<(ArrayRef, StringArray)> {
    let ids = fit(&batch["sample_id"], &mut DataType::Int64).map_err(|error| error.at("column 'sample_id'"))?;
    let names = basenames::given(batch)?.expect("the keys have been required");
    if ids.null_count() + names.null_count() > 0 {
        return Err(Error::argument("a row's sample_id or basename is NULL"));
    }
    Ok((ids, names))
}

/// The same, once the dataset is known to have those ids.
pub(super) fn keys(dataset: &Dataset, batch: &RecordBatch) -> Result<(ArrayRef, StringArray)> {
    let (ids, names) = given_keys(batch)?;
    if let Some(unknown) = ids.as_primitive::<Int64Type>().values().iter().find(|&&id| id as u64 >= dataset.rows()) {
        let (root, rows) = (dataset.root(), dataset.rows());
        return Err(Error::argument(format_args!("dataset {root} has no sample_id {unknown}: it has {rows} rows")));
    }
    Ok((cast(&ids, &DataType::UInt64)?, names))
}

/// Refuses ids that repeat, and ids whose rows have other basenames. `ids` are sorted.
pub(super) fn check_keys(table: &Table, ids: &[u64], names: &StringArray) -> Result<()> {
    if let Some(pair) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Error::argument(format_args!("sample_id {} is repeated in the source", pair[0])));
    }
    let own = table.take(ids, 1, &BlobReader::default())?;
    let own = own.as_string::<i32>();
    match (0..ids.len()).find(|&row| own.value(row) != names.value(row)) {
        Some(row) => Err(Error::argument(format_args!(
            "dataset {}: sample_id {} has the basename '{}', not '{}'; the ids come from another dataset, or from \
             before its rows were renumbered",
            table.dataset().root(),
            ids[row],
            own.value(row),
            names.value(row)
        ))),
        None => Ok(()),
    }
}

pub(super) fn sorted(schema: &SchemaRef, pieces: &[RecordBatch]) -> Result<RecordBatch> {
    let mut filled = pieces.iter().filter(|piece| piece.num_rows() > 0);
    let rows = match (filled.next(), filled.next()) {
        (Some(only), None) => only.clone(),
        _ => concat_batches(schema, pieces)?,
    };
    if ids_of(&rows).is_sorted() {
        return Ok(rows);
    }
    Ok(take_record_batch(&rows, &sort_to_indices(rows.column(0), None, None)?)?)
}

/// Takes in rows that have `sample_id` first, and keeps them as sorted runs.
pub(super) struct Sorter {
    schema: SchemaRef,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    runs: StreamWriter<BufWriter<Spool>>,
}

impl Sorter {
    pub fn new(dataset: &Dataset, schema: &SchemaRef) -> Result<Self> {
        // The dataset's disk is the one with room for its data.
        let folder = dataset.root().local_path().unwrap_or_else(std::env::temp_dir);
        let runs = StreamWriter::try_new_buffered(Spool::new("a temporary file", &folder), schema)?;
        Ok(Self { schema: Arc::clone(schema), pending: Vec::new(), pending_bytes: 0, runs })
    }

    pub fn push(&mut self, rows: RecordBatch) -> Result<()> {
        // An array from another library keeps its whole batch alive, blobs and all.
        let rows = RecordBatch::try_new(rows.schema(), rows.columns().iter().map(compacted).collect::<Result<_>>()?)?;
        // A small batch weighs more than its values.
        self.pending_bytes += batch_bytes(&rows)? + 256 * rows.num_columns();
        self.pending.push(rows);
        if self.pending_bytes >= RUN_BYTES {
            self.pending_bytes = 0;
            self.runs.write(&sorted(&self.schema, &std::mem::take(&mut self.pending))?)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<ById> {
        let spool = self.runs.into_inner()?.into_inner().map_err(|error| error.into_error())?;
        let (mut bytes, mut decoder) = (Buffer::from(spool.finish().bytes()?), StreamDecoder::new());
        let mut runs: Vec<_> =
            std::iter::from_fn(|| decoder.decode(&mut bytes).transpose()).collect::<Result<_, _>>()?;
        runs.push(sorted(&self.schema, &self.pending)?);
        let mean_bytes = |run: &RecordBatch| Ok(batch_bytes(run)? as u64 / run.num_rows().max(1) as u64);
        let row_bytes = runs.iter().map(mean_bytes).collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
        Ok(ById { schema: self.schema, runs, row_bytes })
    }
}

pub(super) struct ById {
    schema: SchemaRef,
    runs: Vec<RecordBatch>,
    row_bytes: u64,
}

impl ById {
    fn pieces(&self, ids: &Range<u64>) -> impl Iterator<Item = RecordBatch> {
        self.runs.iter().filter_map(|run| {
            let [start, end] = [ids.start, ids.end].map(|bound| ids_of(run).partition_point(|&id| id < bound));
            (start < end).then(|| run.slice(start, end - start))
        })
    }

    pub fn has_any(&self, ids: &Range<u64>) -> bool {
        self.pieces(ids).next().is_some()
    }

    pub fn within(&self, ids: &Range<u64>) -> Result<RecordBatch> {
        sorted(&self.schema, &self.pieces(ids).collect::<Vec<_>>())
    }

    /// The stripes of a dataset with so many rows in which it has any.
    pub fn stripes(&self, rows: u64) -> impl Iterator<Item = Range<u64>> {
        stripes(0..rows, self.row_bytes).filter(|ids| self.has_any(ids))
    }
}
