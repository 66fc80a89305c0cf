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
            let threads = if is_remote { REMOTE_THREADS } else { runtime::cores() };
            results.extend(parallel::map(results.len()..items.len(), threads, |at, (): &mut ()| work(&items[at]))?);
            break;
        }
        results.push(work(item)?);
    }
    Ok(results)
}
