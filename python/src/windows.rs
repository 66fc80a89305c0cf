//! A running query as one short feed after another.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use ferrosql_dataset::runtime::CHECK_INTERVAL;
use ferrosql_loader::{self as loader, Cuts, FeedOptions, Source, Window};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::errors::detached;
use crate::feed::{Feed, source_of};
use crate::options::feed_options;
use crate::query::Query;

type Taken<'py> = (Feed, u64, bool, Bound<'py, PyArray1<u32>>);

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Windows {
    windows: loader::Windows,
    source: Arc<Source>,
    options: FeedOptions,
}

#[pymethods]
impl Windows {
    #[new]
    fn new(
        query: &Query,
        options: &Bound<'_, PyAny>,
        seed: u64,
        start: u64,
        step_rows: u64,
        stride: u64,
    ) -> PyResult<Self> {
        let (py, options) = (options.py(), feed_options(options)?);
        detached(py, || {
            let (source, rows) = source_of(query.0.row_plan_aside(seed)?);
            let windows = loader::Windows::start(rows, Cuts { start, step_rows, stride }, source.listed_cells.clone())?;
            Ok(Self { windows, source: Arc::new(source), options })
        })
    }

    /// A feed, the position of its first row, whether it is the last, and its digests. `None` after that one, and
    /// unless it `waits` also if the next is not ready.
    fn take<'py>(&self, py: Python<'py>, waits: bool) -> PyResult<Option<Taken<'py>>> {
        let Window { list, first, is_last, digests } = loop {
            // Taking the GIL back from a busy thread costs milliseconds.
            let polled = if waits {
                detached(py, || self.windows.poll(CHECK_INTERVAL))?
            } else {
                self.windows.poll(Duration::ZERO).map_err(|error| crate::errors::exception(py, &error))?
            };
            match polled {
                Poll::Ready(Some(window)) => break window,
                Poll::Pending if waits => py.check_signals()?,
                _ => return Ok(None),
            }
        };
        let options = FeedOptions { first_row: first, ..self.options.clone() };
        let feed = detached(py, || loader::Feed::new(self.source.shared(), options, || Ok(list)))?;
        Ok(Some((Feed::wrap(py, feed, true), first, is_last, PyArray1::from_vec(py, digests))))
    }
}
