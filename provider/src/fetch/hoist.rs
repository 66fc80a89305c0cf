//! Turns calls of `ferroload_read` into fetched columns, so that they are as late, and as bounded, as any other blob.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use ferrosql_dataset::BlobReader;

use super::expressions::all_columns;
use super::functions::cell_of_read;
use super::{BlobFetchExec, Expr, Fetcher, Plan};

pub(super) fn hoist_reads(plan: Plan, blobs: &Arc<BlobReader>) -> Result<Transformed<Plan>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let mut reads = Reads::new(projection.input(), blobs);
        let rewrite = |item: &ProjectionExpr| Ok(ProjectionExpr::new(reads.replace_in(&item.expr)?, &item.alias));
        let exprs = projection.expr().iter().map(rewrite).collect::<Result<Vec<_>>>()?;
        if let Some(input) = reads.fetched()? {
            return Ok(Transformed::yes(Arc::new(ProjectionExec::try_new_with_schema_metadata(
                exprs,
                input,
                &plan.schema(),
            )?)));
        }
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let mut reads = Reads::new(filter.input(), blobs);
        let predicate = reads.replace_in(filter.predicate())?;
        if let Some(input) = reads.fetched()? {
            return with_wider_input(filter, predicate, input).map(Transformed::yes);
        }
    }
    Ok(Transformed::no(plan))
}

/// The same filter, with a `predicate` that uses columns which `input` has added and which it does not pass on.
pub(crate) fn with_wider_input(filter: &FilterExec, predicate: Expr, input: Plan) -> Result<Plan> {
    let kept =
        filter.projection().as_deref().map_or_else(|| (0..filter.schema().fields().len()).collect(), <[_]>::to_vec);
    let filter = FilterExecBuilder::new(predicate, input).with_fetch(filter.fetch()).apply_projection(Some(kept))?;
    Ok(Arc::new(filter.build()?))
}

/// An operator's input, with a column added for each read.
struct Reads<'a> {
    input: &'a Plan,
    blobs: &'a Arc<BlobReader>,
    added: Vec<ProjectionExpr>,
}

impl<'a> Reads<'a> {
    fn new(input: &'a Plan, blobs: &'a Arc<BlobReader>) -> Self {
        Self { input, blobs, added: Vec::new() }
    }

    fn replace_in(&mut self, expr: &Expr) -> Result<Expr> {
        let replace = |expr: Expr| {
            let Some(cell) = cell_of_read(&expr, self.blobs) else { return Ok(Transformed::no(expr)) };
            let column = Column::new(&expr.to_string(), self.input.schema().fields().len() + self.added.len());
            self.added.push(ProjectionExpr::new(cell, column.name()));
            Ok(Transformed::yes(Arc::new(column) as Expr))
        };
        Arc::clone(expr).transform_down(replace).data()
    }

    fn fetched(self) -> Result<Option<Plan>> {
        if self.added.is_empty() {
            return Ok(None);
        }
        let mut exprs = all_columns(&self.input.schema());
        let columns = (exprs.len()..exprs.len() + self.added.len()).collect();
        exprs.extend(self.added);
        let cells = Arc::new(ProjectionExec::try_new(exprs, Arc::clone(self.input))?);
        Ok(Some(Arc::new(BlobFetchExec::new(cells, Fetcher { columns, blobs: Arc::clone(self.blobs) }))))
    }
}
