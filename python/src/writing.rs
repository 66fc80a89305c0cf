use arrow::array::RecordBatchReader;
use ferrosql_dataset::{self as dataset, Access, Result, WriteOptions};
use pyo3::prelude::*;

use crate::arrow_stream;
use crate::errors::detached;
use crate::progress::progress;
use crate::query::Query;
use crate::session::Session;
use crate::slot::Slot;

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
    #[pyo3(default)]
    read_version: Option<u64>,
}

impl Options {
    pub fn under(self, access: Access, report: Option<Py<PyAny>>) -> Result<WriteOptions> {
        let Self { mode, layer, key, link, pin, commit_id, read_version } = self;
        Ok(WriteOptions {
            mode: mode.parse()?,
            layer,
            key,
            link,
            pin,
            commit_id,
            read_version,
            access,
            progress: progress(report),
            ..WriteOptions::default()
        })
    }
}

#[pyfunction]
pub fn write(
    py: Python<'_>,
    query: &Query,
    path: &str,
    session: Option<&Session>,
    options: Options,
    report: Option<Py<PyAny>>,
) -> PyResult<u64> {
    let access = session.map_or_else(|| query.0.access(), |session| session.0.access().clone());
    detached(py, || Ok(query.0.write(path, options.under(access, report)?)?.version))
}

/// For rows that Python makes as it goes.
#[pyclass(frozen, module = "ferrosql._native")]
pub struct Writer(Slot<dataset::Writer>);

#[pymethods]
impl Writer {
    /// Takes only the schema of `rows`.
    #[new]
    fn new(py: Python<'_>, path: &str, session: &Session, rows: &Bound<'_, PyAny>, options: Options) -> PyResult<Self> {
        let (schema, access) = (arrow_stream::import(rows)?.schema(), session.0.access());
        let writer = detached(py, || {
            dataset::Writer::start(&access.locate(path)?, &schema, options.under(access.clone(), None)?)
        })?;
        Ok(Self(Slot::new(writer)))
    }

    fn write(&self, py: Python<'_>, rows: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut batches = arrow_stream::import(rows)?;
        self.0.with(py, |writer| batches.try_for_each(|batch| writer.write(&batch?)))
    }

    fn commit(&self, py: Python<'_>) -> PyResult<u64> {
        self.0.end(py, |write| write.commit())
    }

    /// Removes what has been written, unless it is committed.
    fn abandon(&self, py: Python<'_>) {
        self.0.abandon(py);
    }
}
