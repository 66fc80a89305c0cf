//! Ctrl-C in a Python host.
//!
//! DuckDB's Python client looks for signals once in 50 batches, which with large blobs can take a minute. So we look
//! between reads too. Other hosts interrupt the connection from their handler, and DuckDB checks that at every batch.

mod watch;

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ferrosql_dataset::{Error, ErrorKind, Result, runtime};

pub use self::watch::Watch;

const INTERVAL: Duration = Duration::from_millis(100);

type Object = *mut c_void;

/// Functions of Python's stable ABI, found at run time so that the extension does not link against it.
struct Python {
    this_thread: unsafe extern "C" fn() -> *mut c_void,
    take_lock: unsafe extern "C" fn() -> c_int,
    release_lock: unsafe extern "C" fn(c_int),
    run_handlers: unsafe extern "C" fn() -> c_int,
    clear_exception: unsafe extern "C" fn(),
    compile: unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> Object,
    new_dict: unsafe extern "C" fn() -> Object,
    evaluate: unsafe extern "C" fn(Object, Object, Object) -> Object,
    is_true: unsafe extern "C" fn(Object) -> c_int,
    release: unsafe extern "C" fn(Object),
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
            compile: symbol(c"Py_CompileString")?,
            new_dict: symbol(c"PyDict_New")?,
            evaluate: symbol(c"PyEval_EvalCode")?,
            is_true: symbol(c"PyObject_IsTrue")?,
            release: symbol(c"Py_DecRef")?,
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

fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "the query was interrupted")
}

/// Runs `work` under Python's lock, if this is one of Python's own threads.
fn with_python(work: impl FnOnce(&Python) -> bool) -> bool {
    let Some(python) = PYTHON.as_ref() else { return false };
    // SAFETY: the lock is taken and released on a thread that Python knows.
    unsafe {
        !(python.this_thread)().is_null() && {
            let lock = (python.take_lock)();
            let outcome = work(python);
            // DuckDB raises our error in the place of a handler's.
            (python.clear_exception)();
            (python.release_lock)(lock);
            outcome
        }
    }
}

/// Fails if one of Python's signal handlers has raised an exception, or `watch` has seen that one will.
pub fn check(watch: Option<&Watch>) -> Result<()> {
    if must_stop(watch.is_some_and(|watch| watch.alarm()())) { Err(interrupted()) } else { Ok(()) }
}

/// Runs `work`, and makes that check while it waits for a store.
pub fn stoppable<T>(watch: Option<&Watch>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let alarm = watch.map(Watch::alarm);
    let outcome = runtime::until(move || must_stop(alarm.as_ref().is_some_and(|alarm| alarm())), work);
    outcome.map_err(|error| if error.kind() == ErrorKind::Interrupted { interrupted() } else { error })
}

fn must_stop(has_seen: bool) -> bool {
    if !has_seen && LAST_CHECK.get().elapsed() < INTERVAL {
        return false;
    }
    // SAFETY: the lock is held.
    let raised = with_python(|python| unsafe { (python.run_handlers)() } != 0);
    LAST_CHECK.set(Instant::now());
    raised || has_seen
}

/// Whether Ctrl-C would raise `KeyboardInterrupt` in this thread. A program's own handler may want queries to go on.
pub fn stops_this_thread() -> Result<bool> {
    const EXPRESSION: c_int = 258;
    const TEST: &CStr = c"(s := __import__('signal')).getsignal(s.SIGINT) is s.default_int_handler \
        and (t := __import__('threading')).get_ident() == t.main_thread().ident";
    let mut has_raised = false;
    // SAFETY: the lock is held, no null object is used, and each object is released once. Releasing null is allowed.
    let stops = with_python(|python| unsafe {
        let (code, names) = ((python.compile)(TEST.as_ptr(), c"<ferrosql>".as_ptr(), EXPRESSION), (python.new_dict)());
        let answer = if code.is_null() || names.is_null() { null_mut() } else { (python.evaluate)(code, names, names) };
        // Running any code runs the handlers of signals that are pending.
        has_raised = answer.is_null();
        let is_true = !has_raised && (python.is_true)(answer) == 1;
        [answer, names, code].into_iter().for_each(|object| (python.release)(object));
        is_true
    });
    if has_raised { Err(interrupted()) } else { Ok(stops) }
}
