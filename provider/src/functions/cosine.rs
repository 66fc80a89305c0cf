//! `cosine_distance`, in place of DataFusion's own, which copies both lists as doubles and adds them one by one.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use ferrosql_dataset::Error;
use ferrosql_media::search::{COSINE_DISTANCE, cosine_distances, is_vector};

use crate::error::to_engine;

pub(super) fn cosine_distance() -> ScalarUDF {
    ScalarUDF::new_from_impl(CosineDistance(Signature::user_defined(Volatility::Immutable)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CosineDistance(Signature);

impl ScalarUDFImpl for CosineDistance {
    fn name(&self) -> &str {
        COSINE_DISTANCE
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        Ok(arguments.to_vec())
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        if arguments.len() == 2 && arguments.iter().all(is_vector) {
            return Ok(DataType::Float64);
        }
        let given: Vec<String> = arguments.iter().map(DataType::to_string).collect();
        plan_err!("{COSINE_DISTANCE} takes two lists of numbers, not ({})", given.join(", "))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let array = |argument: &ColumnarValue| match argument {
            ColumnarValue::Array(array) => Ok(Arc::clone(array)),
            ColumnarValue::Scalar(constant) => constant.to_array(),
        };
        let distances = cosine_distances(&array(&call.args[0])?, &array(&call.args[1])?, call.number_rows);
        Ok(ColumnarValue::Array(Arc::new(distances.map_err(|cause| to_engine(Error::argument(cause)))?)))
    }
}
