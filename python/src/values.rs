//! Arrow values that become no tensor, as Python objects.

use std::hint::black_box;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, downcast_primitive_array};
use arrow::datatypes::*;
use ferrosql_dataset::{Error, ErrorKind};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::arrow_stream::Stream;
use crate::errors::exception;

/// Converts the value in one row, which is not NULL.
pub type Scalar = for<'py> fn(Python<'py>, &dyn Array, usize) -> PyResult<Bound<'py, PyAny>>;

fn number<'py, T>(py: Python<'py>, array: &dyn Array, row: usize) -> PyResult<Bound<'py, PyAny>>
where
    T: ArrowPrimitiveType<Native: IntoPyObject<'py>>,
{
    array.as_primitive::<T>().value(row).into_bound_py_any(py)
}

/// Loads a value into the processor's cache. Done for a row's columns in one go, the waits for memory overlap.
#[inline]
pub fn touch(array: &dyn Array, row: usize) {
    downcast_primitive_array!(
        array => _ = black_box(array.values()[row]),
        DataType::LargeBinary => _ = black_box(array.as_binary::<i64>().value_offsets()[row]),
        _ => {}
    )
}

/// For the types that need no pyarrow.
pub fn scalar(data_type: &DataType) -> Option<Scalar> {
    // A Python float would be collated into a float64 tensor.
    static FLOAT32: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    Some(match data_type {
        DataType::Int8 => |py, array, row| number::<Int8Type>(py, array, row),
        DataType::Int16 => |py, array, row| number::<Int16Type>(py, array, row),
        DataType::Int32 => |py, array, row| number::<Int32Type>(py, array, row),
        DataType::Int64 => |py, array, row| number::<Int64Type>(py, array, row),
        DataType::UInt8 => |py, array, row| number::<UInt8Type>(py, array, row),
        DataType::UInt16 => |py, array, row| number::<UInt16Type>(py, array, row),
        DataType::UInt32 => |py, array, row| number::<UInt32Type>(py, array, row),
        DataType::UInt64 => |py, array, row| number::<UInt64Type>(py, array, row),
        DataType::Float64 => |py, array, row| number::<Float64Type>(py, array, row),
        DataType::Float32 => |py, array, row| {
            FLOAT32.import(py, "numpy", "float32")?.call1((array.as_primitive::<Float32Type>().value(row),))
        },
        DataType::Boolean => |py, array, row| array.as_boolean().value(row).into_bound_py_any(py),
        DataType::Utf8 => |py, array, row| array.as_string::<i32>().value(row).into_bound_py_any(py),
        DataType::LargeUtf8 => |py, array, row| array.as_string::<i64>().value(row).into_bound_py_any(py),
        DataType::Utf8View => |py, array, row| array.as_string_view().value(row).into_bound_py_any(py),
        DataType::Binary => |py, array, row| array.as_binary::<i32>().value(row).into_bound_py_any(py),
        DataType::LargeBinary => |py, array, row| array.as_binary::<i64>().value(row).into_bound_py_any(py),
        _ => return None,
    })
}

pub fn list(py: Python<'_>, values: ArrayRef) -> PyResult<Bound<'_, PyAny>> {
    if let Some(scalar) = scalar(values.data_type()) {
        let rows = (0..values.len()).map(|row| values.is_valid(row).then(|| scalar(py, &values, row)).transpose());
        return rows.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py);
    }
    let batch = RecordBatch::try_from_iter([("values", values)]).map_err(|error| exception(py, &error.into()))?;
    let table = py.import("pyarrow")?.call_method1("table", (Stream::of_batch(batch),))?;
    table.get_item(0)?.call_method0("to_pylist")
}

/// The texts are JSON, but Python has limits of its own on depth and on digits.
pub fn parsed<'py>(py: Python<'py>, column: &str, texts: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
    let loads = py.import("json")?.getattr("loads")?;
    let parse = |text: &str| {
        loads.call1((text,)).map_err(|cause| {
            if !cause.is_instance_of::<pyo3::exceptions::PyException>(py) {
                return cause;
            }
            exception(py, &Error::new(ErrorKind::Decode, format_args!("cannot decode column '{column}': {cause}")))
        })
    };
    let rows = texts.as_string::<i64>().iter().map(|text| text.map(parse).transpose());
    rows.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
}
