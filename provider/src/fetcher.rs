//! From cells to bytes, for a batch and as an operator.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use ferrosql_dataset::BlobReader;
use ferrosql_dataset::blob::slices_by_bytes;
use futures::{TryStreamExt, stream};

use crate::error::to_engine;
use crate::jobs::{self, Job};
use crate::plans::{Plan, no_expressions, threads_per_partition};

/// Each waits for its own requests, so a store needs more of them than there are cores.
pub(crate) const REMOTE_JOBS: usize = 24;

/// Replaces the cells in some columns by their bytes.
#[derive(Clone, Debug)]
pub(crate) struct Fetcher {
    pub columns: Vec<usize>,
    pub blobs: Arc<BlobReader>,
}

impl Fetcher {
    pub fn fetch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut arrays = batch.columns().to_vec();
        for &column in &self.columns {
            arrays[column] = Arc::new(self.blobs.fetch(batch.column(column).as_binary()).map_err(to_engine)?);
        }
        Ok(RecordBatch::try_new(batch.schema(), arrays)?)
    }

    pub fn stream(self, input: SendableRecordBatchStream, threads: usize) -> SendableRecordBatchStream {
        let (schema, fetcher) = (input.schema(), Arc::new(self));
        let jobs = input.map_ok(move |batch| {
            let fetcher = Arc::clone(&fetcher);
            stream::iter(slices_by_bytes(&batch, &fetcher.columns).into_iter().map(move |(slice, bytes)| {
                let fetcher = Arc::clone(&fetcher);
                // Whether the shards are remote is known only once there are cells.
                let at_once = if fetcher.blobs.is_remote() { REMOTE_JOBS } else { threads + 1 };
                Ok(Job { bytes: jobs::weight(bytes as usize, at_once), work: move || fetcher.fetch(&slice) })
            }))
        });
        Box::pin(RecordBatchStreamAdapter::new(
            schema,
            jobs::in_order(jobs.try_flatten(), REMOTE_JOBS.max(threads + 1)),
        ))
    }
}

#[derive(Debug)]
pub(crate) struct BlobFetchExec {
    pub input: Plan,
    pub fetcher: Fetcher,
    metrics: ExecutionPlanMetricsSet,
}

impl BlobFetchExec {
    pub fn new(input: Plan, fetcher: Fetcher) -> Self {
        Self { input, fetcher, metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl DisplayAs for BlobFetchExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let names: Vec<&str> =
            self.fetcher.columns.iter().map(|&column| schema.field(column).name().as_str()).collect();
        write!(f, "BlobFetchExec: columns=[{}]", names.join(", "))
    }
}

impl ExecutionPlan for BlobFetchExec {
    fn name(&self) -> &str {
        "BlobFetchExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(children.remove(0), self.fetcher.clone())))
    }

    no_expressions!();

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let threads = threads_per_partition(&context, self.properties().partitioning.partition_count());
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = self.fetcher.clone().stream(self.input.execute(partition, context)?, threads);
        let batches = batches.inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
