//! The media functions as DataFusion's.

use std::hash::{Hash, Hasher};

use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use ferrosql_dataset::blob::is_reference;
use ferrosql_dataset::{Access, Error, ErrorKind, parallel};
use ferrosql_media::functions::{Call, FUNCTIONS, Failure, Function, Kind};

use crate::error::to_engine;
use crate::fetch::read_function;

/// `ferroload_read`, and the functions on media.
pub fn scalar_functions(access: &Access) -> Vec<ScalarUDF> {
    let wrap = |function| MediaFunction { function, signature: Signature::user_defined(Volatility::Immutable) };
    FUNCTIONS.iter().map(wrap).map(ScalarUDF::new_from_impl).chain([read_function(access.clone())]).collect()
}

#[derive(Debug)]
struct MediaFunction {
    function: &'static Function,
    signature: Signature,
}

impl ScalarUDFImpl for MediaFunction {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// A call converts its arguments itself, and DataFusion would bury an error from here in advice of its own.
    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        Ok(arguments.to_vec())
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        if self.function.accepts(arguments.iter()) {
            return Ok((self.function.result)());
        }
        let mut parameters = self.function.parameters.iter().zip(arguments);
        let advice = match parameters.find(|((_, kind), given)| *kind == Kind::Blob && is_reference(given)) {
            Some(_) => "; ferroload_read gives the bytes of a reference".to_owned(),
            None => format!(", not ({})", arguments.iter().map(DataType::to_string).collect::<Vec<_>>().join(", ")),
        };
        plan_err!("expected {}{advice}", self.function.usage())
    }

    fn invoke_with_args(&self, invocation: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&invocation.args)?;
        let call = Call::new(self.function, &arguments).map_err(|failure| to_engine(error_of(failure)))?;
        let threads = invocation.config_options.execution.target_partitions;
        let rows = parallel::map(0..call.rows(), threads, |row, tools| call.evaluate(row, tools).map_err(error_of));
        Ok(ColumnarValue::Array(match &rows.map_err(to_engine)?[..] {
            [] => arrow::array::new_empty_array(invocation.return_type()),
            rows => concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        }))
    }
}

fn error_of(failure: Failure) -> Error {
    match failure {
        Failure::Argument(message) => Error::argument(message),
        Failure::Decode(message) => Error::new(ErrorKind::Decode, message),
    }
}

impl PartialEq for MediaFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for MediaFunction {}

impl Hash for MediaFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
