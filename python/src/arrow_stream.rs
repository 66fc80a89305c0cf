//! Arrow data to and from Python, by the C stream interface.

use std::ffi::CStr;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use ferrosql_dataset::{Error, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::exception;

const CAPSULE_NAME: &CStr = c"arrow_array_stream";

/// Batches that any Arrow library can take, once.
#[pyclass(frozen, module = "ferrosql._native")]
pub struct Stream(Mutex<Option<FFI_ArrowArrayStream>>);

impl Stream {
    pub fn new(
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch>, IntoIter: Send + 'static>,
    ) -> Self {
        // The interface passes an error as a C string.
        let portable = |error: Error| ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into());
        let batches = batches.into_iter().map(move |batch| batch.map_err(portable));
        Self(Mutex::new(Some(FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema))))))
    }

    pub fn of_batch(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), [Ok(batch)])
    }
}

#[pymethods]
impl Stream {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer decline to convert.
        drop(requested_schema);
        let stream =
            self.0.lock().take().ok_or_else(|| exception(py, &Error::argument("the stream has been read already")))?;
        PyCapsule::new_with_value(py, stream, CAPSULE_NAME)
    }
}

pub fn import(source: &Bound<'_, PyAny>) -> PyResult<ArrowArrayStreamReader> {
    let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(CAPSULE_NAME))?;
    // SAFETY: by the protocol, a capsule of this name holds a stream, which its consumer moves out.
    let reader = unsafe { ArrowArrayStreamReader::from_raw(pointer.as_ptr().cast()) };
    reader.map_err(|error| exception(source.py(), &error.into()))
}
