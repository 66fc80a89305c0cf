//! A query cut in two for a loader: what runs once, and what runs for each batch.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use ferrosql_dataset::{BlobReader, Result};

use super::repeatable::keeps_order;
use super::{Batches, Query};
use crate::fetch::MeasureExec;
use crate::fetcher::{BlobFetchExec, Fetcher};
use crate::from_engine;
use crate::late::Split;
use crate::plans::Expr;
use crate::portions::PortionExec;

/// Smaller values are listed, as their addresses would take nearly as much.
const LEAST_TAKEN_BYTES: u64 = 64;

pub(crate) type Finish = Box<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>;
type Peek = Box<dyn Fn(&RecordBatch, usize) -> Result<Option<ArrayRef>> + Send + Sync>;

pub struct RowPlan {
    /// Small columns and blob cells.
    pub rows: Batches,
    /// Columns of `rows` that hold cells.
    pub listed_cells: Vec<usize>,
    /// Those, and any that only a later step of `finish` fetches. `None` if that cannot be told.
    pub all_listed_cells: Option<Vec<usize>>,
    /// Whether they are the same rows on every run.
    pub is_repeatable: bool,
    /// Whether they come in the same order on every run.
    pub is_ordered: bool,
    /// The row-wise expressions on blobs, if there are any, which turn some of `rows` into rows of `schema`.
    pub finish: Option<Finish>,
    /// One column of what `finish` gives, if that can be had without reading a blob.
    pub peek: Peek,
    pub schema: SchemaRef,
    /// The columns of `schema` that are still cells, and the reader that fetches them.
    pub cells: Vec<usize>,
    pub blobs: Arc<BlobReader>,
    pub taken: Taken,
}

/// What `finish` takes from Parquet and Arrow files, by the addresses that `rows` has. All is 0 if it takes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taken {
    pub row_bytes: u64,
    pub is_remote: bool,
    /// Of what the addresses mean. It is the same for a copy of the files.
    pub digest: u64,
    /// Differs whenever one of the files has been written again.
    pub editions: u64,
}

enum Step {
    Fetch(Fetcher),
    Measure(MeasureExec),
    Project(Projector),
}

impl Query {
    /// `seed` is that of the query's own `random()`.
    pub fn row_plan(&self, seed: u64) -> Result<RowPlan> {
        let Some(Split { listing, finisher }) = self.with_references_read()?.split_at_takes(LEAST_TAKEN_BYTES)? else {
            return self.scanning_row_plan(seed);
        };
        let plan = listing.cut_at_fetch(seed, false)?;
        let (schema, taken) = (Arc::clone(&finisher.schema), finisher.taken());
        let listed: Vec<Option<usize>> = (0..schema.fields().len()).map(|column| finisher.listed(column)).collect();
        let cells = (0..listed.len()).filter(|&at| listed[at].is_some_and(|at| plan.cells.contains(&at))).collect();
        let (finish, peek) = (plan.finish.unwrap_or_else(|| Box::new(Ok)), plan.peek);
        Ok(RowPlan {
            finish: Some(Box::new(move |rows| finisher.finish(&finish(rows)?))),
            peek: Box::new(move |rows, column| listed[column].map_or(Ok(None), |column| peek(rows, column))),
            schema,
            cells,
            taken,
            ..plan
        })
    }

    /// As `row_plan`, for rows that will be wanted in order: the wide columns of files are listed like any other.
    pub(crate) fn scanning_row_plan(&self, seed: u64) -> Result<RowPlan> {
        self.with_references_read()?.cut_at_fetch(seed, false)
    }

    pub(super) fn cut_at_fetch(&self, seed: u64, defers_measures: bool) -> Result<RowPlan> {
        let (root, is_repeatable) = self.repeatable_plan(seed)?;
        // From the top down to the lowest fetch that has only projections and fetches above it.
        let (mut steps, mut kept_steps, mut rows, mut node) = (Vec::new(), 0, &root, &root);
        loop {
            if let Some(fetch) = node.downcast_ref::<BlobFetchExec>() {
                steps.push(Step::Fetch(fetch.fetcher.clone()));
                (kept_steps, rows) = (steps.len(), &fetch.input);
            } else if let Some(measure) = node.downcast_ref::<MeasureExec>().filter(|_| defers_measures) {
                steps.push(Step::Measure(measure.clone()));
                (kept_steps, rows) = (steps.len(), node.children()[0]);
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
        // All of a plan's fetches share one reader.
        let Fetcher { columns: listed_cells, blobs } = match steps.first() {
            Some(Step::Fetch(first)) => first.clone(),
            Some(Step::Measure(first)) => first.fetcher(),
            _ => Fetcher { columns: Vec::new(), blobs: Arc::default() },
        };
        let all_listed_cells = cells_before(&steps);
        let cells = match steps.pop_if(|step| matches!(step, Step::Fetch(_))) {
            Some(Step::Fetch(last)) => last.columns,
            _ => Vec::new(),
        };
        Ok(RowPlan {
            rows: Batches::start(Arc::clone(rows), self.state.task_ctx(), self.interrupt)?,
            listed_cells,
            all_listed_cells,
            is_repeatable,
            is_ordered: has_fixed_order(&self.optimized),
            peek: peek(&rows.schema(), &steps),
            finish: (!steps.is_empty()).then(|| finish(steps)),
            schema: root.schema(),
            cells,
            blobs,
            taken: Taken::default(),
        })
    }
}

/// Follows each fetched column back to the start of `steps`.
fn cells_before(steps: &[Step]) -> Option<Vec<usize>> {
    steps.iter().rev().try_fold(Vec::new(), |cells: Vec<usize>, step| match step {
        Step::Fetch(fetcher) => Some([cells, fetcher.columns.clone()].concat()),
        Step::Measure(measure) => Some([cells, measure.fetcher().columns].concat()),
        Step::Project(projector) => {
            let input =
                |&at: &usize| Some(projector.projection().iter().nth(at)?.expr.downcast_ref::<Column>()?.index());
            let inputs: BTreeSet<usize> = cells.iter().map(input).collect::<Option<_>>()?;
            Some(inputs.into_iter().collect())
        }
    })
}

fn finish(steps: Vec<Step>) -> Finish {
    let run = |batch: RecordBatch, step: &Step| match step {
        Step::Fetch(fetcher) => fetcher.fetch(&batch),
        Step::Measure(measure) => measure.widened(&batch),
        Step::Project(projector) => projector.project_batch(&batch),
    };
    Box::new(move |batch| steps.iter().try_fold(batch, run).map_err(from_engine))
}

fn peek(listed: &SchemaRef, steps: &[Step]) -> Peek {
    let column = |at| Some(Arc::new(Column::new(listed.field(at).name(), at)) as Expr);
    let mut exprs: Vec<Option<Expr>> = (0..listed.fields().len()).map(column).collect();
    for step in steps {
        match step {
            Step::Fetch(fetcher) => fetcher.columns.iter().for_each(|&column| exprs[column] = None),
            Step::Measure(measure) => exprs.resize(measure.schema().fields().len(), None),
            Step::Project(projector) => {
                exprs = projector.projection().iter().map(|item| substituted(&item.expr, &exprs)).collect();
            }
        }
    }
    Box::new(move |rows, column| {
        let values = exprs[column].as_ref().map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows()));
        values.transpose().map_err(from_engine)
    })
}

/// `expr` with its columns replaced by `inputs`, unless it needs one that is missing.
fn substituted(expr: &Expr, inputs: &[Option<Expr>]) -> Option<Expr> {
    let replace = |expr: Expr| {
        let input = expr.downcast_ref::<Column>().and_then(|column| inputs[column.index()].clone());
        Ok(input.map_or(Transformed::no(expr), Transformed::yes))
    };
    let is_possible = collect_columns(expr).iter().all(|column| inputs[column.index()].is_some());
    Some(Arc::clone(expr).transform_up(replace).ok().filter(|_| is_possible)?.data)
}

/// Whether the rows come in a stated order, or in that of the tables.
fn has_fixed_order(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Sort(_)) || (keeps_order(plan) && plan.inputs().into_iter().all(has_fixed_order))
}
