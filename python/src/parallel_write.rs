//! One write by many processes. What passes between them is bytes.

use arrow::array::RecordBatchReader;
use ferrosql_dataset as dataset;
use pyo3::prelude::*;

use crate::arrow_stream;
use crate::errors::detached;
use crate::query::Query;
use crate::session::Session;
use crate::slot::Slot;
use crate::writing::Options;

#[pyfunction]
fn already_committed(py: Python<'_>, path: &str, session: &Session, options: Options) -> PyResult<Option<u64>> {
    let access = session.0.access();
    detached(py, || dataset::Writer::already_committed(&access.locate(path)?, &options.under(access.clone(), None)?))
}

#[pyclass(frozen, module = "ferrosql._native")]
struct ParallelWrite(Slot<dataset::ParallelWrite>);

#[pymethods]
impl ParallelWrite {
    /// `sources` are the queries that the rows come from, as far as they are known.
    #[new]
    fn new(py: Python<'_>, path: &str, session: &Session, options: Options, sources: Vec<Py<Query>>) -> PyResult<Self> {
        let access = session.0.access();
        detached(py, || {
            let (root, mut options) = (access.locate(path)?, options.under(access.clone(), None)?);
            sources.iter().try_for_each(|source| source.get().0.note_read_version(&root, &mut options))?;
            Ok(Self(Slot::new(dataset::ParallelWrite::start(&root, options)?)))
        })
    }

    #[getter]
    fn root(&self, py: Python<'_>) -> PyResult<String> {
        self.0.with(py, |write| Ok(write.root().to_string()))
    }

    fn orders(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.0.with(py, |write| write.orders())
    }

    fn add_stage(&self, py: Python<'_>, receipt: &[u8]) -> PyResult<()> {
        self.0.with(py, |write| write.add_stage(receipt))
    }

    fn index_tasks(&self, py: Python<'_>) -> PyResult<Vec<Vec<u8>>> {
        self.0.with(py, |write| write.index_tasks())
    }

    fn add_index(&self, py: Python<'_>, receipt: &[u8]) -> PyResult<()> {
        self.0.with(py, |write| write.add_index(receipt))
    }

    fn commit(&self, py: Python<'_>) -> PyResult<u64> {
        self.0.end(py, |write| write.commit())
    }

    /// Removes the files whose receipts it has, unless they are committed.
    fn abandon(&self, py: Python<'_>) {
        self.0.abandon(py);
    }
}

#[pyclass(frozen, module = "ferrosql._native")]
struct Stager(Slot<dataset::Stager>);

#[pymethods]
impl Stager {
    #[new]
    fn new(py: Python<'_>, orders: &[u8], session: &Session) -> PyResult<Self> {
        detached(py, || dataset::Stager::new(orders, session.0.access())).map(|stager| Self(Slot::new(stager)))
    }

    fn write(&self, py: Python<'_>, rows: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut batches = arrow_stream::import(rows)?;
        self.0.with(py, |stager| {
            stager.declare(&batches.schema())?;
            batches.try_for_each(|batch| stager.write(&batch?))
        })
    }

    fn write_query(&self, py: Python<'_>, query: &Query) -> PyResult<()> {
        self.0.with(py, |stager| query.0.stage(stager))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.0.end(py, |write| write.finish())
    }

    /// Removes what has been written, unless it has finished.
    fn abandon(&self, py: Python<'_>) {
        self.0.abandon(py);
    }
}

#[pyfunction]
fn write_index(py: Python<'_>, task: &[u8], session: &Session) -> PyResult<Vec<u8>> {
    detached(py, || dataset::write_index(task, session.0.access()))
}

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(already_committed, module)?)?;
    module.add_function(wrap_pyfunction!(write_index, module)?)?;
    module.add_class::<ParallelWrite>()?;
    module.add_class::<Stager>()
}
