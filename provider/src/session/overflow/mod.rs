//! Makes integer overflow an error, as in DuckDB. DataFusion's operators and `sum` wrap around.

mod operators;
mod sums;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, lit};
use datafusion::optimizer::AnalyzerRule;

use self::operators::checked;
use self::sums::{narrow_sums, widened};

/// Runs after type coercion, so the operands of an operator have one type.
#[derive(Debug)]
pub(super) struct CheckOverflow;

impl AnalyzerRule for CheckOverflow {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(check_node).data()
    }

    fn name(&self) -> &str {
        "check_overflow"
    }
}

fn check_node(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (inputs, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
    let check = |expr: Expr| {
        if !expr.exists(|part| Ok(may_overflow(part)))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(expr.transform_up(|part| check_part(part, &inputs))?.update_data(|expr| name.restore(expr)))
    };
    let plan = plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(check),
        _ => check(expr),
    })?;
    match plan.data {
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) if plan.transformed => plan.map_data(narrow_sums),
        _ => Ok(plan),
    }
}

fn may_overflow(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(binary) => matches!(binary.op, Operator::Plus | Operator::Minus | Operator::Multiply),
        Expr::Negative(_) => true,
        Expr::AggregateFunction(call) => call.func.name() == "sum",
        // DataFusion has no sliding sum of distinct decimals.
        Expr::WindowFunction(call) => call.fun.name() == "sum" && !call.params.distinct,
        _ => false,
    }
}

fn check_part(mut expr: Expr, inputs: &DFSchema) -> Result<Transformed<Expr>> {
    if !may_overflow(&expr) {
        return Ok(Transformed::no(expr));
    }
    let is_integer = |operand: &Expr| operand.get_type(inputs).is_ok_and(|found| found.is_integer());
    let summed = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_integer(&right) && is_integer(&left) => {
            return Ok(Transformed::yes(checked(*left, op, *right)));
        }
        Expr::Negative(operand) if is_integer(&operand) => {
            let zero = lit(ScalarValue::new_zero(&operand.get_type(inputs)?)?);
            return Ok(Transformed::yes(checked(zero, Operator::Minus, *operand)));
        }
        Expr::AggregateFunction(ref mut call) => call.params.args.first_mut(),
        Expr::WindowFunction(ref mut call) => call.params.args.first_mut(),
        _ => None,
    };
    if let Some(summed) = summed
        && let narrow @ (DataType::Int64 | DataType::UInt64) = summed.get_type(inputs)?
    {
        *summed = widened(std::mem::take(summed), narrow);
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}
