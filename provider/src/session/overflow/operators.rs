//! `+`, `-` and `*` on integers, as a function that fails on overflow.

use std::sync::Arc;

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

/// A chain of operators becomes one call, because planning nested calls takes cubic time.
pub(super) fn checked(left: Expr, operator: Operator, right: Expr) -> Expr {
    let (mut operators, mut operands) = match left {
        Expr::ScalarFunction(call) if call.func.inner().is::<Chain>() => {
            (call.func.inner().downcast_ref().map_or(Vec::new(), |chain: &Chain| chain.operators.clone()), call.args)
        }
        other => (Vec::new(), vec![other]),
    };
    operators.push(operator);
    operands.push(right);
    let name = format!("checked[{}]", operators.iter().map(Operator::to_string).collect::<String>());
    let signature = Signature::variadic_any(Volatility::Immutable);
    ScalarUDF::new_from_impl(Chain { name, operators, signature }).call(operands)
}

/// Applies its operators from left to right.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Chain {
    name: String,
    operators: Vec<Operator>,
    signature: Signature,
}

impl ScalarUDFImpl for Chain {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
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
        let step = |left, (operator, right): (&Operator, _)| match operator {
            Operator::Plus => apply(&left, right, numeric::add),
            Operator::Minus => apply(&left, right, numeric::sub),
            _ => apply(&left, right, numeric::mul),
        };
        let result = self.operators.iter().zip(&call.args[1..]).try_fold(call.args[0].clone(), step);
        result.map_err(|error| match error {
            DataFusionError::ArrowError(ref cause, _) if let ArrowError::ArithmeticOverflow(what) = &**cause => {
                exec_datafusion_err!("{what} as {}; cast one side to a wider type", call.return_field.data_type())
            }
            other => other,
        })
    }
}
