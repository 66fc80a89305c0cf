use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::{Result, parallel, runtime};

/// Most reads find what they need in memory, and are done before a thread could start.
const TIME_ALONE: Duration = Duration::from_millis(2);
const REMOTE_THREADS: usize = 64;

/// The results of `work` for each item, in order. Helpers join in for a store, and once the work has proved slow.
pub fn spread<T: Sync, R: Send>(items: &[T], is_remote: bool, work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let (began, mut results) = (Instant::now(), Vec::with_capacity(items.len()));
    for item in items {
        if items.len() - results.len() > 1 && (is_remote || began.elapsed() > TIME_ALONE) {
            let (threads, has_failed) =
                (if is_remote { REMOTE_THREADS } else { runtime::cores() }, Arc::new(AtomicBool::new(false)));
            let first_error = std::sync::OnceLock::new();
            let rest = parallel::map(results.len()..items.len(), threads, |at, (): &mut ()| {
                let stop = Arc::clone(&has_failed);
                runtime::until(move || stop.load(Relaxed), || work(&items[at])).inspect_err(|error| {
                    first_error.get_or_init(|| error.clone());
                    has_failed.store(true, Relaxed);
                })
            });
            // The others' errors may only say that they were stopped.
            results.extend(rest.map_err(|error| first_error.into_inner().unwrap_or(error))?);
            break;
        }
        results.push(work(item)?);
    }
    Ok(results)
}
