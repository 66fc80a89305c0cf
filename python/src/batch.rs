//! A loader's batch as a Python dict.

use std::any::Any;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use ferrosql_loader::{Batch, Column, Tensor};
use numpy::PyArray1;
use numpy::ndarray::ArrayView1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use pyo3::{IntoPyObjectExt, intern};

use crate::arrow_stream::Stream;
use crate::bytes::BytesList;
use crate::errors::exception;

/// The base object of a NumPy array, which keeps the tensor's memory alive.
#[pyclass(frozen, module = "ferrosql._native")]
struct Memory(#[expect(dead_code, reason = "held for its memory")] Tensor);

pub struct BatchConverter {
    pub convert: Option<Py<PyAny>>,
}

impl BatchConverter {
    pub fn batch<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for (name, column) in batch {
            let value = match column {
                Column::Tensor(tensor) => self.tensor(py, tensor)?,
                Column::Tensors(rows) => {
                    let rows = rows.into_iter().map(|row| row.map(|tensor| self.tensor(py, tensor)).transpose());
                    rows.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?
                }
                Column::Blobs(blobs) => {
                    let blobs = (blobs as Box<dyn Any>).downcast::<BytesList>().expect("`bytes::allocate` made them");
                    blobs.objects.into_bound_py_any(py)?
                }
                Column::Values(values) => list(py, values)?,
            };
            dict.set_item(name, value)?;
        }
        Ok(dict)
    }

    fn tensor<'py>(&self, py: Python<'py>, mut tensor: Tensor) -> PyResult<Bound<'py, PyAny>> {
        let dtype = match &tensor.data_type {
            DataType::Boolean => "bool".to_owned(),
            number => number.to_string().to_lowercase(),
        };
        let (shape, bytes) = (std::mem::take(&mut tensor.shape), tensor.bytes_mut());
        let (start, length) = (bytes.as_mut_ptr(), bytes.len());
        let memory = Bound::new(py, Memory(tensor))?.into_any();
        // SAFETY: `memory` owns the bytes, never touches them, and becomes the array's base.
        let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from_shape_ptr(length, start), memory) };
        let array =
            array.call_method1(intern!(py, "view"), (dtype,))?.call_method1(intern!(py, "reshape"), (shape,))?;
        match &self.convert {
            Some(convert) => convert.bind(py).call1((array,)),
            None => Ok(array),
        }
    }
}

fn list(py: Python<'_>, values: ArrayRef) -> PyResult<Bound<'_, PyAny>> {
    match values.data_type() {
        DataType::Utf8 => Ok(PyList::new(py, values.as_string::<i32>())?.into_any()),
        DataType::LargeBinary => Ok(PyList::new(py, values.as_binary::<i64>())?.into_any()),
        _ => {
            let batch =
                RecordBatch::try_from_iter([("values", values)]).map_err(|error| exception(py, &error.into()))?;
            let table = py.import("pyarrow")?.call_method1("table", (Stream::of_batch(batch),))?;
            table.get_item(0)?.call_method0("to_pylist")
        }
    }
}
