//! Makes integer overflow an error, as in DuckDB. DataFusion's operators and `sum` wrap around.

use std::sync::Arc;

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, exec_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;

const WIDE_SUM: DataType = DataType::Decimal128(38, 0);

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
        Ok(expr.transform_up(|part| check_part(part, &inputs))?.update_data(|checked| name.restore(checked)))
    };
    let checked = plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(check),
        _ => check(expr),
    })?;
    match checked.data {
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) if checked.transformed => checked.map_data(narrow_sums),
        _ => Ok(checked),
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
            return Ok(Transformed::yes(Checked::call(op, *left, *right)));
        }
        Expr::Negative(operand) if is_integer(&operand) => {
            let zero = lit(ScalarValue::new_zero(&operand.get_type(inputs)?)?);
            return Ok(Transformed::yes(Checked::call(Operator::Minus, zero, *operand)));
        }
        Expr::AggregateFunction(ref mut call) => call.params.args.first_mut(),
        Expr::WindowFunction(ref mut call) => call.params.args.first_mut(),
        _ => None,
    };
    let Some(summed) = summed.filter(|summed| is_integer(summed)) else { return Ok(Transformed::no(expr)) };
    *summed = cast(std::mem::take(summed), WIDE_SUM);
    Ok(Transformed::yes(expr))
}

/// Casts each widened sum back to the type that the rest of the plan expects, which fails if it does not fit.
fn narrow_sums(plan: LogicalPlan) -> Result<LogicalPlan> {
    let expected = Arc::clone(plan.schema());
    let plan = plan.recompute_schema()?;
    let is_wide = |(old, new): (&FieldRef, &FieldRef)| old.data_type() != new.data_type();
    let widened: Vec<_> = expected.fields().iter().zip(plan.schema().fields()).map(is_wide).collect();
    if !widened.contains(&true) {
        return Ok(plan);
    }
    let columns = expected.iter().zip(widened).map(|((table, field), is_wide)| {
        let column = Expr::from((table, field));
        match is_wide {
            true => cast(column, field.data_type().clone()).alias_qualified(table.cloned(), field.name()),
            false => column,
        }
    });
    Projection::try_new(columns.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked(Operator, Signature);

impl Checked {
    fn call(operator: Operator, left: Expr, right: Expr) -> Expr {
        ScalarUDF::new_from_impl(Self(operator, Signature::any(2, Volatility::Immutable))).call(vec![left, right])
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.0 {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), call.arg_fields[0].data_type().clone(), is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.0 {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        apply(&call.args[0], &call.args[1], kernel).map_err(|error| match error {
            DataFusionError::ArrowError(cause, _) if let ArrowError::ArithmeticOverflow(what) = &*cause => {
                exec_datafusion_err!("{what} as {}; cast one side to a wider type", call.return_field.data_type())
            }
            other => other,
        })
    }
}
