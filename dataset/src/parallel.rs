//! Work on several threads, from any thread of any host.
//!
//! The caller works too, and helpers live only for the call. So no pool can be exhausted, or lost in a fork. Whatever
//! stops the caller also ends its helpers' waits for a store, and a row that fails ends those of later rows.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use crate::runtime::{self, CHECK_INTERVAL};
use crate::{Error, ErrorKind, PerProcess, Result};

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

/// For work that keeps a core busy: `threads` counts those of all such calls. Each thread has its `S`.
///
/// Gives the results in the order of `rows`, or the error of the first row that fails.
pub fn map<S: Default, T: Send>(
    rows: Range<usize>,
    threads: usize,
    work: impl Fn(usize, &mut S) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let permits = (1..threads.min(rows.len())).map_while(|_| Helper::reserve(threads - 1));
    share(rows, permits, work)
}

/// As [`map`], for work that mostly waits, and so has `threads` of its own.
pub fn concurrently<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    share(0..items.len(), 1..threads.min(items.len()), |at, (): &mut ()| work(&items[at]))
}

/// Starts a helper for each of `permits`, which it holds until it ends.
fn share<S: Default, T: Send>(
    rows: Range<usize>,
    permits: impl Iterator<Item: Send>,
    work: impl Fn(usize, &mut S) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    // No row from `end` on is wanted any more.
    let (next, end) = (AtomicUsize::new(rows.start), Arc::new(AtomicUsize::new(rows.end)));
    let (inherited, interruption) = (runtime::current_stop(), OnceLock::new());
    let interrupt = |error: &Error| {
        interruption.get_or_init(|| error.clone());
        end.store(0, Relaxed);
    };
    let take_rows = || {
        let current = Arc::new(AtomicUsize::new(0));
        let (row, wanted, inherited) = (Arc::clone(&current), Arc::clone(&end), inherited.clone());
        let stop = move || row.load(Relaxed) >= wanted.load(Relaxed) || inherited.as_ref().is_some_and(|stop| stop());
        runtime::until(stop, || {
            let (mut state, mut done) = (S::default(), Vec::new());
            while let Some(row) = Some(next.fetch_add(1, Relaxed)).filter(|&row| row < end.load(Relaxed)) {
                current.store(row, Relaxed);
                let result = Error::catching(|| work(row, &mut state));
                if let Err(error) = &result
                    && row < end.fetch_min(row, Relaxed)
                    && error.kind() == ErrorKind::Interrupted
                {
                    interrupt(error);
                }
                done.push((row, result));
            }
            Ok(done)
        })
    };
    let shares = thread::scope(|scope| {
        let (report, reports) = channel();
        for permit in permits {
            let report = report.clone();
            let help = move || drop((report.send(take_rows()), permit));
            // If the system has no thread to spare, the caller does the work.
            drop(thread::Builder::new().name("ferrosql".to_owned()).spawn_scoped(scope, help));
        }
        drop(report);
        let mut shares = vec![take_rows()];
        loop {
            match reports.recv_timeout(CHECK_INTERVAL) {
                Ok(share) => shares.push(share),
                // Only the caller's thread learns of Ctrl-C.
                Err(RecvTimeoutError::Timeout) => drop(runtime::check_interrupt().inspect_err(interrupt)),
                Err(RecvTimeoutError::Disconnected) => return shares,
            }
        }
    });
    let mut done: Vec<_> = shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(row, _)| *row);
    interruption.into_inner().map_or_else(|| done.into_iter().map(|(_, result)| result).collect(), Err)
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
        let stopped = runtime::until(|| true, || map(0..3, 3, |_, _: &mut ()| (meeting.wait(), stall()).1));
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
        assert_eq!(HELPERS.get().load(Relaxed), 0);
    }

    /// As a request to a store that never answers.
    fn stall() -> Result<()> {
        runtime::wait_interruptibly(std::future::pending())
    }

    #[test]
    fn a_failure_ends_the_waits_of_later_rows_and_is_the_one_reported() {
        let meeting = Barrier::new(3);
        let work =
            |&row: &usize| (meeting.wait(), if row == 0 { Err(Error::argument("the cause")) } else { stall() }).1;
        assert_eq!(concurrently(&[0, 1, 2], 3, work).unwrap_err().to_string(), "the cause");
    }

    #[test]
    fn a_caller_that_only_waits_for_its_helpers_can_be_stopped() {
        let (caller, meeting) = (thread::current().id(), Barrier::new(2));
        let work = |_: &()| (meeting.wait(), if thread::current().id() == caller { Ok(()) } else { stall() }).1;
        let outcome = runtime::until(move || thread::current().id() == caller, || concurrently(&[(); 2], 2, work));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Interrupted);
    }
}
