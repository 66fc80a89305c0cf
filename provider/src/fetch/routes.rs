//! What each operator does with its input's columns. One that is not listed here gets real bytes in all of them.

use std::collections::BTreeSet;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};

use super::expressions::{add_inspected, column_of};
use crate::plans::{Expr, Plan};

/// Operators whose output is some of their input's rows, in some order.
pub(super) const ROW_MOVERS: [&str; 11] = [
    "BufferExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "GlobalLimitExec",
    "LocalLimitExec",
    "PartialSortExec",
    "PartitionedTopKExec",
    "RepartitionExec",
    "SortExec",
    "SortExec(TopK)",
    "SortPreservingMergeExec",
];
/// Functions whose result is one of the values of their first argument.
const PICKERS: [&str; 5] = ["first_value", "last_value", "nth_value", "lag", "lead"];

pub(super) struct Route {
    /// Per child, the columns whose values the operator looks at.
    pub inspected: Vec<BTreeSet<usize>>,
    /// Per output column, the child and column whose values it passes on.
    pub passed: Vec<Option<(usize, usize)>>,
}

pub(super) fn route(plan: &Plan) -> Result<Route> {
    let widths: Vec<usize> = plan.children().iter().map(|child| child.schema().fields().len()).collect();
    let whole = |child: usize| (0..widths[child]).map(move |column| Some((child, column)));
    let opaque = || Route::opaque(plan);

    Ok(if ROW_MOVERS.contains(&plan.name()) {
        Route { inspected: vec![mentioned_columns(plan)?], passed: whole(0).collect() }
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Route { inspected: vec![mentioned_columns(plan)?], passed: whole(0).collect() }
            .projected(filter.projection().as_deref())
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        joined(&widths, *join.join_type(), join.on(), join.filter()).projected(join.projection.as_deref())
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        joined(&widths, *join.join_type(), &[], join.filter()).projected(join.projection().as_deref())
    } else if let Some(join) = plan.downcast_ref::<SortMergeJoinExec>() {
        joined(&widths, join.join_type(), join.on(), join.filter().as_ref())
    } else if plan.is::<CrossJoinExec>() {
        joined(&widths, JoinType::Inner, &[], None)
    } else if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        windowed(whole(0).collect(), window.window_expr())
    } else if let Some(window) = plan.downcast_ref::<WindowAggExec>() {
        windowed(whole(0).collect(), window.window_expr())
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        aggregated(aggregate, widths[0], plan.schema().fields().len())?.unwrap_or_else(opaque)
    } else if plan.is::<ScalarSubqueryExec>() {
        let mut route = Route { passed: whole(0).collect(), ..opaque() };
        route.inspected[0].clear();
        route
    } else if let Some(unnest) = plan.downcast_ref::<UnnestExec>()
        && unnest.struct_column_indices().is_empty()
        && plan.schema().fields().len() == widths[0]
    {
        // Lists are unnested in place, and a blob is no list.
        Route { inspected: vec![BTreeSet::new()], passed: whole(0).collect() }
    } else {
        opaque()
    })
}

/// A window function's `FILTER` is not among the expressions that its operator shows. Only its name tells of it.
pub(super) fn hides_a_filter(plan: &Plan) -> bool {
    plan.name().contains("Window") && plan.schema().fields().iter().any(|field| field.name().contains("FILTER"))
}

/// The columns that the expressions of an operator with one child look at.
pub(super) fn mentioned_columns(plan: &Plan) -> Result<BTreeSet<usize>> {
    let mut columns = BTreeSet::new();
    plan.apply_expressions(&mut |expr| {
        add_inspected(expr, &mut columns);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns)
}

impl Route {
    /// For an operator that may look at anything.
    pub fn opaque(plan: &Plan) -> Self {
        let all_columns = |child: &&Plan| (0..child.schema().fields().len()).collect();
        Self { inspected: plan.children().iter().map(all_columns).collect(), passed: Vec::new() }
    }

    fn projected(mut self, projection: Option<&[usize]>) -> Self {
        if let Some(projection) = projection {
            self.passed = projection.iter().map(|&column| self.passed.get(column).copied().flatten()).collect();
        }
        self
    }
}

fn joined(widths: &[usize], kind: JoinType, keys: &[(Expr, Expr)], filter: Option<&JoinFilter>) -> Route {
    let mut inspected = vec![BTreeSet::new(), BTreeSet::new()];
    for (left, right) in keys {
        add_inspected(left, &mut inspected[0]);
        add_inspected(right, &mut inspected[1]);
    }
    if let Some(filter) = filter {
        let mut of_filter = BTreeSet::new();
        add_inspected(filter.expression(), &mut of_filter);
        for origin in of_filter.into_iter().map(|column| &filter.column_indices()[column]) {
            inspected[usize::from(origin.side == JoinSide::Right)].insert(origin.index);
        }
    }
    let sides = match kind {
        JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => 0..1,
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => 1..2,
        JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => 0..2,
    };
    Route {
        inspected,
        passed: sides.flat_map(|side| (0..widths[side]).map(move |column| Some((side, column)))).collect(),
    }
}

fn is_plain_count(function: &AggregateFunctionExpr) -> bool {
    function.fun().name() == "count" && !function.is_distinct()
}

/// Notes what a function looks at, and returns the column that it picks from. `count` needs only to see NULLs.
fn called(arguments: &[Expr], counts: bool, picks: bool, inspected: &mut BTreeSet<usize>) -> Option<(usize, usize)> {
    let spared = arguments.first().and_then(column_of).filter(|_| counts || picks);
    arguments.iter().skip(usize::from(spared.is_some())).for_each(|argument| add_inspected(argument, inspected));
    spared.filter(|_| picks).map(|column| (0, column))
}

fn windowed(mut passed: Vec<Option<(usize, usize)>>, functions: &[std::sync::Arc<dyn WindowExpr>]) -> Route {
    let mut inspected = BTreeSet::new();
    for function in functions {
        let (any, all) = (function.as_any(), function.all_expressions());
        let aggregate = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let counts = aggregate
            .or(any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr))
            .is_some_and(is_plain_count);
        let standard = any.downcast_ref().map(StandardWindowExpr::get_standard_func_expr);
        // A third argument is a default, which would put real bytes among the cells.
        let picks = standard
            .and_then(|standard| standard.as_any().downcast_ref::<WindowUDFExpr>())
            .is_some_and(|call| PICKERS.contains(&call.fun().name()) && call.args().len() < 3);
        passed.push(called(&all.args, counts, picks, &mut inspected));
        all.partition_by_exprs.iter().chain(&all.order_by_exprs).for_each(|key| add_inspected(key, &mut inspected));
    }
    Route { inspected: vec![inspected], passed }
}

fn aggregated(aggregate: &AggregateExec, input_width: usize, output_width: usize) -> Result<Option<Route>> {
    let (takes_states, gives_states) = match aggregate.mode() {
        AggregateMode::Partial => (false, true),
        AggregateMode::Final | AggregateMode::FinalPartitioned => (true, false),
        AggregateMode::Single | AggregateMode::SinglePartitioned => (false, false),
        AggregateMode::PartialReduce => return Ok(None),
    };
    let functions = aggregate.aggr_expr();
    let state_widths =
        functions.iter().map(|function| Ok(function.state_fields()?.len())).collect::<Result<Vec<_>>>()?;
    let all_states: usize = state_widths.iter().sum();
    let mut inspected = BTreeSet::new();
    let keys = aggregate.group_expr().expr().iter().map(|(key, _)| key);
    keys.chain(aggregate.filter_expr().iter().flatten()).for_each(|expr| add_inspected(expr, &mut inspected));

    // Group keys come first, on both sides. A picker's state begins with the picked value.
    let mut passed = vec![None; output_width - if gives_states { all_states } else { functions.len() }];
    let mut state_start = input_width.saturating_sub(all_states);
    for (function, state_width) in functions.iter().zip(state_widths) {
        let picks = PICKERS[..2].contains(&function.fun().name()) && !function.is_distinct();
        if takes_states {
            passed.push(picks.then_some((0, state_start)));
            state_start += state_width;
            continue;
        }
        function.order_bys().iter().for_each(|key| add_inspected(&key.expr, &mut inspected));
        passed.push(called(&function.expressions(), is_plain_count(function), picks, &mut inspected));
        if gives_states {
            passed.resize(passed.len() + state_width - 1, None);
        }
    }
    Ok(Some(Route { inspected: vec![inspected], passed }))
}
