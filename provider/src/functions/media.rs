//! The media functions as DataFusion's.

use std::hash::{Hash, Hasher};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use ferrosql_dataset::blob::{cells_of_references, is_reference};
use ferrosql_dataset::{Access, BlobReader, Error, ErrorKind, parallel};
use ferrosql_media::functions::{Body, Call, FUNCTIONS, Failure, Function, Kind};

use crate::error::to_engine;

pub(super) fn all(access: &Access) -> impl Iterator<Item = ScalarUDF> {
    let signature = || Signature::user_defined(Volatility::Immutable);
    FUNCTIONS
        .iter()
        .map(move |function| MediaFunction { function, access: access.clone(), signature: signature() }.into())
}

pub(crate) fn media_function(function: &ScalarUDF) -> Option<&'static Function> {
    function.inner().downcast_ref::<MediaFunction>().map(|media| media.function)
}

/// A media function that makes a small value of a blob, and cannot fail.
pub(crate) fn measuring_function(function: &ScalarUDF) -> Option<&'static Function> {
    media_function(function).filter(|function| !matches!(function.body, Body::Conversion { .. }))
}

#[derive(Debug)]
struct MediaFunction {
    function: &'static Function,
    access: Access,
    signature: Signature,
}

impl MediaFunction {
    fn takes_reference(&self, argument: &DataType) -> bool {
        self.function.reads_header() && is_reference(argument)
    }

    fn rows(&self, arguments: &[ArrayRef], threads: usize) -> ferrosql_dataset::Result<Vec<Option<ArrayRef>>> {
        if self.takes_reference(arguments[0].data_type()) {
            let blobs = BlobReader::default();
            let cells = cells_of_references(&arguments[0], &blobs, &self.access)?;
            return blobs.inspect(cells.as_binary(), threads, |blob| self.function.probe(blob));
        }
        let call = Call::new(self.function, arguments).map_err(error_of)?;
        parallel::map(0..call.rows(), threads, |row, tools| call.evaluate(row, tools).map(Some).map_err(error_of))
    }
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
        if self.function.accepts(arguments.iter()) || matches!(arguments, [only] if self.takes_reference(only)) {
            self.function.expect();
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
        let rows = self.rows(&arguments, invocation.config_options.execution.target_partitions).map_err(to_engine)?;
        Ok(ColumnarValue::Array(self.function.column(rows.iter().map(Option::as_ref))?))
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
