//! Turns calls of `ferroload_read` into fetched columns, so that they are as late, and as bounded, as any other blob.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use ferrosql_dataset::BlobReader;

use super::expressions::all_columns;
use super::widen::{Widening, over_wider_input};
use crate::fetcher::{BlobFetchExec, Fetcher};
use crate::functions::cell_of_read;
use crate::plans::{Expr, Plan};

pub(super) fn hoist_reads(plan: Plan, blobs: &Arc<BlobReader>) -> Result<Transformed<Plan>> {
    over_wider_input(&plan, |input| Reads { input, blobs, added: Vec::new() })
}

/// An operator's input, with a column added for each read.
struct Reads<'a> {
    input: &'a Plan,
    blobs: &'a Arc<BlobReader>,
    added: Vec<ProjectionExpr>,
}

impl Widening for Reads<'_> {
    fn rewrite(&mut self, expr: &Expr) -> Result<Expr> {
        let replace = |expr: Expr| {
            let Some(cell) = cell_of_read(&expr, self.blobs) else { return Ok(Transformed::no(expr)) };
            let column = Column::new(&expr.to_string(), self.input.schema().fields().len() + self.added.len());
            self.added.push(ProjectionExpr::new(cell, column.name()));
            Ok(Transformed::yes(Arc::new(column) as Expr))
        };
        Arc::clone(expr).transform_down(replace).data()
    }

    fn into_input(self) -> Result<Option<Plan>> {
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
