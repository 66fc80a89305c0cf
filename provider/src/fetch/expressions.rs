//! Which expressions look at a blob's bytes, and which only pass it on or ask whether it is NULL.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{CaseExpr, Column, IsNotNullExpr, IsNullExpr};
use datafusion::physical_plan::projection::ProjectionExpr;

use crate::functions::inline_cell;
use crate::plans::Expr;

pub(super) fn column_of(expr: &Expr) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// A projection that changes nothing.
pub(crate) fn all_columns(schema: &Schema) -> Vec<ProjectionExpr> {
    let column = |(position, name): (usize, &String)| ProjectionExpr::new(Arc::new(Column::new(name, position)), name);
    schema.fields().iter().map(|field| field.name()).enumerate().map(column).collect()
}

/// Adds the columns whose values are needed to know the value of `expr`.
pub(super) fn add_inspected(expr: &Expr, columns: &mut BTreeSet<usize>) {
    let is_null_test = expr.is::<IsNullExpr>() || expr.is::<IsNotNullExpr>();
    columns.extend(column_of(expr));
    for child in expr.children().into_iter().filter(|child| !is_null_test || column_of(child).is_none()) {
        add_inspected(child, columns);
    }
}

/// As `add_inspected`, for an expression whose own result may stay a cell.
pub(crate) fn add_inspected_in_passing(expr: &Expr, columns: &mut BTreeSet<usize>) {
    if let Some(case) = expr.downcast_ref::<CaseExpr>() {
        let conditions = case.expr().into_iter().chain(case.when_then_expr().iter().map(|(when, _)| when));
        conditions.for_each(|condition| add_inspected(condition, columns));
        branches(case).for_each(|branch| add_inspected_in_passing(branch, columns));
    } else if column_of(expr).is_none() {
        add_inspected(expr, columns);
    }
}

fn branches(case: &CaseExpr) -> impl Iterator<Item = &Expr> {
    case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr())
}

/// If `expr` passes on any of the columns in `cells`, a form of it whose every value is a cell.
pub(super) fn as_cells(expr: &Expr, cells: &BTreeSet<usize>) -> Result<Option<Expr>> {
    let Some(case) = expr.downcast_ref::<CaseExpr>() else {
        return Ok(column_of(expr).filter(|column| cells.contains(column)).map(|_| Arc::clone(expr)));
    };
    let passed = branches(case).map(|branch| as_cells(branch, cells)).collect::<Result<Vec<_>>>()?;
    if passed.iter().all(Option::is_none) {
        return Ok(None);
    }
    let mut results = passed
        .into_iter()
        .zip(branches(case))
        .map(|(cell, bytes)| cell.unwrap_or_else(|| inline_cell(Arc::clone(bytes))));
    let when_then = case.when_then_expr().iter().map(|(when, _)| Arc::clone(when)).zip(&mut results).collect();
    Ok(Some(Arc::new(CaseExpr::try_new(case.expr().cloned(), when_then, results.next())?)))
}
