//! Moves `f(image)` above the limits and sorts that do not depend on it, so that it runs on their output.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::expressions::{add_inspected_in_passing, all_columns};
use super::routes::mentioned_columns;
use crate::plans::{Expr, Plan};

pub(super) fn lift_blob_functions(plan: Plan) -> Result<Transformed<Plan>> {
    let picks_rows = plan.is::<SortExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<SortPreservingMergeExec>()
        || plan.is::<CoalescePartitionsExec>();
    let projection = plan.children().first().and_then(|child| child.downcast_ref::<ProjectionExec>());
    let Some(projection) = projection.filter(|_| picks_rows) else { return Ok(Transformed::no(plan)) };

    let (input, keys) = (projection.input(), mentioned_columns(&plan)?);
    let (mut below, mut above) = (projection.expr().to_vec(), all_columns(&plan.schema()));
    for (position, item) in projection.expr().iter().enumerate() {
        let mut inspected = BTreeSet::new();
        add_inspected_in_passing(&item.expr, &mut inspected);
        let reads_a_blob =
            inspected.iter().any(|&column| input.schema().field(column).data_type() == &DataType::LargeBinary);
        if !reads_a_blob || keys.contains(&position) || is_volatile(&item.expr) {
            continue;
        }
        // A stand-in keeps the positions by which the operator knows its keys. The inputs go after them.
        below[position].expr = lit(ScalarValue::Null);
        let pass_through = |expr: Expr| {
            let Some(column) = expr.downcast_ref::<Column>() else { return Ok(Transformed::no(expr)) };
            let known = below.iter().position(|item| item.expr.eq(&expr));
            let position = known.unwrap_or_else(|| {
                below.push(ProjectionExpr::new(Arc::clone(&expr), column.name()));
                below.len() - 1
            });
            Ok(Transformed::yes(Arc::new(Column::new(&below[position].alias, position)) as Expr))
        };
        above[position].expr = Arc::clone(&item.expr).transform_up(pass_through).data()?;
    }
    if below == projection.expr() {
        return Ok(Transformed::no(plan));
    }
    let below = Arc::new(ProjectionExec::try_new(below, Arc::clone(input))?);
    let picked = replace_children_if_necessary(Arc::clone(&plan), vec![below])?;
    Ok(Transformed::yes(Arc::new(ProjectionExec::try_new_with_schema_metadata(above, picked, &plan.schema())?)))
}
