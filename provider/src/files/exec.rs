//! The scan of files: one stream, in the order of the files and of their rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use ferrosql_dataset::{batch_with_rows, parallel};
use futures::{StreamExt, TryStreamExt, stream};

use super::columns::Origin;
use super::pieces::{self, NumberedPieces, Piece};
use super::pruning::Parts;
use super::table::{FileTable, Reader};
use super::{in_place, ipc, parquet};
use crate::error::to_engine;
use crate::in_place::addresses;
use crate::plans::{no_children, no_expressions, one_stream, threads_per_partition};

/// These hide a store's delay.
const REMOTE_FILES_AT_ONCE: usize = 16;
const REMOTE_PIECES_AHEAD: usize = 6;
/// Bounds the memory on a machine of many cores.
const MAX_PIECES_AHEAD: usize = 16;

#[derive(Debug)]
pub(crate) struct Scan {
    pub table: FileTable,
    /// Those that the filter has not ruled out.
    pub files: Vec<usize>,
    pub columns: Vec<usize>,
    schema: SchemaRef,
    filter: Option<PruningPredicate>,
    /// Whether a limit above will end it, so that little should be read ahead.
    ends_early: bool,
}

impl Scan {
    /// The file's own columns that are wanted, sorted.
    fn stored(&self, file: usize) -> Vec<usize> {
        let origins = self.columns.iter().filter_map(|&column| self.table.files[file].origins.get(column).copied());
        let mut stored: Vec<usize> =
            origins.filter_map(|origin| if let Origin::Stored(at) = origin { Some(at) } else { None }).collect();
        stored.sort_unstable();
        stored.dedup();
        stored
    }

    /// They emit the columns that `stored` gives.
    fn pieces(&self, file: usize) -> ferrosql_dataset::Result<NumberedPieces> {
        let (open, stored) = (self.table.files[file].open()?, self.stored(file));
        match &self.table.reader {
            Reader::Parquet => parquet::pieces(open, &stored, |footer| {
                Parts { table: &self.table, file, footer: Some(footer) }.may_match(self.filter.as_ref())
            }),
            Reader::Arrow
                if let Some(table) = &self.table.in_place
                    && let Some(row_bytes) = table.row_bytes_of_all(&self.columns) =>
            {
                in_place::arrow_pieces(table, file, stored, row_bytes)
            }
            Reader::Arrow => ipc::pieces(&open, stored),
            // Its rows are never taken by address.
            Reader::Text(layout) => {
                let pieces = Arc::clone(layout).pieces(&open, self.table.files[file].location.name(), stored)?;
                Ok(Box::new(pieces.map(|piece| piece.map(|piece| (0, piece)))))
            }
        }
    }

    /// The same piece, emitting the scan's columns.
    fn shaped(self: &Arc<Self>, file: usize, (mut first, piece): (u64, Piece)) -> Piece {
        let scan = Arc::clone(self);
        Box::new(move |emit| {
            let stored = scan.stored(file);
            let mut shape = |batch: RecordBatch| {
                let own = |position| Arc::clone(batch.column(stored.partition_point(|&other| other < position)));
                let column = |&column: &usize| match scan.table.files[file].origins.get(column) {
                    Some(_) => scan.table.column(file, column, batch.num_rows(), own),
                    None => addresses(file, first, batch.num_rows()),
                };
                let columns = scan.columns.iter().map(column).collect::<ferrosql_dataset::Result<_>>()?;
                first += batch.num_rows() as u64;
                emit(batch_with_rows(Arc::clone(&scan.schema), columns, batch.num_rows())?)
            };
            let own = &scan.table.files[file];
            super::reading(&own.location, || {
                let outcome = piece(&mut shape);
                // A file on a disk can be written over during a scan, which a store would refuse by itself.
                if own.location.is_remote() { outcome } else { own.open().and(outcome) }
            })
        })
    }

    fn cut(
        self: &Arc<Self>,
        start: &mut dyn FnMut(Piece) -> ferrosql_dataset::Result<()>,
    ) -> ferrosql_dataset::Result<()> {
        let (mut rest, mut at_once) = (&self.files[..], 1);
        while let Some(group) = rest.split_off(..at_once.min(rest.len())).filter(|group| !group.is_empty()) {
            let place = |file: usize| &self.table.files[file].location;
            let open = |&file: &usize| Ok(super::reading(place(file), || self.pieces(file)));
            for (&file, pieces) in group.iter().zip(parallel::concurrently(group, at_once, open)?) {
                let mut pieces = pieces?;
                while let Some(piece) = super::reading(place(file), || pieces.next().transpose())? {
                    start(self.shaped(file, piece))?;
                }
            }
            at_once = if place(group[0]).is_remote() { REMOTE_FILES_AT_ONCE.min(2 * at_once) } else { 1 };
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct FileScanExec {
    pub scan: Arc<Scan>,
    properties: Arc<PlanProperties>,
}

impl FileScanExec {
    pub fn new(
        table: FileTable,
        columns: Vec<usize>,
        filter: Option<PruningPredicate>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let schema = Arc::new(table.schema.project(&columns)?);
        let may_match = |&file: &usize| Parts { table: &table, file, footer: None }.may_match(filter.as_ref())[0];
        let files = (0..table.files.len()).filter(may_match).collect();
        let properties = one_stream(Arc::clone(&schema), EmissionType::Incremental);
        let scan = Scan { table, files, columns, schema, filter, ends_early: limit.is_some() };
        Ok(Self { scan: Arc::new(scan), properties })
    }
}

impl DisplayAs for FileScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scan { table, files, schema, filter, .. } = self.scan.as_ref();
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "FileScanExec: {table:?}, columns=[{}]", names.join(", "))?;
        filter.iter().try_for_each(|filter| write!(f, ", pruning={}, files_left={}", filter.orig_expr(), files.len()))
    }
}

impl ExecutionPlan for FileScanExec {
    fn name(&self) -> &str {
        "FileScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    no_children!();

    no_expressions!();

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        let files = || self.scan.files.iter().map(|&file| &self.scan.table.files[file]);
        let rows = files().map(|file| file.rows).sum::<Option<u64>>();
        let mut statistics = Statistics::new_unknown(&self.scan.schema);
        statistics.num_rows = rows.map_or(Precision::Absent, |rows| Precision::Exact(rows as usize));
        statistics.total_byte_size = Precision::Inexact(files().map(|file| file.size as usize).sum());
        Ok(Arc::new(if self.scan.filter.is_some() { statistics.to_inexact() } else { statistics }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (scan, threads) = (Arc::clone(&self.scan), threads_per_partition(&context, 1));
        let ahead = match (scan.ends_early, scan.table.files[0].location.is_remote()) {
            (true, _) => threads.min(2),
            (false, true) => threads.max(REMOTE_PIECES_AHEAD),
            (false, false) => threads + 1,
        }
        .min(MAX_PIECES_AHEAD);
        // Nothing is read for a plan that is never run.
        let batches = stream::once(async move { pieces::in_order(ahead, move |start| scan.cut(start)) }).flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(to_engine))))
    }
}
