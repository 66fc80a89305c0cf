use arrow::array::RecordBatchReader;
use ferrosql_dataset::{self as dataset, Error, Location, Result, WriteOptions};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::arrow_stream;
use crate::errors::detached;
use crate::progress::progress;
use crate::query::Query;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    mode: String,
    layer: Option<String>,
    #[pyo3(default)]
    key: Option<String>,
    #[pyo3(default)]
    link: bool,
    #[pyo3(default)]
    pin: bool,
    #[pyo3(default)]
    commit_id: Option<String>,
}

impl Options {
    fn reporting_to(self, report: Option<Py<PyAny>>) -> Result<WriteOptions> {
        let Self { mode, layer, key, link, pin, commit_id } = self;
        Ok(WriteOptions {
            mode: mode.parse()?,
            layer,
            key,
            link,
            pin,
            commit_id,
            progress: progress(report),
            ..WriteOptions::default()
        })
    }
}

#[pyfunction]
pub fn write(py: Python<'_>, query: &Query, path: &str, options: Options, report: Option<Py<PyAny>>) -> PyResult<u64> {
    detached(py, || Ok(query.0.write(path, options.reporting_to(report)?)?.version))
}

/// For rows that Python makes as it goes.
#[pyclass(frozen, module = "ferrosql._native")]
pub struct Writer(Mutex<Option<dataset::Writer>>);

fn ended() -> Error {
    Error::argument("the write has ended")
}

#[pymethods]
impl Writer {
    /// Takes only the schema of `rows`.
    #[new]
    fn new(py: Python<'_>, path: &str, rows: &Bound<'_, PyAny>, options: Options) -> PyResult<Self> {
        let schema = arrow_stream::import(rows)?.schema();
        let writer =
            detached(py, || dataset::Writer::start(&Location::parse(path)?, &schema, options.reporting_to(None)?))?;
        Ok(Self(Mutex::new(Some(writer))))
    }

    fn write(&self, py: Python<'_>, rows: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut batches = arrow_stream::import(rows)?;
        detached(py, || batches.try_for_each(|batch| self.0.lock().as_mut().ok_or_else(ended)?.write(&batch?)))
    }

    fn commit(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || self.0.lock().take().ok_or_else(ended)?.commit())
    }

    /// Removes what has been written, unless it is committed.
    fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(self.0.lock().take()));
    }
}
