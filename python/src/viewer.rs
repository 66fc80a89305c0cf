//! What the viewer needs beyond a session: confining it, and stopping work on threads that get no Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ferrosql_dataset::runtime;
use pyo3::prelude::*;

use crate::errors::{detached, exception};
use crate::query::Query;
use crate::session::Session;

#[pyclass(frozen, module = "ferrosql._native")]
struct Stop(Arc<AtomicBool>);

#[pymethods]
impl Stop {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    fn set(&self) {
        self.0.store(true, Relaxed);
    }

    /// Calls `work`, in which native calls raise `KeyboardInterrupt` once this is set.
    fn run<'py>(&self, work: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let is_set = Arc::clone(&self.0);
        runtime::until(move || is_set.load(Relaxed), || Ok(work.call0()))
            .map_err(|error| exception(work.py(), &error))?
    }
}

/// Lets Python's own loops heed a `Stop`.
#[pyfunction]
fn check_stop(py: Python<'_>) -> PyResult<()> {
    runtime::check_stop().map_err(|error| exception(py, &error))
}

#[pyfunction]
fn confine(py: Python<'_>, session: &Session, name: &str, rows: &Query) -> PyResult<()> {
    detached(py, || session.0.confine(name, &rows.0))
}

#[pyfunction]
fn passes_on(rows: &Query, names: Vec<String>) -> bool {
    rows.0.passes_on(&names)
}

#[pyfunction]
fn as_subquery(py: Python<'_>, text: &str) -> PyResult<String> {
    detached(py, || ferrosql_provider::as_subquery(text))
}

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<crate::listing::Listing>()?;
    module.add_class::<Stop>()?;
    module.add_function(wrap_pyfunction!(check_stop, module)?)?;
    module.add_function(wrap_pyfunction!(confine, module)?)?;
    module.add_function(wrap_pyfunction!(passes_on, module)?)?;
    module.add_function(wrap_pyfunction!(as_subquery, module)?)
}
