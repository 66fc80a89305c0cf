//! One epoch of a loader, as a Python iterator.

use std::task::Poll;

use ferrosql_dataset::Error;
use ferrosql_dataset::runtime::CHECK_INTERVAL;
use ferrosql_loader::{self as loader, Delivery, EpochOptions, Shuffle};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::batch::BatchConverter;
use crate::errors::exception;
use crate::feed::Feed;

/// Rows, start, batch size, ranks and `drop_last`.
type Schedule = (u64, u64, u64, u64, bool);

fn schedule((rows, start, batch_size, ranks, drop_last): Schedule) -> loader::Schedule {
    loader::Schedule { rows, start, batch_size: batch_size.max(1), ranks: ranks.max(1), drop_last }
}

#[pyfunction]
pub fn count_steps(of: Schedule) -> u64 {
    schedule(of).steps()
}

#[pyfunction]
pub fn count_cores() -> usize {
    ferrosql_dataset::runtime::cores()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    seed: u64,
    number: u64,
    shuffle: bool,
    in_blocks: bool,
    schedule: Schedule,
    rank: u64,
    first_step: u64,
    stride: usize,
    threads: usize,
}

/// The batch unless it has no rows, its rows, whether they are repeats, the skipped rows, its step and the next position.
type Step<'py> = (Option<Bound<'py, PyDict>>, usize, bool, Vec<(u64, String)>, u64, u64);

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Epoch {
    batches: loader::Epoch,
    converter: BatchConverter,
}

#[pymethods]
impl Epoch {
    #[new]
    fn new(py: Python<'_>, feed: &Feed, options: Options, convert: Option<Py<PyAny>>) -> PyResult<Self> {
        let Options { seed, number, rank, first_step, stride, threads, .. } = options;
        let shuffle = match (options.in_blocks, options.shuffle) {
            (true, _) => Shuffle::Blocks,
            (false, true) => Shuffle::Rows,
            (false, false) => Shuffle::No,
        };
        let (schedule, allocate_blobs) = (schedule(options.schedule), crate::bytes::allocate);
        let options =
            EpochOptions { seed, number, shuffle, schedule, rank, first_step, stride, threads, allocate_blobs };
        let batches =
            Error::catching(|| loader::Epoch::start(&feed.feed, options)).map_err(|error| exception(py, &error))?;
        Ok(Self { batches, converter: feed.converter(convert) })
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// Lets go of the GIL only to wait, because taking it back from a busy thread costs milliseconds.
    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Step<'py>>> {
        let Delivery { batch, rows, is_repeat, skipped, step, position } = loop {
            py.check_signals()?;
            match Error::catching(|| Ok(self.batches.poll()?)).map_err(|error| exception(py, &error))? {
                Poll::Ready(Some(delivery)) => break delivery,
                Poll::Ready(None) => return Ok(None),
                Poll::Pending => py.detach(|| self.batches.wait(CHECK_INTERVAL)),
            }
        };
        let batch = (rows > 0).then(|| self.converter.batch(py, batch)).transpose()?;
        let skipped = skipped.into_iter().map(|skipped| (skipped.row, skipped.error.to_string())).collect();
        Ok(Some((batch, rows, is_repeat, skipped, step, position)))
    }
}
