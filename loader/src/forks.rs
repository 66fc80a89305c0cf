//! Lets a `fork` wait until the threads of all epochs are between two rows.
//!
//! A child goes on with its parent's feed and libraries, in which a lock that one of them held would stay locked.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A thread may be waiting for a store, or for something that the forking thread has.
const PATIENCE: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

static BUSY_THREADS: AtomicUsize = AtomicUsize::new(0);
static WAITING_FORKS: AtomicUsize = AtomicUsize::new(0);

/// While one lives, forks wait.
pub(crate) struct Busy(());

impl Busy {
    pub fn new() -> Self {
        enter();
        Self(())
    }

    /// Lets any waiting fork go first.
    pub fn pause(&self) {
        if WAITING_FORKS.load(Relaxed) > 0 {
            BUSY_THREADS.fetch_sub(1, SeqCst);
            enter();
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY_THREADS.fetch_sub(1, SeqCst);
    }
}

pub(crate) fn between_forks<T>(work: impl FnOnce() -> T) -> T {
    let _busy = Busy::new();
    work()
}

fn enter() {
    loop {
        BUSY_THREADS.fetch_add(1, SeqCst);
        if WAITING_FORKS.load(SeqCst) == 0 {
            return;
        }
        BUSY_THREADS.fetch_sub(1, SeqCst);
        while WAITING_FORKS.load(SeqCst) > 0 {
            sleep(POLL_INTERVAL);
        }
    }
}

/// To be called before any thread is started.
pub(crate) fn watch() {
    static WATCHING: Once = Once::new();
    // SAFETY: the handlers only count and sleep.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) });
}

extern "C" fn before() {
    WAITING_FORKS.fetch_add(1, SeqCst);
    let began = Instant::now();
    while BUSY_THREADS.load(SeqCst) > 0 && began.elapsed() < PATIENCE {
        sleep(POLL_INTERVAL);
    }
}

extern "C" fn in_parent() {
    WAITING_FORKS.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    WAITING_FORKS.store(0, SeqCst);
    BUSY_THREADS.store(0, SeqCst);
}
