//! A query in pieces, for the workers of a cluster.

use ferrosql_dataset::{self as dataset, Access};
use ferrosql_provider::{self as provider, Shipment};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::detached;
use crate::query::Query;
use crate::session::Session;

/// The tasks to aim at, the least weight of one, and the user's own number of rows for each.
type Sizing = (u64, u64, Option<u64>);
/// Its start and its end, its rows where they are known, and about its bytes.
type Span = (u64, u64, Option<u64>, u64);

fn sizing((tasks, least_bytes, rows): Sizing) -> dataset::Sizing {
    dataset::Sizing { tasks, least_bytes, rows }
}

#[pyfunction]
fn spans(py: Python<'_>, query: &Query, sized: Sizing) -> PyResult<Option<Vec<Span>>> {
    let is_exact = query.0.keeps_every_row();
    let parts =
        |span: dataset::Span| (span.range.start, span.range.end, is_exact.then_some(span.rows), span.blob_bytes);
    detached(py, || Ok(query.0.spans(&sizing(sized))?.map(|spans| spans.into_iter().map(parts).collect())))
}

#[pyfunction]
fn within(py: Python<'_>, query: &Query, start: u64, end: u64) -> PyResult<Query> {
    detached(py, || query.0.within(start..end)).map(Query)
}

#[pyfunction]
fn imported(py: Python<'_>, query: &Query) -> PyResult<Option<Query>> {
    detached(py, || Ok(query.0.imported()?.map(Query)))
}

#[pyfunction]
fn select(py: Python<'_>, query: &Query, names: Vec<String>) -> PyResult<Query> {
    detached(py, || query.0.select(&names)).map(Query)
}

#[pyfunction]
fn head(py: Python<'_>, query: &Query, rows: usize) -> PyResult<Query> {
    detached(py, || query.0.head(rows)).map(Query)
}

#[pyfunction]
fn skip(py: Python<'_>, query: &Query, rows: usize) -> PyResult<Query> {
    detached(py, || query.0.skip(rows)).map(Query)
}

#[pyfunction]
fn with_references_read(py: Python<'_>, query: &Query) -> PyResult<Query> {
    detached(py, || query.0.with_references_read()).map(Query)
}

#[pyfunction]
fn for_shipping(py: Python<'_>, query: &Query) -> PyResult<Query> {
    detached(py, || query.0.for_shipping()).map(Query)
}

#[pyfunction]
fn opened_roots() -> Vec<String> {
    Access::opened_roots()
}

#[pyfunction]
fn share_opened(py: Python<'_>, session: &Session, roots: Vec<String>) {
    py.detach(|| session.0.access().share_opened(&roots));
}

#[pyclass(frozen, module = "ferrosql._native")]
struct Parcels(Mutex<provider::Parcels>);

#[pymethods]
impl Parcels {
    #[new]
    fn new(py: Python<'_>, query: &Query, sized: Sizing, seed: u64) -> PyResult<Self> {
        detached(py, || query.0.parcels(sizing(sized), seed)).map(|parcels| Self(Mutex::new(parcels)))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Parcel>> {
        detached(py, || Ok(self.0.lock().next().transpose()?.map(Parcel)))
    }
}

#[pyclass(frozen, module = "ferrosql._native")]
struct Parcel(provider::Parcel);

#[pymethods]
impl Parcel {
    #[staticmethod]
    fn unpack(py: Python<'_>, shipment: Shipment, query: Option<&Query>, seed: u64) -> PyResult<Self> {
        detached(py, || provider::Parcel::unpack(&shipment, query.map(|query| &query.0), seed)).map(Self)
    }

    fn pack(&self, py: Python<'_>) -> PyResult<Shipment> {
        detached(py, || self.0.pack())
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    #[getter]
    fn size(&self) -> u64 {
        self.0.bytes
    }

    #[getter]
    fn needs_query(&self) -> bool {
        self.0.needs_query()
    }

    fn finished(&self, py: Python<'_>) -> PyResult<Self> {
        detached(py, || self.0.finished()).map(Self)
    }

    fn query(&self, py: Python<'_>, session: &Session) -> PyResult<Query> {
        detached(py, || session.0.read_parcel(&self.0)).map(Query)
    }
}

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(spans, module)?)?;
    module.add_function(wrap_pyfunction!(within, module)?)?;
    module.add_function(wrap_pyfunction!(imported, module)?)?;
    module.add_function(wrap_pyfunction!(select, module)?)?;
    module.add_function(wrap_pyfunction!(head, module)?)?;
    module.add_function(wrap_pyfunction!(skip, module)?)?;
    module.add_function(wrap_pyfunction!(with_references_read, module)?)?;
    module.add_function(wrap_pyfunction!(for_shipping, module)?)?;
    module.add_function(wrap_pyfunction!(opened_roots, module)?)?;
    module.add_function(wrap_pyfunction!(share_opened, module)?)?;
    module.add_class::<Parcels>()?;
    module.add_class::<Parcel>()
}
