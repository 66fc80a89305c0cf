//! Lets the expressions of a projection or a filter use columns that are added to its input.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use crate::plans::{Expr, Plan};

pub(crate) trait Widening {
    fn rewrite(&mut self, expr: &Expr) -> Result<Expr>;

    /// `None` if no expression has asked for a column.
    fn into_input(self) -> Result<Option<Plan>>;
}

/// The operator does not pass the added columns on.
pub(crate) fn over_wider_input<'a, W: Widening>(
    plan: &'a Plan,
    start: impl FnOnce(&'a Plan) -> W,
) -> Result<Transformed<Plan>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let mut widening = start(projection.input());
        let rewrite = |item: &ProjectionExpr| Ok(ProjectionExpr::new(widening.rewrite(&item.expr)?, &item.alias));
        let exprs = projection.expr().iter().map(rewrite).collect::<Result<Vec<_>>>()?;
        if let Some(input) = widening.into_input()? {
            let projection = ProjectionExec::try_new_with_schema_metadata(exprs, input, &plan.schema())?;
            return Ok(Transformed::yes(Arc::new(projection)));
        }
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let mut widening = start(filter.input());
        let predicate = widening.rewrite(filter.predicate())?;
        if let Some(input) = widening.into_input()? {
            let kept = filter
                .projection()
                .as_deref()
                .map_or_else(|| (0..filter.schema().fields().len()).collect(), <[_]>::to_vec);
            let filter =
                FilterExecBuilder::new(predicate, input).with_fetch(filter.fetch()).apply_projection(Some(kept))?;
            return Ok(Transformed::yes(Arc::new(filter.build()?)));
        }
    }
    Ok(Transformed::no(Arc::clone(plan)))
}
