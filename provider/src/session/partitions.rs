//! Parallelism that keeps the order of rows.
//!
//! Scans and fetches work in parallel behind one ordered stream, so a plan is split into partitions only below an
//! aggregate, where order is lost anyway.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;

use crate::plans::Plan;

/// Aggregates whose result follows the order of their input, unless they state one.
const ORDER_DEPENDENT: [&str; 6] = ["array_agg", "string_agg", "first_value", "last_value", "nth_value", "any_value"];

pub(super) fn configure(options: &mut ConfigOptions) {
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.repartition_file_scans = false;
}

pub(super) fn rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(SplitBelowAggregates));
    rules.push(Arc::new(UnionsInOrder));
    rules
}

#[derive(Debug)]
struct SplitBelowAggregates;

impl PhysicalOptimizerRule for SplitBelowAggregates {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let split_input = |plan: Plan| {
            let may_split = plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
                let mut functions = aggregate.aggr_expr().iter();
                *aggregate.mode() == AggregateMode::Partial
                    && !functions.any(|call| ORDER_DEPENDENT.contains(&call.fun().name()))
            });
            if may_split { plan.map_children(|input| split(input, config)) } else { Ok(Transformed::no(plan)) }
        };
        plan.transform_up(split_input).data()
    }

    fn name(&self) -> &str {
        "split_below_aggregates"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn split(plan: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    if plan.is::<ProjectionExec>() || plan.is::<FilterExec>() {
        return plan.map_children(|input| split(input, config));
    }
    let parts =
        if plan.children().is_empty() { plan.repartitioned(config.execution.target_partitions, config)? } else { None };
    Ok(parts.map_or(Transformed::no(plan), Transformed::yes))
}

/// Makes `UNION ALL` give one branch after the other, and not whichever is ready first.
#[derive(Debug)]
struct UnionsInOrder;

impl PhysicalOptimizerRule for UnionsInOrder {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let in_order = |plan: Plan| {
            let input = plan.downcast_ref::<CoalescePartitionsExec>().map(|coalesce| coalesce.input());
            Ok(match input.filter(|input| is_union(input)) {
                Some(input) => Transformed::yes(concatenated(Arc::clone(input), plan.fetch())),
                None => Transformed::no(plan),
            })
        };
        let plan = plan.transform_up(in_order).data()?;
        Ok(if is_union(&plan) { concatenated(plan, None) } else { plan })
    }

    fn name(&self) -> &str {
        "unions_in_order"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether the plan's partitions are the branches of a union.
fn is_union(plan: &Plan) -> bool {
    let keeps_partitions = plan.maintains_input_order().first() == Some(&true) && plan.name() != "RepartitionExec";
    plan.output_partitioning().partition_count() > 1
        && !plan.schema().fields().is_empty()
        && (plan.is::<UnionExec>() || (keeps_partitions && is_union(plan.children()[0])))
}

/// A stable merge on a constant takes its inputs one by one.
fn concatenated(input: Plan, limit: Option<usize>) -> Plan {
    let merge = SortPreservingMergeExec::new([PhysicalSortExpr::new_default(lit(0u8))].into(), input);
    Arc::new(merge.with_round_robin_repartition(false).with_fetch(limit))
}
