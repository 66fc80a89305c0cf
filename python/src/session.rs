use arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::common::ScalarValue;
use ferrosql_dataset::Result;
use ferrosql_provider::{self as provider, Params, SessionOptions, from_engine};
use pyo3::prelude::*;

use crate::arrow_stream;
use crate::errors::{check_signals, detached};
use crate::query::Query;

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Session(pub provider::Session);

/// From a table of one row, with a column for each value.
fn params_of(table: impl RecordBatchReader) -> Result<Params> {
    let mut params = Params::new();
    for row in table {
        let row = row?;
        for (field, column) in row.schema_ref().fields().iter().zip(row.columns()) {
            params.insert(field.name().clone(), ScalarValue::try_from_array(column, 0).map_err(from_engine)?);
        }
    }
    Ok(params)
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python<'_>,
        threads: Option<usize>,
        memory_limit: Option<usize>,
        allow_roots: Vec<String>,
    ) -> PyResult<Self> {
        let options = SessionOptions { threads, memory_limit, allow_roots, interrupt: Some(check_signals) };
        detached(py, || provider::Session::new(options)).map(Self)
    }

    fn sql(&self, py: Python<'_>, text: &str, params: Option<&Bound<'_, PyAny>>) -> PyResult<Query> {
        let params = params.map(arrow_stream::import).transpose()?;
        detached(py, || self.0.sql(text, params.map(params_of).transpose()?.unwrap_or_default())).map(Query)
    }

    fn read_dataset(&self, py: Python<'_>, path: &str) -> PyResult<Query> {
        detached(py, || self.0.read_dataset(path)).map(Query)
    }

    fn read_table(&self, py: Python<'_>, source: &Bound<'_, PyAny>) -> PyResult<Query> {
        let reader = arrow_stream::import(source)?;
        let read = || self.0.read_batches(reader.schema(), reader.collect::<Result<Vec<RecordBatch>, _>>()?);
        detached(py, read).map(Query)
    }

    fn read_stream(&self, py: Python<'_>, source: &Bound<'_, PyAny>) -> PyResult<Query> {
        let reader = arrow_stream::import(source)?;
        detached(py, || self.0.read_stream(Box::new(reader))).map(Query)
    }

    fn register(&self, py: Python<'_>, name: &str, query: &Query) -> PyResult<()> {
        detached(py, || self.0.register(name, &query.0))
    }
}
