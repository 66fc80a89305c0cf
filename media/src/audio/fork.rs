//! Symphonia builds its tables on first use, behind locks. A child that was forked just then would wait on one for ever,
//! so a fork waits for the threads that are in Symphonia, and keeps others out.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

/// A thread that has been inside for longer has its tables, and may be waiting for the one that forks.
const PATIENCE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_micros(200);

static INSIDE: AtomicUsize = AtomicUsize::new(0);
static IS_FORKING: AtomicBool = AtomicBool::new(false);

extern "C" fn before() {
    IS_FORKING.store(true, SeqCst);
    let began = Instant::now();
    while INSIDE.load(SeqCst) > 0 && began.elapsed() < PATIENCE {
        std::thread::sleep(PAUSE);
    }
}

extern "C" fn in_parent() {
    IS_FORKING.store(false, SeqCst);
}

extern "C" fn in_child() {
    INSIDE.store(0, SeqCst);
    in_parent();
}

/// `work` must not unwind.
pub(super) fn held_off<T>(work: impl FnOnce() -> T) -> T {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, SeqCst) {
        // SAFETY: the handlers only touch atomics and sleep.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
    INSIDE.fetch_add(1, SeqCst);
    while IS_FORKING.load(SeqCst) {
        INSIDE.fetch_sub(1, SeqCst);
        std::thread::sleep(PAUSE);
        INSIDE.fetch_add(1, SeqCst);
    }
    let result = work();
    INSIDE.fetch_sub(1, SeqCst);
    result
}
