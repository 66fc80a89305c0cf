use arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::common::ScalarValue;
use ferrosql_dataset::Result;
use ferrosql_provider::{self as provider, Effect, Params, Pin, SessionOptions, from_engine};
use pyo3::prelude::*;

use crate::arrow_stream;
use crate::errors::{check_signals, detached};
use crate::query::Query;
use crate::storage::Storage;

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

type PinParts = (String, String, u64, String);
/// The result, where its datasets were found, its effect, the table that the effect is on, and warnings.
type Planned = (Query, Vec<PinParts>, &'static str, String, Vec<String>);

fn parts(provider::Planned { query, pins, effect, warnings }: provider::Planned) -> Planned {
    let (effect, table) = match effect {
        Effect::Reads => ("reads", String::new()),
        Effect::Creates(table) => ("creates", table),
        Effect::Inserts(table) => ("inserts", table),
        Effect::Alters(table) => ("alters", table),
        Effect::Configures => ("configures", String::new()),
        Effect::Other => ("other", String::new()),
    };
    (
        Query(query),
        pins.into_iter().map(|pin| (pin.request, pin.root, pin.version, pin.short_name)).collect(),
        effect,
        table,
        warnings,
    )
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python<'_>,
        threads: Option<usize>,
        memory_limit: Option<usize>,
        allow_roots: Vec<String>,
        storage: Storage,
    ) -> PyResult<Self> {
        detached(py, || {
            let (storage, interrupt) = (storage.try_into()?, Some(check_signals as _));
            provider::Session::new(SessionOptions { threads, memory_limit, allow_roots, storage, interrupt }).map(Self)
        })
    }

    fn sql(
        &self,
        py: Python<'_>,
        text: &str,
        params: Option<&Bound<'_, PyAny>>,
        pins: Vec<PinParts>,
    ) -> PyResult<Planned> {
        let params = params.map(arrow_stream::import).transpose()?;
        let pins =
            pins.into_iter().map(|(request, root, version, short_name)| Pin { request, root, version, short_name });
        detached(py, || self.0.plan(text, params.map(params_of).transpose()?.unwrap_or_default(), pins.collect()))
            .map(parts)
    }

    fn read_dataset(&self, py: Python<'_>, path: &str) -> PyResult<Planned> {
        detached(py, || self.0.read_dataset(path)).map(parts)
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
