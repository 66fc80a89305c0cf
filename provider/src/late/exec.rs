//! Late fetch for a query that is simply run. A scan is quicker for most rows, so it is for those that keep few.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::{TryStreamExt, stream};

use super::{Finisher, Split};
use crate::Query;
use crate::error::to_engine;
use crate::jobs::{self, Job};
use crate::plans::{Plan, no_expressions, threads_per_partition};

/// Rows that a sort keeps are taken one by one, from all over the files.
const MOST_SORTED_ROWS: usize = 10_000;
const LEAST_SORTED_BYTES: u64 = 64;
/// A filter spares reading only where it leaves out all rows of a page, which takes large ones.
const LEAST_FILTERED_BYTES: u64 = 2 << 10;
const BATCH_BYTES: u64 = 16 << 20;

impl Query {
    /// The physical plan that gives its rows.
    pub(crate) fn runnable(&self) -> ferrosql_dataset::Result<Plan> {
        let split = least_row_bytes(&self.optimized).map(|least| self.split_at_takes(least)).transpose()?.flatten();
        match split.filter(|split| !split.reads_twice()) {
            Some(Split { listing, finisher }) => Ok(Arc::new(RowFetchExec::new(listing.physical()?, finisher))),
            None => self.physical(),
        }
    }
}

/// From what size a column is worth taking late, if the plan only picks rows.
fn least_row_bytes(plan: &LogicalPlan) -> Option<u64> {
    use LogicalPlan::*;
    let mut least = None;
    let end = plan.apply(|node| {
        match node {
            Sort(sort) if sort.fetch.is_some_and(|rows| rows <= MOST_SORTED_ROWS) => least = Some(LEAST_SORTED_BYTES),
            Filter(_) => least = least.or(Some(LEAST_FILTERED_BYTES)),
            TableScan(_) | Projection(_) | Limit(_) | SubqueryAlias(_) => {}
            _ => return Ok(TreeNodeRecursion::Stop),
        }
        Ok(TreeNodeRecursion::Continue)
    });
    least.filter(|_| end.is_ok_and(|end| end != TreeNodeRecursion::Stop))
}

#[derive(Debug)]
struct RowFetchExec {
    input: Plan,
    finisher: Arc<Finisher>,
    properties: Arc<PlanProperties>,
}

impl RowFetchExec {
    fn new(input: Plan, finisher: Arc<Finisher>) -> Self {
        let below = input.properties();
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&finisher.schema)),
            Partitioning::UnknownPartitioning(below.partitioning.partition_count()),
            below.emission_type,
            below.boundedness,
        );
        Self { input, finisher, properties: Arc::new(properties) }
    }
}

impl DisplayAs for RowFetchExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RowFetchExec: {:?}", self.finisher)
    }
}

impl ExecutionPlan for RowFetchExec {
    fn name(&self) -> &str {
        "RowFetchExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(children.remove(0), Arc::clone(&self.finisher))))
    }

    no_expressions!();

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let threads = threads_per_partition(&context, self.properties.partitioning.partition_count());
        let (finisher, row_bytes) = (Arc::clone(&self.finisher), self.finisher.taken().row_bytes.max(1));
        let step = (BATCH_BYTES / row_bytes).max(1) as usize;
        let jobs = self.input.execute(partition, context)?.map_ok(move |batch: RecordBatch| {
            let finisher = Arc::clone(&finisher);
            stream::iter((0..batch.num_rows()).step_by(step).map(move |first| {
                let (rows, finisher) = (batch.slice(first, step.min(batch.num_rows() - first)), Arc::clone(&finisher));
                let bytes = rows.num_rows() * row_bytes as usize;
                Ok(Job { bytes, work: move || finisher.finish(&rows).map_err(to_engine) })
            }))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), jobs::in_order(jobs.try_flatten(), threads + 1))))
    }
}
