//! Tables that Python reads, such as HDF5 files.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use ferrosql_dataset::{Error, ErrorKind, Result, batch_with_rows};
use ferrosql_provider::Scanned;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::arrow_stream;
use crate::errors::{detached, from_python};
use crate::query::Query;
use crate::session::Session;

/// Takes only the schema of `rows`. `scan(columns)` yields each batch after its number of rows.
#[pyfunction]
pub fn read_scanned(
    session: &Session,
    kind: String,
    rows: &Bound<'_, PyAny>,
    identity: Option<(String, u64)>,
    scan: Py<PyAny>,
) -> PyResult<Query> {
    let (schema, scan) = (arrow_stream::import(rows)?.schema(), Arc::new(scan));
    let scan = Arc::new(move |columns, schema| {
        Box::new(Running { scan: Arc::clone(&scan), columns, schema, batches: None }) as _
    });
    detached(rows.py(), || session.0.read_scanned(Scanned { kind, schema, identity, scan })).map(Query)
}

struct Running {
    scan: Arc<Py<PyAny>>,
    columns: Vec<usize>,
    schema: SchemaRef,
    batches: Option<Py<PyIterator>>,
}

impl Running {
    fn advance(&mut self, py: Python<'_>) -> PyResult<Option<Result<RecordBatch>>> {
        let batches = match &mut self.batches {
            Some(batches) => batches,
            none => none.insert(self.scan.bind(py).call1((self.columns.clone(),))?.try_iter()?.unbind()),
        };
        let Some(next) = batches.bind(py).clone().next().transpose()? else { return Ok(None) };
        let (rows, batch): (usize, Bound<'_, PyAny>) = next.extract()?;
        let batch = if self.columns.is_empty() { None } else { arrow_stream::import(&batch)?.next() };
        let batch = batch.transpose().and_then(|batch| {
            let arrays = batch.map(|batch| batch.columns().to_vec()).unwrap_or_default();
            batch_with_rows(Arc::clone(&self.schema), arrays, rows)
        });
        Ok(Some(batch.map_err(Error::from)))
    }
}

impl Iterator for Running {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Python::try_attach(|py| self.advance(py).unwrap_or_else(|error| Some(Err(from_python(py, error)))))
            .unwrap_or_else(|| Some(Err(Error::new(ErrorKind::Interrupted, "Python is ending"))))
    }
}

/// A scan that is given up closes its file at once, and not when Python is next called.
impl Drop for Running {
    fn drop(&mut self) {
        if let Some(batches) = self.batches.take() {
            Python::try_attach(|py| batches.drop_ref(py));
        }
    }
}
