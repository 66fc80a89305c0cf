use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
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

    /// Each one's name and type, and whether it holds numbers. Unlike `schema`, it needs no pyarrow.
    fn columns(&self) -> Vec<(String, String, bool)> {
        let about =
            |field: &Field| (field.name().clone(), field.data_type().to_string(), field.data_type().is_numeric());
        self.0.schema().fields().iter().map(|field| about(field)).collect()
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

    /// The same for printing, with each column under its position, since two may have one name.
    fn next_printable_rows(&self, py: Python<'_>) -> PyResult<Option<Rows>> {
        let batch = detached(py, || self.0.lock().next().map(|batch| printable(&batch?)).transpose())?;
        batch.map(|batch| Rows::new(py, &batch)).transpose()
    }
}

/// Dates and times become ISO text, since Python's own hold neither nanoseconds nor every year.
fn printable(batch: &RecordBatch) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (at, (field, values)) in batch.schema_ref().fields().iter().zip(batch.columns()).enumerate() {
        use DataType::{Date32, Date64, Time32, Time64, Timestamp};
        let is_moment = matches!(values.data_type(), Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..));
        let values = if is_moment { as_text(values)? } else { values.clone() };
        fields.push(field.as_ref().clone().with_name(at.to_string()).with_data_type(values.data_type().clone()));
        columns.push(values);
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &rows)?)
}

/// A cast would fail all rows for one beyond the calendar, such as DuckDB's infinity. Here that row tells the cause.
fn as_text(values: &ArrayRef) -> Result<ArrayRef> {
    let formatter = ArrayFormatter::try_new(values, &FormatOptions::new().with_display_error(true))?;
    let texts = (0..values.len()).map(|row| values.is_valid(row).then(|| formatter.value(row).to_string()));
    Ok(Arc::new(texts.collect::<StringArray>()))
}
