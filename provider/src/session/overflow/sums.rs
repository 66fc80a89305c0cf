//! Integers are summed in 128 bits, and the sum is refused if it does not fit its own type.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type, UInt64Type};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, Projection, Volatility, create_udf};

const WIDE: DataType = DataType::Decimal128(38, 0);

/// Arrow's cast checks each value, and takes several times as long as the sum.
pub(super) fn widened(summed: Expr, narrow: DataType) -> Expr {
    let widen = |arguments: &[ColumnarValue]| {
        let values = arguments[0].to_array(1)?;
        let wide = match values.as_primitive_opt::<UInt64Type>() {
            Some(unsigned) => unsigned.unary::<_, Decimal128Type>(i128::from),
            None => values.as_primitive::<Int64Type>().unary(i128::from),
        };
        Ok(ColumnarValue::Array(Arc::new(wide.with_data_type(WIDE)) as ArrayRef))
    };
    create_udf("widen", vec![narrow], WIDE, Volatility::Immutable, Arc::new(widen)).call(vec![summed])
}

fn narrowed(sum: Expr, field: &Field) -> Expr {
    let (name, target) = (field.name().clone(), field.data_type().clone());
    let narrow = move |arguments: &[ColumnarValue]| {
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(&arguments[0].to_array(1)?, &target, &strictly).map(ColumnarValue::Array).map_err(|_| {
            exec_datafusion_err!(
                "Overflow happened on: {name} as {target}; cast the values to a wider type, such as DOUBLE"
            )
        })
    };
    create_udf("narrow", vec![WIDE], field.data_type().clone(), Volatility::Immutable, Arc::new(narrow)).call(vec![sum])
}

/// Gives the sums that were widened in `plan` the types that its schema still has, and the rest of the query expects.
pub(super) fn narrow_sums(plan: LogicalPlan) -> Result<LogicalPlan> {
    let expected = Arc::clone(plan.schema());
    let plan = plan.recompute_schema()?;
    let pairs = || expected.iter().zip(plan.schema().fields());
    if pairs().all(|((_, field), found)| field.data_type() == found.data_type()) {
        return Ok(plan);
    }
    let columns = pairs().map(|((table, field), found)| match Expr::from((table, field)) {
        column if field.data_type() == found.data_type() => column,
        sum => narrowed(sum, field).alias_qualified(table.cloned(), field.name()),
    });
    Projection::try_new(columns.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}
