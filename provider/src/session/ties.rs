//! Makes the ties of an `ORDER BY` follow `sample_id`, so that a query gives the same rows on every run and machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{Column, DFSchema};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Projection, Sort, Union, lit};
use datafusion::optimizer::AnalyzerRule;

use crate::FerroloadTable;

#[derive(Debug)]
pub(super) struct BreakTies;

impl AnalyzerRule for BreakTies {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |plan| match plan {
            LogicalPlan::Sort(sort) => break_ties(sort).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }

    fn name(&self) -> &str {
        "break_ties"
    }
}

/// Unique in the process, because some statements are analysed twice.
fn hidden_name(prefix: &str) -> String {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}", NEXT_NUMBER.fetch_add(1, Ordering::Relaxed))
}

fn all_columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn project(exprs: Vec<Expr>, input: LogicalPlan) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
}

fn break_ties(Sort { expr: mut keys, input, fetch }: Sort) -> Result<LogicalPlan> {
    let visible = all_columns(&input);
    let (mut input, row_key) = with_row_key(&input)?;
    // A sort evaluates its keys again when it merges, which would spoil `ORDER BY random()`.
    for key in keys.iter_mut().filter(|key| key.expr.is_volatile()) {
        let name = hidden_name("__sort_key");
        let drawn = std::mem::replace(&mut key.expr, Expr::Column(Column::new_unqualified(&name)));
        input = project([all_columns(&input), vec![drawn.alias(name)]].concat(), input)?;
    }
    keys.extend(row_key.into_iter().map(|column| Expr::Column(column).sort(true, false)));
    let is_widened = input.schema().fields().len() > visible.len();
    let sorted = LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(input), fetch });
    if is_widened { project(visible, sorted) } else { Ok(sorted) }
}

/// The plan with columns that tell its rows apart, as far as it has any, and those columns.
fn with_row_key(plan: &LogicalPlan) -> Result<(LogicalPlan, Vec<Column>)> {
    let unchanged = |key| Ok((plan.clone(), key));
    let passes_rows = match plan {
        LogicalPlan::TableScan(scan) => {
            let is_dataset = source_as_provider(&scan.source).is_ok_and(|table| table.is::<FerroloadTable>());
            return unchanged(
                plan.schema().columns().into_iter().take(1).filter(|id| is_dataset && id.name == "sample_id").collect(),
            );
        }
        LogicalPlan::Aggregate(aggregate) => {
            let groups = plan.schema().iter().take(aggregate.group_expr_len()?);
            return unchanged(groups.filter(|(_, field)| !field.data_type().is_nested()).map(Column::from).collect());
        }
        LogicalPlan::Union(_) => return keyed_union(plan),
        LogicalPlan::Join(join) => {
            matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
        }
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) => true,
        LogicalPlan::Limit(_) | LogicalPlan::Sort(_) | LogicalPlan::Window(_) => true,
        _ => false,
    };
    if !passes_rows {
        return unchanged(Vec::new());
    }
    let keyed = plan.inputs().into_iter().map(with_row_key).collect::<Result<Vec<_>>>()?;
    let (inputs, keys): (Vec<LogicalPlan>, Vec<Vec<Column>>) = keyed.into_iter().unzip();
    let (key, mut exprs) = (keys.concat(), plan.expressions());
    if key.is_empty() {
        return unchanged(key);
    }
    let positions: Vec<usize> = match plan {
        LogicalPlan::Projection(_) => {
            exprs.extend(key.iter().map(|column| Expr::Column(column.clone()).alias(hidden_name("__row_key"))));
            (exprs.len() - key.len()..exprs.len()).collect()
        }
        LogicalPlan::SubqueryAlias(_) => {
            key.iter().map(|column| inputs[0].schema().index_of_column(column)).collect::<Result<_>>()?
        }
        _ => return Ok((plan.with_new_exprs(exprs, inputs)?, key)),
    };
    let plan = plan.with_new_exprs(exprs, inputs)?;
    let key = positions.into_iter().map(|position| Column::from(plan.schema().qualified_field(position))).collect();
    Ok((plan, key))
}

/// A union's rows are told apart by their branch, and then by that branch's `sample_id`. The two are one
/// number, because DataFusion loses track of an order that has a constant in its middle.
fn keyed_union(union: &LogicalPlan) -> Result<(LogicalPlan, Vec<Column>)> {
    let key = [hidden_name("__row_key")];
    let (mut inputs, mut pending) = (Vec::new(), vec![union]);
    while let Some(branch) = pending.pop() {
        if let LogicalPlan::Union(nested) = branch {
            pending.extend(nested.inputs.iter().rev().map(AsRef::as_ref));
            continue;
        }
        let (keyed, columns) = with_row_key(branch)?;
        let is_id = |column: &Column| {
            keyed.schema().qualified_field_from_column(column).is_ok_and(|(_, id)| id.data_type() == &DataType::Int64)
        };
        let id = columns.into_iter().next().filter(is_id).map_or(lit(0i64), Expr::Column);
        let extra = vec![(id + lit((inputs.len() as i64) << 48)).alias(&key[0])];
        inputs.push(Arc::new(project([all_columns(branch), extra].concat(), keyed)?));
    }
    let fields: Vec<Field> = key.iter().map(|name| Field::new(name, DataType::Int64, true)).collect();
    let schema = union.schema().join(&DFSchema::from_unqualified_fields(fields.into(), Default::default())?)?;
    Ok((LogicalPlan::Union(Union { inputs, schema: Arc::new(schema) }), key.map(Column::new_unqualified).into()))
}
