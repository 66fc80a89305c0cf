//! Errors on their way to Python, and signals on their way in.

use std::cell::RefCell;

use ferrosql_dataset::{Error, ErrorKind, Result};
use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyMemoryError};
use pyo3::prelude::*;

thread_local! {
    /// What Python raised while native code was waiting on this thread, until that code has unwound.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Keeps a Python exception, to be raised as it is once the native call that met it returns.
pub fn carry(exception: PyErr) -> Error {
    let error = Error::new(ErrorKind::Interrupted, &exception);
    RAISED.set(Some(exception));
    error
}

pub fn check_signals() -> Result<()> {
    ferrosql_dataset::runtime::check_stop()?;
    Python::try_attach(|py| py.check_signals().map_err(carry)).unwrap_or(Ok(()))
}

/// Runs `work` without the GIL. Neither an error nor a panic leaves it as anything but an exception of ours.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(|| Error::catching(work)).map_err(|error| exception(py, &error))
}

const CLASSES: [(ErrorKind, &str); 12] = [
    (ErrorKind::NotFound, "NotFoundError"),
    (ErrorKind::Access, "AccessError"),
    (ErrorKind::Exists, "ExistsError"),
    (ErrorKind::Conflict, "ConflictError"),
    (ErrorKind::Argument, "ArgumentError"),
    (ErrorKind::Query, "QueryError"),
    (ErrorKind::Corrupt, "CorruptError"),
    (ErrorKind::Decode, "DecodeError"),
    (ErrorKind::Unsupported, "UnsupportedError"),
    (ErrorKind::Storage, "StorageError"),
    (ErrorKind::MemoryLimit, "MemoryLimitError"),
    (ErrorKind::Internal, "InternalError"),
];

pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let Some((_, class)) = CLASSES.iter().find(|(kind, _)| *kind == error.kind()) else {
        return RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(error.to_string()));
    };
    let instance = py.import("ferrosql.errors").and_then(|errors| errors.call_method1(*class, (error.to_string(),)));
    instance.map_or_else(|failure| failure, PyErr::from_value)
}

/// What the package's own Python code raised, on any thread, as an error of the same kind.
pub fn from_python(py: Python<'_>, raised: PyErr) -> Error {
    let is_a = |class: &str| py.import("ferrosql.errors")?.getattr(class).map(|class| raised.is_instance(py, &class));
    match CLASSES.iter().find(|(_, class)| is_a(class).unwrap_or(false)) {
        Some((kind, _)) => Error::new(*kind, raised.value(py)),
        None if raised.is_instance_of::<PyMemoryError>(py) => Error::new(ErrorKind::MemoryLimit, raised),
        None if raised.is_instance_of::<PyException>(py) => Error::new(ErrorKind::Internal, raised),
        None => carry(raised),
    }
}
