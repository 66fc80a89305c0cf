use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use ferrosql_loader::{self as loader, LoaderOptions, Source};
use ferrosql_provider::RowPlan;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::batch::BatchConverter;
use crate::errors::detached;
use crate::image::Image;
use crate::query::Query;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    batch_size: usize,
    shuffle: bool,
    seed: u64,
    drop_last: bool,
    threads: Option<usize>,
    images: Vec<(String, Image)>,
    order_may_vary: bool,
}

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Loader(Arc<loader::Loader>);

#[pymethods]
impl Loader {
    #[new]
    fn new(py: Python<'_>, query: &Query, options: Options) -> PyResult<Self> {
        let Options { batch_size, shuffle, seed, drop_last, threads, images, order_may_vary } = options;
        let images = images.into_iter().map(|(name, image)| image.for_column(name)).collect();
        let options = LoaderOptions {
            batch_size,
            shuffle,
            seed,
            drop_last,
            threads,
            images,
            allocate_blobs: crate::bytes::allocate,
        };
        detached(py, || {
            let RowPlan { rows, is_ordered, finish, schema, cells, blobs } = query.0.row_plan()?;
            Ok(Self(Arc::new(loader::Loader::new(
                rows,
                Source { is_ordered: is_ordered && !order_may_vary, finish, schema, cells, blobs },
                options,
            )?)))
        })
    }

    fn __len__(&self) -> usize {
        self.0.batches() as usize
    }

    /// `convert` turns each NumPy array into the framework's tensor.
    fn epoch(&self, py: Python<'_>, number: u64, convert: Option<Py<PyAny>>) -> PyResult<Epoch> {
        let batches = Mutex::new(detached(py, || loader::Epoch::start(&self.0, number))?);
        Ok(Epoch { batches, converter: BatchConverter { convert } })
    }
}

#[pyclass(frozen, module = "ferrosql._native")]
pub struct Epoch {
    batches: Mutex<loader::Epoch>,
    converter: BatchConverter,
}

#[pymethods]
impl Epoch {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        loop {
            match detached(py, || Ok(self.batches.lock().poll(SIGNAL_INTERVAL)?))? {
                Poll::Ready(batch) => return batch.map(|batch| self.converter.batch(py, batch)).transpose(),
                Poll::Pending => py.check_signals()?,
            }
        }
    }
}
