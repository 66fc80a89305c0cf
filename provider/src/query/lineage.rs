//! Whether a result's columns are a table's own.

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Distinct, DistinctOn, Expr, LogicalPlan, Projection};

use super::Query;

impl Query {
    /// Whether the columns of these names hold, in each row, what those of one row of a table do.
    pub fn passes_on(&self, names: &[String]) -> bool {
        let columns = names.iter().map(|name| self.plan.schema().index_of_column_by_name(None, name));
        columns.collect::<Option<Vec<_>>>().is_some_and(|columns| are_stored(&self.plan, &columns, names))
    }
}

fn are_stored(plan: &LogicalPlan, columns: &[usize], names: &[String]) -> bool {
    let come_from = |input: &LogicalPlan, find: &dyn Fn(&DFSchema, usize) -> Option<usize>| {
        let found = columns.iter().map(|&at| find(input.schema(), at)).collect::<Option<Vec<_>>>();
        found.is_some_and(|found| are_stored(input, &found, names))
    };
    match plan {
        LogicalPlan::TableScan(_) => columns.iter().map(|&at| plan.schema().field(at).name()).eq(names),
        LogicalPlan::Projection(Projection { expr, input, .. })
        | LogicalPlan::Distinct(Distinct::On(DistinctOn { select_expr: expr, input, .. })) => {
            come_from(input, &|schema, at| match expr[at].clone().unalias_nested().data {
                Expr::Column(column) => schema.maybe_index_of_column(&column),
                _ => None,
            })
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => {
            plan.inputs().into_iter().all(|input| are_stored(input, columns, names))
        }
        // The others keep the name of a column that they pass on.
        _ => plan.inputs().into_iter().any(|input| {
            come_from(input, &|schema, at| {
                schema.maybe_index_of_column(&Column::from(plan.schema().qualified_field(at)))
            })
        }),
    }
}
