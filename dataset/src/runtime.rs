//! The process's one async runtime, and the bridge to it from blocking code.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::{Error, ErrorKind, PerProcess, Result};

/// As large as a main thread's, so that an expression that could be planned can also be evaluated.
const STACK_BYTES: usize = 8 << 20;

/// How often whoever waits looks for Ctrl-C.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(100);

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

/// For threads that help this one.
pub(crate) fn current_stop() -> Option<Stop> {
    STOP.with_borrow(Clone::clone)
}

/// Fails if whoever called [`until`] wants this thread stopped.
pub fn check_stop() -> Result<()> {
    let is_stopped = current_stop().is_some_and(|stop| stop());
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
    wait_checking(future, check_interrupt)?
}

/// As [`wait`], but it calls `check` now and then, and gives up if that fails.
pub fn wait_checking<T: Send>(future: impl Future<Output = T> + Send, check: impl Fn() -> Result<()>) -> Result<T> {
    let mut future = std::pin::pin!(future);
    loop {
        if let Ok(outcome) = wait(async { tokio::time::timeout(CHECK_INTERVAL, &mut future).await }) {
            return Ok(outcome);
        }
        check()?;
    }
}

/// The number of cores that this process may use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
