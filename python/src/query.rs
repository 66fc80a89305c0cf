use ferrosql_dataset::Result;
use ferrosql_provider as provider;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::arrow_stream::Stream;
use crate::capsules::DataFusionTable;
use crate::errors::detached;
use crate::rows::Rows;

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Query(pub provider::Query);

#[pymethods]
impl Query {
    /// A stream of no batches.
    fn schema(&self) -> Stream {
        Stream::new(self.0.schema(), [])
    }

    fn table(&self, py: Python<'_>) -> PyResult<DataFusionTable> {
        detached(py, || self.0.table()).map(DataFusionTable)
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.0.explain())
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || self.0.count())
    }

    /// If it reads files and nothing else: their format, number and size, and their rows if they record those.
    fn files(&self) -> Option<(&'static str, usize, u64, Option<u64>)> {
        self.0.files().map(|files| (files.format, files.count, files.bytes, files.rows))
    }

    fn stream_key(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        detached(py, || self.0.stream_key())
    }

    fn split(
        &self,
        py: Python<'_>,
        test: f64,
        stratify: Option<String>,
        group: Option<String>,
        seed: u64,
    ) -> PyResult<(Self, Self)> {
        let (train, test) = detached(py, || self.0.split(&provider::SplitOptions { test, stratify, group, seed }))?;
        Ok((Self(train), Self(test)))
    }

    fn near_duplicates(&self, py: Python<'_>, column: &str, max_distance: u32, name: &str) -> PyResult<Self> {
        detached(py, || self.0.near_duplicates(column, max_distance, name)).map(Self)
    }

    /// Runs to the end first, so that an error keeps its class.
    fn collect(&self, py: Python<'_>) -> PyResult<Stream> {
        detached(py, || {
            let batches = self.0.batches()?;
            Ok(Stream::new(batches.schema(), batches.collect::<Result<Vec<_>>>()?.into_iter().map(Ok)))
        })
    }

    fn stream(&self, py: Python<'_>) -> PyResult<Stream> {
        detached(py, || self.0.batches().map(|batches| Stream::new(batches.schema(), batches)))
    }

    fn batches(&self, py: Python<'_>) -> PyResult<Batches> {
        detached(py, || self.0.batches()).map(|batches| Batches(Mutex::new(batches)))
    }
}

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Batches(Mutex<provider::Batches>);

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Stream>> {
        detached(py, || Ok(self.0.lock().next().transpose()?.map(Stream::of_batch)))
    }

    /// The next batch as dicts.
    fn next_rows(&self, py: Python<'_>) -> PyResult<Option<Rows>> {
        detached(py, || self.0.lock().next().transpose())?.map(|batch| Rows::new(py, &batch)).transpose()
    }
}
