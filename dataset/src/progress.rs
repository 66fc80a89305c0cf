//! Long work: how far it has come, stopping it, and spreading it over the cores.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Location, Result, parallel};

/// Each may hold tens of megabytes of a file.
const MAX_THREADS: usize = 12;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

type Report = dyn Fn(u64, Option<u64>) -> Result<()> + Send + Sync;

/// By default, it reports to nobody.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Watcher>>);

struct Watcher {
    report: Box<Report>,
    thread: ThreadId,
    done: AtomicU64,
    /// Zero while it is unknown.
    total: AtomicU64,
    last_report: Mutex<Instant>,
    is_stopped: AtomicBool,
}

impl Progress {
    /// `report` is told what is done and the total, on this thread, up to ten times a second. Its error stops the work.
    pub fn new(report: impl Fn(u64, Option<u64>) -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Watcher {
            report: Box::new(report),
            thread: thread::current().id(),
            done: AtomicU64::new(0),
            total: AtomicU64::new(0),
            last_report: Mutex::new(Instant::now()),
            is_stopped: AtomicBool::new(false),
        })))
    }

    pub fn expect(&self, total: u64) {
        self.0.iter().for_each(|watcher| watcher.total.store(total, Relaxed));
    }

    pub fn advance(&self, amount: u64) -> Result<()> {
        let Some(watcher) = &self.0 else { return Ok(()) };
        let done = watcher.done.fetch_add(amount, Relaxed) + amount;
        if watcher.is_stopped.load(Relaxed) {
            return Err(Error::new(ErrorKind::Interrupted, "the work was stopped"));
        }
        if thread::current().id() != watcher.thread || watcher.last_report.lock().elapsed() < REPORT_INTERVAL {
            return Ok(());
        }
        *watcher.last_report.lock() = Instant::now();
        let total = Some(watcher.total.load(Relaxed)).filter(|&total| total > 0);
        (watcher.report)(done, total).inspect_err(|_| watcher.is_stopped.store(true, Relaxed))
    }

    /// Fails if the work is to stop.
    pub fn check(&self) -> Result<()> {
        self.advance(0)
    }

    /// Runs `work` for each item, as many at once as are worth it at `place`, and gives the results in order.
    pub(crate) fn each<T: Sync, R: Send>(
        &self,
        place: &Location,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        parallel::concurrently(items, place.parallelism().min(MAX_THREADS), |item| {
            self.check().and_then(|()| work(item))
        })
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Progress")
    }
}
