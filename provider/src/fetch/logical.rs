//! Logical rules that put the calls of media functions where late fetch serves them best.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, ident};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::functions::{measuring_function, media_function};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// Columns that tell a dataset's rows apart.
const KEYS: [&str; 2] = ["sample_id", "basename"];

pub(crate) fn install(rules: &mut Vec<Rule>) {
    for rule in rules.iter_mut().filter(|rule| rule.name() == "push_down_filter") {
        *rule = Arc::new(MediaAfterJoins(Arc::clone(rule)));
    }
    rules.push(Arc::new(ProjectMeasures));
}

/// Filter pushdown, but conditions on media stay above a join that picks rows and does not multiply them.
#[derive(Debug)]
struct MediaAfterJoins(Rule);

impl OptimizerRule for MediaAfterJoins {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let (mut conditions, mut input) = (Vec::new(), None);
        while let LogicalPlan::Filter(filter) = input.map_or(&plan, Arc::as_ref) {
            conditions.extend(split_conjunction(&filter.predicate));
            input = Some(&filter.input);
        }
        let Some(join) = input.filter(|input| picks_rows(input)) else { return self.0.rewrite(plan, config) };
        let (costly, cheap): (Vec<Expr>, Vec<Expr>) = conditions.into_iter().cloned().partition(calls_media);
        let Some(costly) = conjunction(costly) else { return self.0.rewrite(plan, config) };
        let below = match conjunction(cheap) {
            Some(cheap) => Arc::new(LogicalPlan::Filter(Filter::try_new(cheap, Arc::clone(join))?)),
            None => Arc::clone(join),
        };
        Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(costly, below)?)))
    }
}

fn calls_media(expr: &Expr) -> bool {
    let is_call = |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(call) if media_function(&call.func).is_some()));
    expr.exists(is_call).unwrap_or(false)
}

fn picks_rows(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Join(join) = plan else { return false };
    let is_key = |side: &Expr| side.column_refs().iter().any(|column| KEYS.contains(&column.name.as_str()));
    match join.join_type {
        JoinType::LeftSemi | JoinType::RightSemi | JoinType::LeftAnti | JoinType::RightAnti => true,
        JoinType::Inner => join.on.iter().any(|(left, right)| is_key(left) || is_key(right)),
        _ => false,
    }
}

/// Has a projection compute the measures in the keys and arguments of sorts, groups and windows, which then hold no blob.
#[derive(Debug)]
struct ProjectMeasures;

impl OptimizerRule for ProjectMeasures {
    fn name(&self) -> &str {
        "project_measures"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let input = match &plan {
            LogicalPlan::Sort(sort) => Arc::clone(&sort.input),
            LogicalPlan::Aggregate(aggregate) => Arc::clone(&aggregate.input),
            LogicalPlan::Window(window) => Arc::clone(&window.input),
            _ => return Ok(Transformed::no(plan)),
        };
        let (schema, mut calls) = (Arc::clone(plan.schema()), Vec::new());
        let plan = plan.map_expressions(|expr| extract(expr, input.schema(), false, &mut calls))?.data;
        if calls.is_empty() {
            return Ok(Transformed::no(plan));
        }
        let columns = input.schema().columns().into_iter().map(Expr::Column).chain(calls).collect();
        let wider = LogicalPlan::Projection(Projection::try_new(columns, input)?);
        let plan = plan.map_children(|_| Ok(Transformed::yes(wider.clone())))?.data.recompute_schema()?;
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::new_from_schema(Arc::new(plan), schema))))
    }
}

/// Moves measures into `calls`. Inside a `CASE`, which spares some rows the work, only those of headers.
fn extract(expr: Expr, input: &DFSchema, is_conditional: bool, calls: &mut Vec<Expr>) -> Result<Transformed<Expr>> {
    let function = if let Expr::ScalarFunction(call) = &expr { measuring_function(&call.func) } else { None };
    let is_on_column =
        |expr: &Expr| matches!(expr, Expr::ScalarFunction(call) if matches!(call.args[..], [Expr::Column(_)]));
    if !(function.is_some_and(|function| function.reads_header() || !is_conditional) && is_on_column(&expr)) {
        let is_conditional = is_conditional || matches!(expr, Expr::Case(_));
        return expr.map_children(|child| extract(child, input, is_conditional, calls));
    }
    // With the call's own name, the names of the expressions around it stay as they are.
    let name = expr.schema_name().to_string();
    let is_namesake = |call: &Expr| call != &expr && call.schema_name().to_string() == name;
    if input.has_column_with_unqualified_name(&name) || calls.iter().any(is_namesake) {
        return Ok(Transformed::no(expr));
    }
    if !calls.contains(&expr) {
        calls.push(expr);
    }
    Ok(Transformed::yes(ident(name)))
}
