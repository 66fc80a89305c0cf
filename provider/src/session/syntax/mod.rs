//! SQL that DataFusion 55 accepts but plans wrongly is rewritten here, or else refused.

mod depth;
mod using;

use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Query, Select, SelectItem, SetExpr, SetOperator, SetQuantifier, TableFactor,
    UnaryOperator, Value, VisitorMut,
};

pub(super) use self::depth::check_depth;
use crate::relations::Relations;

pub(super) struct Repairs<'a>(pub &'a Relations);

fn flow(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Repairs<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        flow(refuse_multiset_operations(&query.body).and_then(|()| using::repair_order(query, self.0)))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        // `FROM t` alone would have no columns.
        if select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
        flow(using::repair_select(select, self.0))
    }

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> ControlFlow<Self::Break> {
        flow(match relation {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                plan_err!("TABLESAMPLE is not supported; use ORDER BY random() LIMIT n, or WHERE random() < 0.1")
            }
            _ => Ok(()),
        })
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
                [left, right].into_iter().for_each(|operand| heed_nulls(operand, false));
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => heed_nulls(expr, true),
            Expr::CompoundFieldAccess { root, access_chain } => quote_fields(root, access_chain),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn refuse_multiset_operations(body: &SetExpr) -> Result<()> {
    match body {
        SetExpr::SetOperation { op, set_quantifier: SetQuantifier::All, .. } if *op != SetOperator::Union => {
            plan_err!("{op} ALL is not supported; use {op}, which gives each distinct row once")
        }
        SetExpr::SetOperation { left, right, .. } => {
            refuse_multiset_operations(left).and(refuse_multiset_operations(right))
        }
        _ => Ok(()),
    }
}

/// After anything but a name, as in `image_info(image).width`, DataFusion takes a field only as a string.
fn quote_fields(root: &Expr, chain: &mut [AccessExpr]) {
    let mut follows_names = matches!(root, Expr::Identifier(_));
    for access in chain {
        match access {
            AccessExpr::Dot(Expr::Identifier(_)) if follows_names => {}
            AccessExpr::Dot(Expr::Identifier(field)) => {
                let name = if field.quote_style.is_some() { field.value.clone() } else { field.value.to_lowercase() };
                *access = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(name)));
            }
            _ => follows_names = false,
        }
    }
}

/// Inside a larger condition, `NOT IN (subquery)` is planned as if there were no NULLs. `<> ALL` is not.
fn heed_nulls(expr: &mut Expr, is_under_not: bool) {
    match expr {
        Expr::Nested(inner) => heed_nulls(inner, is_under_not),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            [left, right].into_iter().for_each(|operand| heed_nulls(operand, is_under_not));
        }
        Expr::InSubquery { expr: needle, subquery, negated } if *negated != is_under_not => {
            let (left, right) = (needle.clone(), Box::new(Expr::Subquery(subquery.clone())));
            *expr = match is_under_not {
                false => Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right },
                true => Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, is_some: false },
            };
        }
        _ => {}
    }
}
