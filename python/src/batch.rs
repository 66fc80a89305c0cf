//! A loader's batch as a Python dict.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::DataType;
use ferrosql_loader::{Batch, Column, Tensor};
use numpy::PyArray1;
use numpy::ndarray::ArrayView1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{IntoPyObjectExt, intern};

use crate::bytes::{BytesList, HeapAnchor};
use crate::values;

/// The base object of a NumPy array, which keeps the tensor's memory alive.
#[pyclass(frozen, module = "ferrosql._native")]
struct Memory(#[expect(dead_code, reason = "held for its memory")] Tensor);

pub struct BatchConverter {
    /// Turns a NumPy array into the framework's tensor.
    pub convert: Option<Py<PyAny>>,
    pub anchor: Arc<HeapAnchor>,
}

impl BatchConverter {
    pub fn batch<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for (name, column) in batch {
            let value = self.column(py, &name, column)?;
            dict.set_item(name, value)?;
        }
        Ok(dict)
    }

    /// A dict per row, of a batch in `Form::Separate`.
    pub fn rows<'py>(&self, py: Python<'py>, batch: Batch, count: usize) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let rows: Vec<_> = (0..count).map(|_| PyDict::new(py)).collect();
        for (name, column) in batch {
            let (values, name) = (self.column(py, &name, column)?, PyString::new(py, &name));
            rows.iter().zip(values.try_iter()?).try_for_each(|(row, value)| row.set_item(&name, value?))?;
        }
        Ok(rows)
    }

    fn column<'py>(&self, py: Python<'py>, name: &str, column: Column) -> PyResult<Bound<'py, PyAny>> {
        match column {
            Column::Tensor(tensor) => self.tensor(py, tensor),
            Column::Tensors(rows) => {
                let rows = rows.into_iter().map(|row| row.map(|tensor| self.tensor(py, tensor)).transpose());
                rows.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
            }
            Column::Blobs(blobs) => {
                let blobs = (blobs as Box<dyn Any>).downcast::<BytesList>().expect("`bytes::allocate` made them");
                self.anchor.raise(py, &blobs);
                blobs.objects.into_bound_py_any(py)
            }
            Column::Values(values) => values::list(py, values),
            Column::Json(texts) => values::parsed(py, name, &texts),
        }
    }

    fn tensor<'py>(&self, py: Python<'py>, mut tensor: Tensor) -> PyResult<Bound<'py, PyAny>> {
        let dtype = match &tensor.data_type {
            DataType::Boolean => "bool".to_owned(),
            number => number.to_string().to_lowercase(),
        };
        let (shape, bytes) = (tensor.shape.clone(), tensor.bytes_mut());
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
