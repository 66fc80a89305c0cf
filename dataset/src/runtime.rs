//! The process's one async runtime, and the bridge to it from blocking code.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::{Error, ErrorKind, PerProcess, Result};

/// As large as a main thread's, so that an expression that could be planned can also be evaluated.
const STACK_BYTES: usize = 8 << 20;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

type Check = fn() -> Result<()>;
type Stop = Arc<dyn Fn() -> bool + Send + Sync>;

static INTERRUPT: OnceLock<(ThreadId, Check)> = OnceLock::new();

thread_local! {
    static STOP: RefCell<Option<Stop>> = RefCell::default();
}

static RUNTIME: PerProcess<Runtime> = PerProcess::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder
        .enable_all()
        .thread_name("ferrosql")
        .thread_stack_size(STACK_BYTES)
        .build()
        .expect("the system can start threads")
});

pub fn handle() -> &'static Handle {
    RUNTIME.get().handle()
}

/// Blocks until `future` is done. Safe on any thread, those of a host's own runtime included.
pub fn wait<T: Send>(future: impl Future<Output = T> + Send) -> T {
    match Handle::try_current().map(|current| current.runtime_flavor()) {
        Ok(RuntimeFlavor::CurrentThread) => thread::scope(|scope| {
            let waiter = scope.spawn(|| handle().block_on(future));
            waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        }),
        _ => tokio::task::block_in_place(|| handle().block_on(future)),
    }
}

/// Lets the host stop this thread while it waits for a store, as on Ctrl-C.
pub fn interrupt_this_thread_by(check: Check) {
    INTERRUPT.get_or_init(|| (thread::current().id(), check));
}

/// Fails if whoever called [`until`] wants this thread stopped.
pub fn check_stop() -> Result<()> {
    let is_stopped = STOP.with_borrow(Clone::clone).is_some_and(|stop| stop());
    if is_stopped { Err(Error::new(ErrorKind::Interrupted, "the work was stopped")) } else { Ok(()) }
}

/// As [`check_stop`], and also if the host wants it stopped.
pub fn check_interrupt() -> Result<()> {
    check_stop()?;
    INTERRUPT.get().filter(|(own, _)| *own == thread::current().id()).map_or(Ok(()), |(_, check)| check())
}

/// Runs `work`, whose waits for a store fail once `stop` says so, on this thread and on those that help it.
pub fn until<T>(stop: impl Fn() -> bool + Send + Sync + 'static, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let earlier = STOP.replace(Some(Arc::new(stop)));
    let outcome = Error::catching(work);
    STOP.set(earlier);
    outcome
}

/// For requests to a store, which may be retried for minutes.
pub(crate) fn wait_interruptibly<T: Send>(future: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let mut future = std::pin::pin!(future);
    loop {
        if let Ok(outcome) = wait(async { tokio::time::timeout(CHECK_INTERVAL, &mut future).await }) {
            return outcome;
        }
        check_interrupt()?;
    }
}

/// Runs `work` for each item on up to `threads` threads, this one included, and gives the results in order.
pub fn concurrently<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, has_failed, first_error) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)), OnceLock::new());
    let share = || {
        let mut results = Vec::new();
        while let (position, false) = (next.fetch_add(1, Relaxed), has_failed.load(Relaxed))
            && let Some(item) = items.get(position)
        {
            match Error::catching(|| work(item)) {
                Ok(result) => results.push((position, result)),
                Err(error) => {
                    first_error.get_or_init(|| error);
                    has_failed.store(true, Relaxed);
                }
            }
        }
        results
    };
    let inherited = STOP.with_borrow(Clone::clone);
    let helper = || {
        let (has_failed, inherited) = (Arc::clone(&has_failed), inherited.clone());
        STOP.set(Some(Arc::new(move || has_failed.load(Relaxed) || inherited.as_ref().is_some_and(|stop| stop()))));
        share()
    };
    let mut results = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(helper)).collect();
        let own = share();
        own.into_iter()
            .chain(helpers.into_iter().flat_map(|helper| helper.join().expect("its panics have been caught")))
            .collect::<Vec<_>>()
    });
    results.sort_unstable_by_key(|(position, _)| *position);
    first_error.into_inner().map_or_else(|| Ok(results.into_iter().map(|(_, result)| result).collect()), Err)
}

/// The number of cores that this process may use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
