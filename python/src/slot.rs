use ferrosql_dataset::{Error, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::detached;

/// A write that Python holds, until it has ended.
pub struct Slot<T>(Mutex<Option<T>>);

fn ended() -> Error {
    Error::argument("the write has ended")
}

impl<T: Send> Slot<T> {
    pub fn new(write: T) -> Self {
        Self(Mutex::new(Some(write)))
    }

    pub fn with<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut T) -> Result<R> + Send) -> PyResult<R> {
        detached(py, || work(self.0.lock().as_mut().ok_or_else(ended)?))
    }

    pub fn end<R: Send>(&self, py: Python<'_>, work: impl FnOnce(T) -> Result<R> + Send) -> PyResult<R> {
        detached(py, || work(self.0.lock().take().ok_or_else(ended)?))
    }

    pub fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(self.0.lock().take()));
    }
}
