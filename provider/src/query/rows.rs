//! A query cut in two for a loader: what runs once, and what runs for each batch.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_plan::projection::ProjectionExec;
use ferrosql_dataset::{BlobReader, Result};

use super::{Batches, Query};
use crate::fetch::{BlobFetchExec, Fetcher};
use crate::from_engine;
use crate::portions::PortionExec;

type Finish = Box<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>;

pub struct RowPlan {
    /// Small columns and blob cells.
    pub rows: Batches,
    /// Whether they come in the same order on every run.
    pub is_ordered: bool,
    /// The row-wise expressions on blobs, if there are any, which turn some of `rows` into rows of `schema`.
    pub finish: Option<Finish>,
    pub schema: SchemaRef,
    /// The columns of `schema` that are still cells, and the reader that fetches them.
    pub cells: Vec<usize>,
    pub blobs: Arc<BlobReader>,
}

enum Step {
    Fetch(Fetcher),
    Project(Projector),
}

impl Query {
    pub fn row_plan(&self) -> Result<RowPlan> {
        let query = self.with_references_read()?;
        let root = query.physical()?;
        // From the top down to the lowest fetch that has only projections and fetches above it.
        let (mut steps, mut kept_steps, mut rows, mut node) = (Vec::new(), 0, &root, &root);
        loop {
            if let Some(fetch) = node.downcast_ref::<BlobFetchExec>() {
                steps.push(Step::Fetch(fetch.fetcher.clone()));
                (kept_steps, rows) = (steps.len(), &fetch.input);
            } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
                let projector = projection.projection_expr().make_projector(&projection.input().schema());
                steps.push(Step::Project(projector.map_err(from_engine)?));
            } else if !node.is::<PortionExec>() {
                break;
            }
            node = node.children()[0];
        }
        steps.truncate(kept_steps);
        steps.reverse();
        let Fetcher { columns: cells, blobs } = match steps.pop_if(|step| matches!(step, Step::Fetch(_))) {
            Some(Step::Fetch(last)) => last,
            _ => Fetcher { columns: Vec::new(), blobs: Arc::default() },
        };
        Ok(RowPlan {
            rows: Batches::start(Arc::clone(rows), self.state.task_ctx(), self.interrupt)?,
            is_ordered: has_fixed_order(&query.optimized),
            finish: (!steps.is_empty()).then(|| finish(steps)),
            schema: root.schema(),
            cells,
            blobs,
        })
    }
}

fn finish(steps: Vec<Step>) -> Finish {
    let run = |batch: RecordBatch, step: &Step| match step {
        Step::Fetch(fetcher) => fetcher.fetch(&batch),
        Step::Project(projector) => projector.project_batch(&batch),
    };
    Box::new(move |batch| steps.iter().try_fold(batch, run).map_err(from_engine))
}

/// Whether the rows come in a stated order, or in that of the tables.
fn has_fixed_order(plan: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    match plan {
        Sort(_) | TableScan(_) | Values(_) | EmptyRelation(_) => true,
        Projection(_) | Filter(_) | SubqueryAlias(_) | Limit(_) | Unnest(_) | Union(_) => {
            plan.inputs().into_iter().all(has_fixed_order)
        }
        _ => false,
    }
}
