//! Blocking work in parallel, with its results in order.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use ferrosql_dataset::{Error, runtime};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::sync::Semaphore;

use crate::error::to_engine;

/// What one stream's running jobs and waiting results may hold together. A larger job runs alone.
const BYTES_IN_FLIGHT: usize = 256 << 20;

pub(crate) struct Job<F> {
    /// About how large its result is.
    pub bytes: usize,
    pub work: F,
}

/// The `bytes` for a job of which at most `at_once` are to run or wait.
pub(crate) fn weight(bytes: usize, at_once: usize) -> usize {
    bytes.max(BYTES_IN_FLIGHT / at_once)
}

pub(crate) fn in_order<T, F>(
    jobs: impl Stream<Item = Result<Job<F>>> + Send + 'static,
    at_once: usize,
) -> impl Stream<Item = Result<T>> + Send + 'static
where
    T: Send + 'static,
    F: FnOnce() -> Result<T> + Send + 'static,
{
    let budget = Arc::new(Semaphore::new(BYTES_IN_FLIGHT));
    let admitted = jobs.and_then(move |job| {
        let share = Arc::clone(&budget).acquire_many_owned(job.bytes.min(BYTES_IN_FLIGHT) as u32);
        async move { Ok((job.work, share.await.expect("the semaphore is never closed"))) }
    });
    let started = admitted.map(|admitted| async {
        let (work, share) = admitted?;
        let task = {
            // The host may have no runtime of ours, or none at all.
            let _runtime = runtime::handle().enter();
            SpawnedTask::spawn_blocking(|| Error::catching(|| Ok(work())).map_err(to_engine)?)
        };
        let result = task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?;
        result.map(|result| (result, share))
    });
    started.buffered(at_once.max(1)).map_ok(|(result, _share)| result)
}
