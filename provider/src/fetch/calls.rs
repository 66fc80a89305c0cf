//! Moves the calls of a projection or a filter into a [`MeasureExec`], and a filter's costly conditions above the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{CaseExpr, Column};
use datafusion::physical_expr::{ScalarFunctionExpr, conjunction, split_conjunction};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use super::expressions::{add_inspected, add_inspected_in_passing, column_of};
use super::measure::{Measure, MeasureExec};
use super::measurer::Measurer;
use super::widen::{Widening, over_wider_input};
use crate::functions::measuring_function;
use crate::plans::{Expr, Plan};

/// What an expression needs of a blob.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Nothing,
    Header,
    Signals,
    Bytes,
}

fn measure_of(expr: &Expr) -> Option<Measure> {
    let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
    let (function, column) = (measuring_function(call.fun())?, column_of(call.args().first()?)?);
    Some(Measure { function, column, call: Arc::clone(expr) })
}

fn need(expr: &Expr, schema: &Schema) -> Need {
    if let Some(measure) = measure_of(expr) {
        return if measure.function.reads_header() { Need::Header } else { Need::Signals };
    }
    let mut inspected = BTreeSet::new();
    add_inspected(expr, &mut inspected);
    if !inspected.iter().any(|&column| schema.field(column).data_type().is_binary()) {
        return Need::Nothing;
    }
    expr.children().into_iter().map(|child| need(child, schema)).max().unwrap_or(Need::Bytes)
}

/// One filter for each [`Need`]. DataFusion's `AND` would evaluate both of its sides for nearly every row.
pub(super) fn stage_filter(plan: Plan) -> Result<Transformed<Plan>> {
    let Some(filter) = plan.downcast_ref::<FilterExec>() else { return Ok(Transformed::no(plan)) };
    let schema = filter.input().schema();
    let conditions = split_conjunction(filter.predicate()).into_iter();
    let mut conditions: Vec<_> = conditions.map(|condition| (need(condition, &schema), condition)).collect();
    conditions.sort_by_key(|(need, _)| *need);
    let stages = conditions.chunk_by(|one, other| one.0 == other.0);
    let mut stages: Vec<Expr> =
        stages.map(|stage| conjunction(stage.iter().map(|(_, expr)| Arc::clone(expr)))).collect();
    let Some(last) = stages.pop().filter(|_| !stages.is_empty()) else { return Ok(Transformed::no(plan)) };
    let input = stages.into_iter().try_fold(Arc::clone(filter.input()), |input, stage| {
        FilterExec::try_new(stage, input).map(|filter| Arc::new(filter) as Plan)
    })?;
    Ok(Transformed::yes(Arc::new(FilterExecBuilder::from(filter).with_input(input).with_predicate(last).build()?)))
}

/// A column whose bytes the operator needs anyway is left to be fetched, so that it is read once. `is_last` tells that
/// those which it passes on will be fetched next.
pub(super) fn measure_below(
    plan: &Plan,
    cells: &BTreeSet<usize>,
    is_last: bool,
    measurer: &Arc<Measurer>,
) -> Result<Transformed<Plan>> {
    let start = |input, cells| Calls { input, cells, measurer, measures: Vec::new() };
    let trial = over_wider_input(plan, |input| start(input, cells.clone()))?;
    let mut fetched = BTreeSet::new();
    let add = if is_last { add_inspected } else { add_inspected_in_passing };
    trial.data.apply_expressions(&mut |expr| {
        add(expr, &mut fetched);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if cells.is_disjoint(&fetched) { Ok(trial) } else { over_wider_input(plan, |input| start(input, cells - &fetched)) }
}

struct Calls<'a> {
    input: &'a Plan,
    cells: BTreeSet<usize>,
    measurer: &'a Arc<Measurer>,
    measures: Vec<Measure>,
}

impl Calls<'_> {
    /// A `CASE` is there to spare some rows the work, so inside one only headers are read for all.
    fn replace(&mut self, expr: Expr, is_conditional: bool) -> Result<Transformed<Expr>> {
        let can_move = |measure: &Measure| {
            self.cells.contains(&measure.column) && (measure.function.reads_header() || !is_conditional)
        };
        let Some(measure) = measure_of(&expr).filter(can_move) else {
            let is_conditional = is_conditional || expr.is::<CaseExpr>();
            return expr.map_children(|child| self.replace(child, is_conditional));
        };
        let position = self.measures.iter().position(|known| known.call.eq(&expr)).unwrap_or_else(|| {
            self.measures.push(measure);
            self.measures.len() - 1
        });
        Ok(Transformed::yes(Arc::new(Column::new(&expr.to_string(), self.input.schema().fields().len() + position))))
    }
}

impl Widening for Calls<'_> {
    fn rewrite(&mut self, expr: &Expr) -> Result<Expr> {
        self.replace(Arc::clone(expr), false).data()
    }

    fn into_input(self) -> Result<Option<Plan>> {
        if self.measures.is_empty() {
            return Ok(None);
        }
        let (input, measurer) = (Arc::clone(self.input), Arc::clone(self.measurer));
        Ok(Some(Arc::new(MeasureExec::try_new(input, self.measures.into(), measurer)?)))
    }
}
