//! Any importer as a table. Its rows come in one ordered stream, from a thread that reads ahead by a few batches.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use ferrosql_dataset::{BlobReader, Error, ErrorKind, batch_with_rows, runtime};

use crate::error::to_engine;
use crate::fetcher::{BlobFetchExec, Fetcher};
pub(super) use crate::formats::{BATCH_BYTES, BATCH_ROWS};
use crate::in_place::FileBacked;
use crate::plans::{Plan, no_children, no_expressions, one_stream};

/// Takes the columns of a batch and its number of rows. It fails once the query has ended.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Vec<ArrayRef>, usize) -> ferrosql_dataset::Result<()>;

pub(crate) trait Source: Send + Sync + 'static {
    fn schema(&self) -> SchemaRef;

    fn rows(&self) -> usize;

    /// Whether `scan` gives this column as cells.
    fn has_cells(&self, _column: usize) -> bool {
        false
    }

    /// A reader that knows where those cells lie.
    fn blobs(&self) -> Option<&BlobReader> {
        None
    }

    /// Itself, if its wide columns can be taken from its files by row.
    fn backing(self: Arc<Self>) -> Option<Arc<dyn FileBacked>> {
        None
    }

    fn scan(&self, columns: &[usize], emit: Emit<'_>) -> ferrosql_dataset::Result<()>;

    /// The rows and the bytes of each of its files, if `scan_files` can read them apart.
    fn files(&self) -> Option<Vec<(u64, u64)>> {
        None
    }

    fn scan_files(&self, _files: Range<usize>, _columns: &[usize], _emit: Emit<'_>) -> ferrosql_dataset::Result<()> {
        Err(Error::argument("the table cannot be read by files"))
    }
}

#[derive(Clone)]
pub(crate) struct ImportTable {
    pub kind: &'static str,
    pub source: Arc<dyn Source>,
}

impl fmt::Debug for ImportTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind)
    }
}

#[async_trait]
impl TableProvider for ImportTable {
    fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let cells: Vec<usize> = (0..columns.len()).filter(|&at| self.source.has_cells(columns[at])).collect();
        let properties = one_stream(Arc::new(self.schema().project(&columns)?), EmissionType::Incremental);
        let scan = Arc::new(ImportExec { table: self.clone(), columns, properties });
        if cells.is_empty() {
            return Ok(scan);
        }
        // Each query opens the shards anew.
        let blobs = Arc::<BlobReader>::default();
        self.source.blobs().inspect(|known| blobs.adopt(known));
        Ok(Arc::new(BlobFetchExec::new(scan, Fetcher { columns: cells, blobs })))
    }
}

#[derive(Debug)]
pub(crate) struct ImportExec {
    table: ImportTable,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for ImportExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.schema().fields().iter().map(|field| field.name().clone()).collect();
        write!(f, "ImportExec: source={}, columns=[{}]", self.table.kind, names.join(", "))
    }
}

impl ExecutionPlan for ImportExec {
    fn name(&self) -> &str {
        "ImportExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    no_children!();

    no_expressions!();

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Exact(self.table.source.rows()))))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (source, columns, schema) = (Arc::clone(&self.table.source), self.columns.clone(), self.schema());
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 1);
        let (sender, watcher) = (stream.tx(), stream.tx());
        let mut emit = move |arrays, rows| {
            let batch = batch_with_rows(Arc::clone(&schema), arrays, rows)?;
            sender.blocking_send(Ok(batch)).map_err(|_| Error::new(ErrorKind::Interrupted, "the query has ended"))
        };
        let scan =
            move || runtime::until(move || watcher.is_closed(), || source.scan(&columns, &mut emit)).map_err(to_engine);
        stream.spawn_blocking_on(scan, runtime::handle());
        Ok(stream.build())
    }
}
