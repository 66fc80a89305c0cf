//! Regroups the rows that reach a media function. A batch of small files could grow a thousandfold in it, and a batch
//! of one large photo would leave all threads but one idle.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
use ferrosql_dataset::batch_bytes;
use ferrosql_media::functions::{Call, FUNCTIONS, Function, Portion};
use futures::stream::{self, Fuse, StreamExt, TryStreamExt};

use crate::plans::{Expr, Plan, no_expressions, threads_per_partition};

type MediaCall = (&'static Function, Vec<Expr>);

/// Puts a [`PortionExec`] below `plan`, if that calls a media function on its input.
pub(crate) fn portion_input(plan: Plan) -> Result<Transformed<Plan>> {
    let [input] = plan.children()[..] else { return Ok(Transformed::no(plan)) };
    let mut calls = Vec::new();
    if input.schema().fields().iter().any(|field| field.data_type().is_binary()) {
        plan.apply_expressions(&mut |expr| {
            add_innermost_calls(expr, &mut calls);
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    if calls.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let portions = Arc::new(PortionExec { input: Arc::clone(input), calls });
    replace_children_if_necessary(plan, vec![portions]).map(Transformed::yes)
}

/// Goes by the text, which is all that can be seen of an expression from another build of DataFusion.
fn add_innermost_calls(expr: &Expr, calls: &mut Vec<MediaCall>) {
    let (text, known) = (expr.to_string(), calls.len());
    if !FUNCTIONS.iter().any(|function| text.contains(function.name)) {
        return;
    }
    let arguments = expr.children();
    arguments.iter().for_each(|argument| add_innermost_calls(argument, calls));
    let listed = arguments.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let called = FUNCTIONS.iter().find(|function| text == format!("{}({listed})", function.name));
    if let Some(function) = called.filter(|_| calls.len() == known && !arguments.is_empty()) {
        calls.push((function, arguments.into_iter().cloned().collect()));
    }
}

#[derive(Debug)]
pub(crate) struct PortionExec {
    input: Plan,
    calls: Vec<MediaCall>,
}

struct Portions {
    input: Fuse<SendableRecordBatchStream>,
    calls: Vec<MediaCall>,
    threads: usize,
    max_rows: usize,
    /// What is left of the input's last batch, and the weight of each of those rows.
    rest: RecordBatch,
    weights: VecDeque<usize>,
}

impl Portions {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        // The input is always ahead, so this is the only chance to notice an interrupt.
        tokio::task::yield_now().await;
        let (mut portion, mut slices) = (Portion::new(self.threads), Vec::new());
        while !portion.is_full() && portion.rows() < self.max_rows {
            if self.weights.is_empty() {
                let Some(batch) = self.input.try_next().await? else { break };
                (self.weights, self.rest) = (self.weigh(&batch)?, batch);
                continue;
            }
            let taken = portion.fill(std::iter::from_fn(|| self.weights.pop_front()));
            slices.push(self.rest.slice(0, taken));
            self.rest = self.rest.slice(taken, self.weights.len());
        }
        if slices.is_empty() {
            return Ok(None);
        }
        Ok(Some((concat_batches(&slices[0].schema(), &slices)?, self)))
    }

    fn weigh(&self, batch: &RecordBatch) -> Result<VecDeque<usize>> {
        let rows = batch.num_rows();
        let average = batch_bytes(batch)? / rows.max(1);
        // An argument may fail here on rows that a CASE would have spared it. The real call reports what matters.
        let prepare = |(function, arguments): &MediaCall| {
            let values = arguments.iter().map(|argument| argument.evaluate(batch)?.into_array(rows));
            Call::new(function, &values.collect::<Result<Vec<ArrayRef>>>().ok()?).ok()
        };
        let calls: Vec<Call> = self.calls.iter().filter_map(prepare).collect();
        Ok((0..rows).map(|row| calls.iter().map(|call| call.weight(row)).sum::<usize>().max(average)).collect())
    }
}

impl DisplayAs for PortionExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for PortionExec {
    fn name(&self) -> &str {
        "PortionExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.remove(0), calls: self.calls.clone() }))
    }

    no_expressions!();

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let portions = Portions {
            calls: self.calls.clone(),
            threads: threads_per_partition(&context, self.properties().partitioning.partition_count()),
            max_rows: context.session_config().batch_size(),
            rest: RecordBatch::new_empty(self.schema()),
            weights: VecDeque::new(),
            input: self.input.execute(partition, context)?.fuse(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::try_unfold(portions, Portions::next))))
    }
}
