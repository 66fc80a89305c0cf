//! The process's one async runtime, and the bridge to it from blocking code.

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::PerProcess;

/// As large as a main thread's, so that an expression that could be planned can also be evaluated.
const STACK_BYTES: usize = 8 << 20;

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
        Ok(RuntimeFlavor::CurrentThread) => std::thread::scope(|scope| {
            let waiter = scope.spawn(|| handle().block_on(future));
            waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        }),
        _ => tokio::task::block_in_place(|| handle().block_on(future)),
    }
}

/// The number of cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
