//! Where DuckDB and DataFusion differ, our session follows DuckDB, so that one query means the same in both.

use std::sync::Arc;

use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions::math::expr_fn::trunc;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawWindowExpr};
use datafusion::logical_expr::{
    self, ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;

pub(super) fn configure(options: &mut ConfigOptions) {
    options.sql_parser.default_null_ordering = "nulls_last".to_owned();
    // A limit or a loader above an ordered view or subquery keeps its order.
    options.sql_parser.enable_subquery_sort_elimination = false;
    // `names` settles the spelling instead.
    options.sql_parser.enable_ident_normalization = false;
    // Plain strings are what pyarrow and pandas handle everywhere.
    options.sql_parser.map_string_types_to_utf8view = false;
}

pub(super) fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(Division));
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(SignedRanks));
    let octet_length = OctetLength(Signature::any(1, Volatility::Immutable));
    builder.scalar_functions().get_or_insert_default().push(Arc::new(ScalarUDF::new_from_impl(octet_length)));
    builder
}

/// `/` divides as floats, and `//` as integers.
#[derive(Debug)]
struct Division;

impl ExprPlanner for Division {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        // A placeholder has no type yet.
        let is_exact = |operand: &Expr| {
            operand.get_type(schema).is_ok_and(|found| found.is_null() || (found.is_numeric() && !found.is_floating()))
        };
        Ok(match expr.op {
            BinaryOperator::Divide if is_exact(&expr.left) && is_exact(&expr.right) => {
                let [left, right] =
                    [expr.left, expr.right].map(|operand| logical_expr::cast(operand, DataType::Float64));
                PlannerResult::Planned(left / right)
            }
            BinaryOperator::DuckIntegerDivide => {
                // Without a name of its own it would clash with `/` on the same operands.
                let name = format!("{} // {}", expr.left.schema_name(), expr.right.schema_name());
                let are_whole = [&expr.left, &expr.right].into_iter().all(|operand| {
                    let is_whole = |found: DataType| found.is_integer() || matches!(found, DataType::Decimal128(_, 0));
                    operand.get_type(schema).is_ok_and(is_whole)
                });
                let mut quotient = expr.left / expr.right;
                // Unsigned and signed 64-bit integers meet as decimals, whose quotient has a fraction.
                if are_whole && quotient.get_type(schema)?.is_decimal() {
                    quotient = logical_expr::cast(trunc(vec![quotient]), DataType::Decimal128(38, 0));
                }
                PlannerResult::Planned(quotient.alias(name))
            }
            _ => PlannerResult::Original(expr),
        })
    }
}

/// Ranks are BIGINT. DataFusion's are unsigned, so that `dense_rank() … - 1` would be a decimal, and no label.
#[derive(Debug)]
struct SignedRanks;

impl ExprPlanner for SignedRanks {
    fn plan_window(&self, expr: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if !["row_number", "rank", "dense_rank", "ntile"].contains(&expr.func_def.name()) {
            return Ok(PlannerResult::Original(expr));
        }
        let RawWindowExpr { func_def, args, partition_by, order_by, window_frame, filter, null_treatment, distinct } =
            expr;
        let params =
            WindowFunctionParams { args, partition_by, order_by, window_frame, filter, null_treatment, distinct };
        Ok(PlannerResult::Planned(logical_expr::cast(WindowFunction { fun: func_def, params }.into(), DataType::Int64)))
    }
}

/// DataFusion's own would take a blob for text, and fail on its first byte that is not UTF-8.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OctetLength(Signature);

impl ScalarUDFImpl for OctetLength {
    fn name(&self) -> &str {
        "octet_length"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match arguments {
            [argument] if !argument.is_numeric() && !argument.is_nested() => Ok(DataType::Int64),
            _ => plan_err!("octet_length takes a blob or text"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut values = call.args[0].to_array(call.number_rows)?;
        if values.data_type().is_null() {
            values = cast(&values, &DataType::Utf8)?;
        }
        Ok(ColumnarValue::Array(cast(&length(&values)?, &DataType::Int64)?))
    }
}
