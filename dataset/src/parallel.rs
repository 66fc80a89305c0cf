//! Costly rows on several cores, from any thread of any host.
//!
//! The caller works too, and helpers live only for the call. So no pool can be exhausted, or lost in a fork.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use crate::{Error, PerProcess, Result};

/// Callers that already run side by side share one set of helpers, instead of each starting their own.
static HELPERS: PerProcess<AtomicUsize> = PerProcess::new(AtomicUsize::default);

struct Helper;

impl Helper {
    fn reserve(most: usize) -> Option<Self> {
        HELPERS.get().fetch_update(Relaxed, Relaxed, |busy| (busy < most).then_some(busy + 1)).ok().map(|_| Self)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        HELPERS.get().fetch_sub(1, Relaxed);
    }
}

/// The results of `work` in the order of `rows`, or the error of the first row that fails. Each thread has its `S`.
pub fn map<S: Default, T: Send>(
    rows: Range<usize>,
    threads: usize,
    work: impl Fn(usize, &mut S) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(rows.start);
    let take_rows = || {
        let (mut state, mut done) = (S::default(), Vec::new());
        while let Some(row) = Some(next.fetch_add(1, Relaxed)).filter(|row| rows.contains(row)) {
            let result = Error::catching(|| work(row, &mut state));
            if result.is_err() {
                next.fetch_max(rows.end, Relaxed);
            }
            done.push((row, result));
        }
        done
    };
    let mut done = thread::scope(|scope| {
        let start = |_| {
            let helper = Helper::reserve(threads - 1)?;
            let help = move || (take_rows(), drop(helper)).0;
            // If the system has no thread to spare, the caller does the work.
            thread::Builder::new().name("ferrosql".to_owned()).spawn_scoped(scope, help).ok()
        };
        let helpers: Vec<_> = (1..threads.min(rows.len())).map_while(start).collect();
        let mut done = take_rows();
        done.extend(helpers.into_iter().flat_map(|helper| helper.join().expect("panics were caught")));
        done
    });
    done.sort_unstable_by_key(|(row, _)| *row);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    // One test, because helpers are counted for the whole process.
    #[test]
    fn rows_run_side_by_side_and_end_in_order() {
        let meeting = Barrier::new(3);
        let meet = |row, _: &mut ()| Ok((meeting.wait(), row).1);
        assert_eq!(map(5..11, 3, meet).unwrap(), [5, 6, 7, 8, 9, 10]);

        let nested = |row, _: &mut ()| Ok(map(0..row, 3, |inner, _: &mut ()| Ok(inner))?.len());
        assert_eq!(map(0..20, 3, nested).unwrap(), Vec::from_iter(0..20));

        let fail = |row, _: &mut ()| if row < 40 { Ok(()) } else { Err(Error::argument(row)) };
        assert_eq!(map(0..100, 3, fail).unwrap_err().to_string(), "40");
        assert_eq!(HELPERS.get().load(Relaxed), 0);
    }
}
