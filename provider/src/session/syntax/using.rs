//! The key of an outer join with `USING`. DataFusion takes it from either side, so that it can be NULL.

use std::ops::ControlFlow;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, Query, ReplaceSelectElement, ReplaceSelectItem, Select, SelectItem,
    SetExpr, TableFactor, TableWithJoins, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::relations::Relations;

/// A column that `USING` merges, and the expression that has its right value.
struct Key {
    name: Ident,
    value: Expr,
    /// DataFusion's `*` shows it more than once where more than one join merges it.
    is_merged_again: bool,
}

fn qualifier(relation: &TableFactor, relations: &Relations) -> Result<Option<Ident>> {
    Ok(match relation {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(alias.name.clone())
        }
        TableFactor::Table { name, args, .. } => match relations.open(relation)? {
            Some(table) => Some(Ident::with_quote('"', table.short_name)),
            None => name.0.last().and_then(|part| part.as_ident()).filter(|_| args.is_none()).cloned(),
        },
        _ => None,
    })
}

fn add_keys(from: &TableWithJoins, relations: &Relations, keys: &mut Vec<Key>) -> Result<()> {
    let unsupported =
        || plan_datafusion_err!("this outer join with USING or NATURAL is not supported; write it with ON");
    // Each merged column so far: its value, if that is known, and whether that is the one that DataFusion joins on.
    let mut merged: Vec<(Ident, Option<Expr>, bool)> = Vec::new();
    for (position, join) in from.joins.iter().enumerate() {
        let (constraint, keeps_left, keeps_right) = match &join.join_operator {
            JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (constraint, false, false),
            JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (constraint, true, false),
            JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => (constraint, false, true),
            JoinOperator::FullOuter(constraint) => (constraint, true, true),
            _ => continue,
        };
        let names = match constraint {
            JoinConstraint::Using(names) => names,
            JoinConstraint::Natural if keeps_left || keeps_right => return Err(unsupported()),
            _ => continue,
        };
        for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
            let of = |relation| {
                let column = |table| Expr::CompoundIdentifier(vec![table, name.clone()]);
                qualifier(relation, relations).map(|table| table.map(column))
            };
            let earlier = merged.iter().position(|(known, ..)| known.value == name.value).map(|at| merged.remove(at));
            let is_merged_again = earlier.is_some();
            let left = match earlier {
                Some((_, _, false)) => return Err(unsupported()),
                Some((_, value, true)) => value,
                None if position == 0 => of(&from.relation)?,
                None => None,
            };
            let value = match (keeps_left, keeps_right) {
                (false, false) => left.or(of(&join.relation)?),
                (true, false) => left,
                (false, true) => of(&join.relation)?,
                (true, true) => {
                    left.zip(of(&join.relation)?).map(|(left, right)| coalesce(&left, &right)).transpose()?
                }
            };
            if keeps_left || keeps_right || keys.iter().any(|key| key.name.value == name.value) {
                keys.retain(|key| key.name.value != name.value);
                keys.push(Key { name: name.clone(), value: value.clone().ok_or_else(unsupported)?, is_merged_again });
            }
            merged.push((name.clone(), value, !keeps_right));
        }
    }
    for relation in from.joins.iter().map(|join| &join.relation).chain([&from.relation]) {
        if let TableFactor::NestedJoin { table_with_joins, alias } = relation {
            let before = keys.len();
            add_keys(table_with_joins, relations, keys)?;
            if keys.len() > before && (alias.is_some() || !merged.is_empty()) {
                return plan_err!("an outer join with USING inside brackets is not supported here; write it with ON");
            }
        }
    }
    Ok(())
}

fn coalesce(left: &Expr, right: &Expr) -> Result<Expr> {
    // Identifiers print with their quotes escaped.
    Ok(Parser::new(&GenericDialect).try_with_sql(&format!("coalesce({left}, {right})"))?.parse_expr()?)
}

fn keys_of(select: &Select, relations: &Relations) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    select.from.iter().try_for_each(|from| add_keys(from, relations, &mut keys))?;
    Ok(keys)
}

pub(super) fn repair_select(select: &mut Select, relations: &Relations) -> Result<()> {
    let keys = keys_of(select, relations)?;
    if keys.is_empty() {
        return Ok(());
    }
    for item in &mut select.projection {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if keys.iter().any(|key| key.name.value == name.value) => {
                *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
            }
            SelectItem::Wildcard(_) if keys.iter().any(|key| key.is_merged_again) => {
                return plan_err!("* over several outer joins USING one column is not supported; name the columns");
            }
            SelectItem::Wildcard(options) => {
                let replaced = &mut options.opt_replace.get_or_insert(ReplaceSelectItem { items: Vec::new() }).items;
                for Key { name, value, .. } in &keys {
                    if replaced.iter().all(|item| item.column_name.value != name.value) {
                        let (expr, column_name) = (value.clone(), name.clone());
                        replaced.push(Box::new(ReplaceSelectElement { expr, column_name, as_keyword: true }));
                    }
                }
            }
            _ => {}
        }
    }
    let _ = VisitMut::visit(select, &mut Substitute { keys: &keys, subqueries: 0 });
    Ok(())
}

/// `ORDER BY` prefers the result's columns, and those are right already.
pub(super) fn repair_order(query: &mut Query, relations: &Relations) -> Result<()> {
    let SetExpr::Select(select) = query.body.as_ref() else { return Ok(()) };
    let mut keys = keys_of(select, relations)?;
    keys.retain(|key| {
        !select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == key.name.value))
    });
    let _ = VisitMut::visit(&mut query.order_by, &mut Substitute { keys: &keys, subqueries: 0 });
    Ok(())
}

/// Replaces unqualified keys, except in subqueries, which have names of their own.
struct Substitute<'a> {
    keys: &'a [Key],
    subqueries: usize,
}

impl VisitorMut for Substitute<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(name) = expr
            && let Some(key) = self.keys.iter().find(|key| key.name.value == name.value && self.subqueries == 0)
        {
            *expr = key.value.clone();
        }
        ControlFlow::Continue(())
    }
}
