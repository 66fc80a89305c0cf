//! The importers. Each gives a query, and the warnings that Python is to issue.

use ferrosql_dataset::Result;
use ferrosql_provider::{FolderOptions, Imported, SourceKind};
use pyo3::prelude::*;

use crate::errors::detached;
use crate::query::Query;
use crate::session::Session;

type WithWarnings = PyResult<(Query, Vec<String>)>;

fn import(py: Python<'_>, read: impl FnOnce() -> Result<Imported> + Send) -> WithWarnings {
    detached(py, read).map(|imported| (Query(imported.query), imported.warnings))
}

#[pyfunction]
fn read_folder(
    py: Python<'_>,
    session: &Session,
    path: &str,
    metadata: bool,
    sidecars: bool,
    raw: Vec<String>,
    skip_missing: bool,
) -> WithWarnings {
    import(py, || session.0.read_folder(path, FolderOptions { metadata, sidecars, raw, skip_missing }))
}

#[pyfunction]
fn list_tars(py: Python<'_>, session: &Session, paths: Vec<String>) -> PyResult<Vec<Vec<u8>>> {
    detached(py, || session.0.list_tars(&paths))
}

#[pyfunction]
fn survey_tars(py: Python<'_>, session: &Session, tars: Vec<Vec<u8>>, raw: Vec<String>) -> PyResult<Vec<u8>> {
    detached(py, || session.0.survey_tars(&tars, &raw))
}

#[pyfunction]
fn read_surveyed_tars(py: Python<'_>, session: &Session, surveys: Vec<Vec<u8>>, raw: Vec<String>) -> WithWarnings {
    import(py, || session.0.read_surveyed_tars(&surveys, &raw))
}

#[pyfunction]
fn read_huggingface(py: Python<'_>, session: &Session, paths: Vec<String>) -> WithWarnings {
    import(py, || session.0.read_huggingface(&paths))
}

#[pyfunction]
fn source_kind(py: Python<'_>, session: &Session, paths: Vec<String>) -> PyResult<&'static str> {
    detached(py, || session.0.source_kind(&paths)).map(SourceKind::name)
}

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_folder, module)?)?;
    module.add_function(wrap_pyfunction!(list_tars, module)?)?;
    module.add_function(wrap_pyfunction!(survey_tars, module)?)?;
    module.add_function(wrap_pyfunction!(read_surveyed_tars, module)?)?;
    module.add_function(wrap_pyfunction!(read_huggingface, module)?)?;
    module.add_function(wrap_pyfunction!(source_kind, module)?)
}
