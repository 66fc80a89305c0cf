//! Blocking work, off the caller's thread so that the caller can be interrupted.
//!
//! Once nobody waits for it any more, its [`runtime::check_stop`] and its waits for a store fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ferrosql_dataset::{Result, runtime};
use futures::{TryStreamExt, stream};

use crate::error::to_engine;
use crate::interrupt::{Interrupt, interruptibly};
use crate::jobs::{self, Job};

/// Runs `jobs`, so many `at_once`, and hands their results to `take` in order.
pub(crate) fn all<T: Send + 'static>(
    interrupt: Interrupt,
    at_once: usize,
    jobs: Vec<Job<impl FnOnce() -> Result<T> + Send + 'static>>,
    mut take: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let is_over = Arc::new(AtomicBool::new(false));
    let stoppable = |Job { bytes, work }| {
        let is_over = Arc::clone(&is_over);
        Ok(Job { bytes, work: move || runtime::until(move || is_over.load(Relaxed), work).map_err(to_engine) })
    };
    let results = jobs::in_order(stream::iter(jobs.into_iter().map(stoppable).collect::<Vec<_>>()), at_once);
    let outcome =
        interruptibly(interrupt, results.try_for_each(|result| std::future::ready(take(result).map_err(to_engine))));
    is_over.store(true, Relaxed);
    outcome
}

pub(crate) fn one<T: Send + 'static>(
    interrupt: Interrupt,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut result = None;
    all(interrupt, 1, vec![Job { bytes: 0, work }], |value| {
        result = Some(value);
        Ok(())
    })?;
    Ok(result.expect("one job gives one result"))
}
