//! What our physical operators and rules have in common.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{ExecutionPlan, Partitioning, PlanProperties};

pub(crate) type Plan = Arc<dyn ExecutionPlan>;
pub(crate) type Expr = Arc<dyn PhysicalExpr>;

/// The methods of an `ExecutionPlan` that has no input.
macro_rules! no_children {
    () => {
        fn children(&self) -> Vec<&$crate::plans::Plan> {
            Vec::new()
        }

        fn with_new_children(
            self: std::sync::Arc<Self>,
            _: Vec<$crate::plans::Plan>,
        ) -> datafusion::error::Result<$crate::plans::Plan> {
            Ok(self)
        }
    };
}

/// The method of an `ExecutionPlan` that shows the optimiser no expression.
macro_rules! no_expressions {
    () => {
        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(&$crate::plans::Expr) -> $crate::plans::Visited,
        ) -> $crate::plans::Visited {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }
    };
}

pub(crate) use {no_children, no_expressions};

pub(crate) type Visited = datafusion::error::Result<datafusion::common::tree_node::TreeNodeRecursion>;

/// The properties of an operator that gives one stream, in no stated order.
pub(crate) fn one_stream(schema: SchemaRef, emission: EmissionType) -> Arc<PlanProperties> {
    let (equivalences, one) = (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
    Arc::new(PlanProperties::new(equivalences, one, emission, Boundedness::Bounded))
}

pub(crate) fn threads_per_partition(context: &TaskContext, partitions: usize) -> usize {
    context.session_config().target_partitions().div_ceil(partitions.max(1))
}

/// What a statement that writes gives.
pub(crate) fn count_batch(rows: u64) -> RecordBatch {
    RecordBatch::try_from_iter([("count", Arc::new(UInt64Array::from(vec![rows])) as ArrayRef)])
        .expect("it is one column")
}
