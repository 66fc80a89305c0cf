//! Long work: how far it has come, stopping it, and spreading it over the cores.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Result, runtime};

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

    /// Runs `work` for each item on all cores, and gives the results in order.
    pub(crate) fn each<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
        let next = AtomicUsize::new(0);
        let share = || {
            let mut results = Vec::new();
            loop {
                let position = next.fetch_add(1, Relaxed);
                let Some(item) = items.get(position) else { return Ok::<_, Error>(results) };
                let result = Error::catching(|| self.check().and_then(|()| work(item)));
                results.push((position, result.inspect_err(|_| next.store(items.len(), Relaxed))?));
            }
        };
        let mut results = thread::scope(|scope| {
            let helpers: Vec<_> = (1..runtime::cores().min(items.len())).map(|_| scope.spawn(share)).collect();
            let mut results = share()?;
            for helper in helpers {
                results.extend(helper.join().expect("its panics have been caught")?);
            }
            Ok::<_, Error>(results)
        })?;
        results.sort_unstable_by_key(|(position, _)| *position);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Progress")
    }
}
