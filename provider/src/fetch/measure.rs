//! Adds the results of `image_info`, `image_phash` and the like to rows that carry cells.
//!
//! Each job reads what its functions need and lets go of it. So the cells go on unfetched, and neither a sort above nor
//! a loader's row list holds any bytes.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use ferrosql_dataset::blob::slices_within;
use ferrosql_media::functions::Function;
use futures::{TryStreamExt, stream};

use super::expressions::all_columns;
use super::measurer::Measurer;
use crate::error::to_engine;
use crate::fetcher::{Fetcher, REMOTE_JOBS};
use crate::jobs::{self, Job};
use crate::plans::{Expr, Plan, no_expressions};

/// Small, so that a few photos keep all cores busy, and a `LIMIT` wastes little.
const LOCAL_JOB_BYTES: u64 = 512 << 10;
const REMOTE_JOB_BYTES: u64 = 2 << 20;
const JOB_ROWS: usize = 256;
/// Results leave in order, so a slow job would leave cores idle if no more than they could wait.
const JOBS_PER_THREAD: usize = 4;
/// Each makes many requests at once.
const REMOTE_HEADER_JOBS: usize = 4;

/// A function on a column of cells.
#[derive(Clone)]
pub(super) struct Measure {
    pub function: &'static Function,
    pub column: usize,
    pub call: Expr,
}

#[derive(Clone)]
pub(crate) struct MeasureExec {
    input: Plan,
    measures: Arc<[Measure]>,
    measurer: Arc<Measurer>,
    properties: Arc<PlanProperties>,
}

impl MeasureExec {
    pub(super) fn try_new(input: Plan, measures: Arc<[Measure]>, measurer: Arc<Measurer>) -> Result<Self> {
        measurer.wants_sharpness.fetch_or(measures.iter().any(|measure| measure.function.needs_sharpness()), Relaxed);
        let mut exprs = all_columns(&input.schema());
        exprs.extend(
            measures.iter().map(|Measure { call, .. }| ProjectionExpr::new(Arc::clone(call), call.to_string())),
        );
        let properties = Arc::clone(ProjectionExec::try_new(exprs, Arc::clone(&input))?.properties());
        Ok(Self { input, measures, measurer, properties })
    }

    /// What would fetch the blobs that it measures.
    pub fn fetcher(&self) -> Fetcher {
        let columns: BTreeSet<usize> = self.measures.iter().map(|measure| measure.column).collect();
        Fetcher { columns: columns.into_iter().collect(), blobs: Arc::clone(&self.measurer.blobs) }
    }

    pub fn widened(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut added: Vec<Option<ArrayRef>> = vec![None; self.measures.len()];
        while let Some(first) = added.iter().position(Option::is_none) {
            let column = self.measures[first].column;
            let alike = self.measures.iter().enumerate().filter(|(_, measure)| measure.column == column);
            let (positions, functions): (Vec<_>, Vec<_>) = alike.map(|(at, measure)| (at, measure.function)).unzip();
            let rows = self.measurer.rows(batch.column(column).as_binary(), &functions).map_err(to_engine)?;
            for (nth, (position, function)) in positions.into_iter().zip(functions).enumerate() {
                added[position] = Some(function.column(rows.iter().map(|results| results.get(nth)))?);
            }
        }
        Ok(RecordBatch::try_new(
            self.schema(),
            batch.columns().iter().cloned().chain(added.into_iter().flatten()).collect(),
        )?)
    }

    /// Slices of `batch`, each with its share of the jobs in flight.
    fn slices(&self, batch: &RecordBatch) -> Vec<(RecordBatch, usize)> {
        let whole = self.measures.iter().filter(|measure| !measure.function.reads_header());
        let mut columns: Vec<usize> = whole.map(|measure| measure.column).collect();
        columns.sort_unstable();
        columns.dedup();
        let local_jobs = JOBS_PER_THREAD * self.measurer.threads;
        let (job_bytes, at_once) = match self.measurer.blobs.is_remote() {
            true if columns.is_empty() => (REMOTE_JOB_BYTES, REMOTE_HEADER_JOBS),
            true => (REMOTE_JOB_BYTES, REMOTE_JOBS.max(local_jobs)),
            false => (LOCAL_JOB_BYTES, local_jobs),
        };
        let slices = slices_within(batch, &columns, job_bytes, JOB_ROWS).into_iter();
        slices.map(|(slice, bytes)| (slice, jobs::weight(bytes as usize, at_once))).collect()
    }
}

impl fmt::Debug for MeasureExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for MeasureExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calls: Vec<String> = self.measures.iter().map(|measure| measure.call.to_string()).collect();
        write!(f, "MeasureExec: calls=[{}]", calls.join(", "))
    }
}

impl ExecutionPlan for MeasureExec {
    fn name(&self) -> &str {
        "MeasureExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::try_new(children.remove(0), Arc::clone(&self.measures), Arc::clone(&self.measurer))?))
    }

    no_expressions!();

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let this = Arc::new(self.clone());
        let jobs = self.input.execute(partition, context)?.map_ok(move |batch| {
            let this = Arc::clone(&this);
            stream::iter(this.slices(&batch).into_iter().map(move |(slice, bytes)| {
                let this = Arc::clone(&this);
                Ok(Job { bytes, work: move || this.widened(&slice) })
            }))
        });
        let batches = jobs::in_order(jobs.try_flatten(), REMOTE_JOBS.max(JOBS_PER_THREAD * self.measurer.threads));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
