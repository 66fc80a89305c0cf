//! For a write that links: an expression that looks into a blob gets a copy of its column, so that only the copy is
//! fetched and the column itself still says where the blob lies.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ExprSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::fetch::{Widening, add_inspected_in_passing, all_columns, over_wider_input};
use crate::plans::{Expr, Plan};

/// Runs just before late fetch.
#[derive(Debug)]
pub(super) struct KeepCells;

impl PhysicalOptimizerRule for KeepCells {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(keep_cells).data()
    }

    fn name(&self) -> &str {
        "keep_cells"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn keep_cells(plan: Plan) -> Result<Transformed<Plan>> {
    over_wider_input(&plan, |input| Copies { input, columns: Vec::new() })
}

struct Copies<'a> {
    input: &'a Plan,
    columns: Vec<usize>,
}

impl Widening for Copies<'_> {
    fn rewrite(&mut self, expr: &Expr) -> Result<Expr> {
        let (schema, mut inspected) = (self.input.schema(), BTreeSet::new());
        add_inspected_in_passing(expr, &mut inspected);
        inspected.retain(|&column| schema.field(column).data_type() == &DataType::LargeBinary);
        let redirect = |expr: Expr| {
            let Some(column) = expr.downcast_ref::<Column>().filter(|column| inspected.contains(&column.index()))
            else {
                return Ok(Transformed::no(expr));
            };
            let copy = self.columns.iter().position(|&known| known == column.index()).unwrap_or_else(|| {
                self.columns.push(column.index());
                self.columns.len() - 1
            });
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), schema.fields().len() + copy)) as Expr))
        };
        Arc::clone(expr).transform_up(redirect).data()
    }

    fn into_input(self) -> Result<Option<Plan>> {
        let mut exprs = all_columns(&self.input.schema());
        self.columns.iter().for_each(|&column| exprs.push(exprs[column].clone()));
        let widened = || Ok(Arc::new(ProjectionExec::try_new(exprs, Arc::clone(self.input))?) as Plan);
        (!self.columns.is_empty()).then(widened).transpose()
    }
}

/// Computes a sort's keys in a projection below it, which the rule above can then serve.
pub(super) fn project_sort_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    use datafusion::logical_expr::{Expr, col};
    let rewrite = |plan: LogicalPlan| {
        let LogicalPlan::Sort(sort) = &plan else { return Ok(Transformed::no(plan)) };
        let (schema, mut keys) = (sort.input.schema(), sort.expr.clone());
        let is_blob =
            |column| schema.field_from_column(column).is_ok_and(|field| field.data_type() == &DataType::LargeBinary);
        let visible: Vec<Expr> = schema.columns().into_iter().map(Expr::Column).collect();
        let mut below = visible.clone();
        for (key, original) in keys.iter_mut().zip(&sort.expr) {
            if original.expr.try_as_col().is_none() && original.expr.column_refs().into_iter().any(is_blob) {
                let name = format!("__blob_key_{}", below.len());
                below.push(std::mem::replace(&mut key.expr, col(&name)).alias(name));
            }
        }
        if below.len() == visible.len() {
            return Ok(Transformed::no(plan));
        }
        let sorted =
            LogicalPlanBuilder::from(Arc::clone(&sort.input)).project(below)?.sort_with_limit(keys, sort.fetch)?;
        sorted.project(visible)?.build().map(Transformed::yes)
    };
    plan.transform_up(rewrite).data()
}
