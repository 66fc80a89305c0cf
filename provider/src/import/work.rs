//! A survey's blocking work, off the caller's thread so that the caller can be interrupted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ferrosql_dataset::{Error, ErrorKind, Result};
use futures::{TryStreamExt, stream};

use crate::error::to_engine;
use crate::jobs::{self, Job};
use crate::query::{Interrupt, interruptibly};

/// Tells work that nobody waits for it any more.
#[derive(Clone, Default)]
pub(crate) struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) { Err(Error::new(ErrorKind::Interrupted, "stopped")) } else { Ok(()) }
    }
}

/// Runs `jobs`, so many `at_once`, and hands their results to `take` in order.
pub(crate) fn all<T: Send + 'static>(
    interrupt: Interrupt,
    at_once: usize,
    jobs: Vec<Job<impl FnOnce(&Stop) -> Result<T> + Send + 'static>>,
    mut take: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let stop = Stop::default();
    let stoppable = |Job { bytes, work }: Job<_>| Ok(Job { bytes, work: stoppable(work, stop.clone()) });
    let results = jobs::in_order(stream::iter(jobs.into_iter().map(stoppable).collect::<Vec<_>>()), at_once);
    let outcome =
        interruptibly(interrupt, results.try_for_each(|result| std::future::ready(take(result).map_err(to_engine))));
    stop.0.store(true, Relaxed);
    outcome
}

fn stoppable<T>(work: impl FnOnce(&Stop) -> Result<T>, stop: Stop) -> impl FnOnce() -> datafusion::error::Result<T> {
    move || work(&stop).map_err(to_engine)
}

pub(crate) fn one<T: Send + 'static>(
    interrupt: Interrupt,
    work: impl FnOnce(&Stop) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut result = None;
    all(interrupt, 1, vec![Job { bytes: 0, work }], |value| {
        result = Some(value);
        Ok(())
    })?;
    Ok(result.expect("one job gives one result"))
}
