//! Steers around two faults in DataFusion 55's optimiser that give wrong rows.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use crate::plans::Plan;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub(crate) fn install(rules: &mut [Rule]) {
    for rule in rules.iter_mut().filter(|rule| rule.name().starts_with("FilterPushdown")) {
        *rule = Arc::new(GuardedPushdown(Arc::clone(rule)));
    }
}

#[derive(Debug)]
struct GuardedPushdown(Rule);

impl PhysicalOptimizerRule for GuardedPushdown {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        // Pushdown finds a filter's columns by name, so it must not pass an operator where a name is ambiguous, as
        // `sample_id` is in any join of datasets. It runs on the parts of the plan that have no such operator inside.
        let push_where_safe = |plan: Plan| {
            if plan.children().into_iter().any(|child| child.exists(|node| Ok(is_ambiguous(node))).unwrap_or(true)) {
                return Ok(Transformed::no(plan));
            }
            Ok(Transformed::new(self.0.optimize(plan, config)?, true, TreeNodeRecursion::Jump))
        };
        plan.transform_down(unshare_threshold)?.data.transform_down(push_where_safe).data()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn is_ambiguous(plan: &Plan) -> bool {
    let is_join = plan.name().contains("Join");
    let schemas =
        if is_join { plan.children().iter().map(|child| child.schema()).collect() } else { vec![plan.schema()] };
    let mut names = HashSet::new();
    !schemas.iter().flat_map(|schema| schema.fields()).all(|field| names.insert(field.name()))
}

/// The partitions of a top-N share one threshold, and leave out keys that are constant in each, such as a literal in
/// each branch of a union. A row that ties on the other keys is then lost. One sort on all keys has no such fault.
fn unshare_threshold(plan: Plan) -> Result<Transformed<Plan>> {
    let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() else { return Ok(Transformed::no(plan)) };
    let Some((input, rows)) = without_partial_top_n(merge.input(), merge.expr().len())? else {
        return Ok(Transformed::no(plan));
    };
    let sort = SortExec::new(merge.expr().clone(), Arc::new(CoalescePartitionsExec::new(input)));
    Ok(Transformed::yes(Arc::new(sort.with_fetch(merge.fetch().or(Some(rows))))))
}

/// `plan` without its top-N, and that N, if the top-N has fewer than `keys` keys.
fn without_partial_top_n(plan: &Plan, keys: usize) -> Result<Option<(Plan, usize)>> {
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        return Ok(sort.fetch().filter(|_| sort.expr().len() < keys).map(|rows| (Arc::clone(sort.input()), rows)));
    }
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return Ok(None) };
    let Some((input, rows)) = without_partial_top_n(projection.input(), keys)? else { return Ok(None) };
    Ok(Some((replace_children_if_necessary(Arc::clone(plan), vec![input])?, rows)))
}
