//! `ferroload_read`, and the two unnamed functions with which late fetch makes cells.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::physical_expr::ScalarFunctionExpr;
use ferrosql_dataset::blob::{cells_of_bytes, cells_of_references, is_reference};
use ferrosql_dataset::{Access, BlobReader};

use crate::error::to_engine;
use crate::plans::Expr;

#[derive(Debug)]
enum Conversion {
    ReferenceToBytes(Access),
    ReferenceToCell(Access, Arc<BlobReader>),
    BytesToCell,
}

#[derive(Debug)]
struct BlobFunction {
    conversion: Conversion,
    signature: Signature,
}

/// `ferroload_read`.
pub(super) fn read_function(access: Access) -> ScalarUDF {
    function(Conversion::ReferenceToBytes(access))
}

fn function(conversion: Conversion) -> ScalarUDF {
    ScalarUDF::new_from_impl(BlobFunction { conversion, signature: Signature::any(1, Volatility::Stable) })
}

fn call(conversion: Conversion, argument: Expr) -> Expr {
    let function = Arc::new(function(conversion));
    let result = Arc::new(Field::new(function.name(), DataType::LargeBinary, true));
    Arc::new(ScalarFunctionExpr::new(
        result.name(),
        Arc::clone(&function),
        vec![argument],
        result.clone(),
        Arc::default(),
    ))
}

/// Lets real bytes share a column with cells.
pub(crate) fn inline_cell(bytes: Expr) -> Expr {
    call(Conversion::BytesToCell, bytes)
}

/// If `expr` is a call of `ferroload_read`, the same as a cell that `blobs` can fetch.
pub(crate) fn cell_of_read(expr: &Expr, blobs: &Arc<BlobReader>) -> Option<Expr> {
    let read = expr.downcast_ref::<ScalarFunctionExpr>()?;
    let Conversion::ReferenceToBytes(access) = &read.fun().inner().downcast_ref::<BlobFunction>()?.conversion else {
        return None;
    };
    Some(call(Conversion::ReferenceToCell(access.clone(), Arc::clone(blobs)), Arc::clone(&read.args()[0])))
}

impl ScalarUDFImpl for BlobFunction {
    fn name(&self) -> &str {
        match self.conversion {
            Conversion::ReferenceToBytes(_) => "ferroload_read",
            Conversion::ReferenceToCell(..) => "locate",
            Conversion::BytesToCell => "inline",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match arguments {
            [argument] if is_reference(argument) || argument.is_null() => Ok(DataType::LargeBinary),
            _ => plan_err!("ferroload_read takes a blob column of read_ferroload(path, refs => true)"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let argument = call.args[0].to_array(call.number_rows)?;
        let result: ArrayRef = match &self.conversion {
            _ if argument.data_type().is_null() => arrow::array::new_null_array(&DataType::LargeBinary, argument.len()),
            Conversion::ReferenceToBytes(access) => {
                let blobs = BlobReader::default();
                let cells = cells_of_references(&argument, &blobs, access).map_err(to_engine)?;
                Arc::new(blobs.fetch(cells.as_binary()).map_err(to_engine)?)
            }
            Conversion::ReferenceToCell(access, blobs) => {
                cells_of_references(&argument, blobs, access).map_err(to_engine)?
            }
            Conversion::BytesToCell => Arc::new(cells_of_bytes(argument.as_binary())),
        };
        Ok(ColumnarValue::Array(result))
    }
}

impl PartialEq for BlobFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for BlobFunction {}

impl Hash for BlobFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
