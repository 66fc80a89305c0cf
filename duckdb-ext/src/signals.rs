//! Ctrl-C in a Python host.
//!
//! DuckDB's Python client looks for signals once in 50 batches, which with large blobs can take a minute. So we look
//! between reads too. Other hosts interrupt the connection from their handler, and DuckDB checks that at every batch.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ferrosql_dataset::{Error, ErrorKind, Result};

const INTERVAL: Duration = Duration::from_millis(100);

/// Functions of Python's stable ABI, found at run time so that the extension does not link against it.
struct Python {
    this_thread: unsafe extern "C" fn() -> *mut c_void,
    take_lock: unsafe extern "C" fn() -> c_int,
    release_lock: unsafe extern "C" fn(c_int),
    run_handlers: unsafe extern "C" fn() -> c_int,
    clear_exception: unsafe extern "C" fn(),
}

static PYTHON: LazyLock<Option<Python>> = LazyLock::new(|| {
    // SAFETY: each field has the C signature of the function that it is given.
    unsafe {
        Some(Python {
            this_thread: symbol(c"PyGILState_GetThisThreadState")?,
            take_lock: symbol(c"PyGILState_Ensure")?,
            release_lock: symbol(c"PyGILState_Release")?,
            run_handlers: symbol(c"PyErr_CheckSignals")?,
            clear_exception: symbol(c"PyErr_Clear")?,
        })
    }
});

thread_local! {
    static LAST_CHECK: Cell<Instant> = Cell::new(Instant::now());
}

/// # Safety
/// `F` must be the function's pointer type.
unsafe fn symbol<F>(name: &CStr) -> Option<F> {
    // SAFETY: `name` ends in NUL, and the caller vouches for `F`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Fails if one of Python's signal handlers has raised an exception.
pub fn check() -> Result<()> {
    let Some(python) = PYTHON.as_ref().filter(|_| LAST_CHECK.get().elapsed() > INTERVAL) else { return Ok(()) };
    // SAFETY: this is one of Python's own threads, and it holds the lock for the calls that need it.
    let raised = unsafe {
        !(python.this_thread)().is_null() && {
            let lock = (python.take_lock)();
            let raised = (python.run_handlers)() != 0;
            if raised {
                // DuckDB raises our error in its place.
                (python.clear_exception)();
            }
            (python.release_lock)(lock);
            raised
        }
    };
    LAST_CHECK.set(Instant::now());
    if raised { Err(Error::new(ErrorKind::Interrupted, "the query was interrupted")) } else { Ok(()) }
}
