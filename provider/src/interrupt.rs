use ferrosql_dataset::{Error, Result, runtime};

use crate::from_engine;

/// Asked ten times a second while a caller waits. An error from it stops the work.
pub type Interrupt = Option<fn() -> Result<()>>;

pub(crate) fn interruptibly<T: Send>(
    interrupt: Interrupt,
    work: impl Future<Output = datafusion::error::Result<T>> + Send,
) -> Result<T> {
    Error::catching(|| runtime::wait_checking(work, || interrupt.map_or(Ok(()), |check| check())))?.map_err(from_engine)
}
