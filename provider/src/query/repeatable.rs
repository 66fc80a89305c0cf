//! Making a query give the same rows on every rank and every restart.
//!
//! Scans, filters and sorts do so already. Anything else runs as a single stream, so that timing decides neither which
//! rows a `LIMIT` keeps nor in which order floats are added, and `random()` draws from a seed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::Float64Array;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Batches, Query};
use crate::from_engine;
use crate::plans::Plan;

impl Query {
    /// The physical plan, and whether it is repeatable. It is not if it calls a function such as `uuid()`.
    pub(super) fn repeatable_plan(&self, seed: u64) -> ferrosql_dataset::Result<(Plan, bool)> {
        if !any_node(&self.optimized, depends_on_timing) {
            return Ok((self.physical()?, true));
        }
        let (optimized, is_repeatable) = seeded(self.optimized.clone(), seed).map_err(from_engine)?;
        let mut state = self.state.as_ref().clone();
        let options = state.config_mut().options_mut();
        options.execution.target_partitions = 1;
        options.optimizer.enable_dynamic_filter_pushdown = false;
        options.optimizer.enable_topk_dynamic_filter_pushdown = false;
        options.optimizer.enable_join_dynamic_filter_pushdown = false;
        options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        let is_union = |node: &LogicalPlan| matches!(node, LogicalPlan::Union(_));
        let branches_race = any_node(&optimized, |node| depends_on_timing(node) && any_node(node, is_union));
        let plan = Self { state: Arc::new(state), optimized, ..self.clone() }.physical()?;
        Ok((if branches_race { merge_unions(plan).map_err(from_engine)? } else { plan }, is_repeatable))
    }

    pub(super) fn repeatable_batches(&self, seed: u64) -> ferrosql_dataset::Result<Batches> {
        Batches::start(self.repeatable_plan(seed)?.0, self.state.task_ctx(), self.interrupt)
    }
}

fn any_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let visit = |node: &LogicalPlan| Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    plan.apply_with_subqueries(visit).is_ok_and(|end| end == TreeNodeRecursion::Stop)
}

/// Whether the node gives rows in the order in which its inputs do.
pub(super) fn keeps_order(node: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    let is_leaf = matches!(node, TableScan(_) | Values(_) | EmptyRelation(_));
    is_leaf || matches!(node, Projection(_) | Filter(_) | SubqueryAlias(_) | Limit(_) | Unnest(_) | Union(_))
}

fn depends_on_timing(node: &LogicalPlan) -> bool {
    !(keeps_order(node) || matches!(node, LogicalPlan::Sort(_))) || node.expressions().iter().any(Expr::is_volatile)
}

fn merge_unions(plan: Plan) -> Result<Plan> {
    let merge = |node: Plan| {
        if !node.is::<UnionExec>() || node.schema().fields().is_empty() {
            return Ok(Transformed::no(node));
        }
        // The operators above may rely on an order that the branches share.
        let order = node.output_ordering().cloned().unwrap_or_else(|| [PhysicalSortExpr::new_default(lit(0u8))].into());
        Ok(Transformed::yes(
            Arc::new(SortPreservingMergeExec::new(order, node).with_round_robin_repartition(false)) as Plan
        ))
    };
    plan.transform_up(merge).data()
}

/// Gives each call of `random()` a stream of its own, and tells whether those were the only volatile calls.
fn seeded(plan: LogicalPlan, seed: u64) -> Result<(LogicalPlan, bool)> {
    let (mut calls, mut is_repeatable) = (0u64, true);
    let mut replace = |expr: Expr| match expr {
        Expr::ScalarFunction(mut call) if call.name() == "random" => {
            calls += 1;
            let (seed, signature) = (xxh3_64_with_seed(&calls.to_le_bytes(), seed), call.func.signature().clone());
            call.func = Arc::new(ScalarUDF::new_from_impl(SeededRandom { seed, drawn: AtomicU64::new(0), signature }));
            Ok(Transformed::yes(Expr::ScalarFunction(call)))
        }
        other => {
            is_repeatable &= !matches!(&other, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Volatile);
            Ok(Transformed::no(other))
        }
    };
    let plan = plan.transform_up_with_subqueries(|node| node.map_expressions(|expr| expr.transform_up(&mut replace)));
    Ok((plan.data()?, is_repeatable))
}

#[derive(Debug)]
struct SeededRandom {
    seed: u64,
    drawn: AtomicU64,
    signature: Signature,
}

impl ScalarUDFImpl for SeededRandom {
    fn name(&self) -> &str {
        "random"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (count, unit) = (call.number_rows as u64, (1u64 << 53) as f64);
        let first = self.drawn.fetch_add(count, Relaxed);
        let draw = |number: u64| (xxh3_64_with_seed(&number.to_le_bytes(), self.seed) >> 11) as f64 / unit;
        Ok(ColumnarValue::Array(Arc::new(Float64Array::from_iter_values((first..first + count).map(draw)))))
    }
}

impl PartialEq for SeededRandom {
    fn eq(&self, other: &Self) -> bool {
        self.seed == other.seed
    }
}

impl Eq for SeededRandom {}

impl Hash for SeededRandom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.seed.hash(state);
    }
}
