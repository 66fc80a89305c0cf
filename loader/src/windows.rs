//! A stream of rows as one short list after another, so that an epoch in their order needs no list of them all.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use arrow::array::RecordBatch;
use ferrosql_dataset::{Error, Result, batch_bytes, runtime};

use crate::list::shares;
use crate::{RowList, Source};

/// Windows start small, so that the first batch comes soon.
const FIRST_BYTES: usize = 256 << 10;
const USUAL_BYTES: usize = 16 << 20;

/// Where a stream is cut. Each window but the last has whole rounds, and the last has a whole step unless it is also
/// the first. So the [`Schedule`](crate::Schedule)s of the windows, end to end, are that of all rows.
#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    /// The rows before this position are passed over.
    pub start: u64,
    pub step_rows: u64,
    /// The processes that take a rank's steps in turn. A round is a step for each.
    pub stride: u64,
}

pub struct Window {
    pub list: RowList,
    /// The position of its first row.
    pub first: u64,
    pub is_last: bool,
    /// A hash of all of the stream's rows before each of its own, and then one up to its end.
    pub digests: Vec<u32>,
}

impl Source {
    /// The same again, for the feed of another window.
    pub fn shared(self: &Arc<Self>) -> Self {
        let (for_finish, for_peek) = (Arc::clone(self), Arc::clone(self));
        let finish = move |rows| for_finish.finish.as_ref().expect("it has one")(rows);
        Self {
            finish: self.finish.is_some().then(|| Box::new(finish) as _),
            peek: Box::new(move |rows, column| (for_peek.peek)(rows, column)),
            schema: Arc::clone(&self.schema),
            cells: self.cells.clone(),
            blobs: Arc::clone(&self.blobs),
            listed_cells: self.listed_cells.clone(),
            taken: self.taken,
        }
    }
}

struct Cutter<I> {
    batches: I,
    cuts: Cuts,
    cells: Vec<usize>,
    /// Each with about its size.
    held: VecDeque<(RecordBatch, usize)>,
    /// The position of the first row that is held, and that after the last.
    first: u64,
    end: u64,
    /// Of the rows before those.
    digest: u32,
    wanted_bytes: usize,
}

impl<I: Iterator<Item = Result<RecordBatch>>> Cutter<I> {
    fn new(batches: I, cuts: Cuts, cells: Vec<usize>) -> Self {
        Self {
            batches,
            cuts,
            cells,
            held: VecDeque::new(),
            first: cuts.start,
            end: 0,
            digest: 0,
            wanted_bytes: FIRST_BYTES,
        }
    }

    fn next(&mut self) -> Result<Option<Window>> {
        let Cuts { step_rows, stride, .. } = self.cuts;
        let (round, mut bytes) =
            (step_rows.saturating_mul(stride), self.held.iter().map(|(_, bytes)| bytes).sum::<usize>());
        let count = loop {
            let spare = self.end.saturating_sub(self.first).saturating_sub(step_rows);
            if spare >= round && bytes >= self.wanted_bytes {
                break spare - spare % round;
            }
            let Some(batch) = self.batches.next().transpose()? else { break self.end.saturating_sub(self.first) };
            let passed = self.first.saturating_sub(self.end).min(batch.num_rows() as u64) as usize;
            let shares = shares(&batch.slice(0, passed), self.end, &self.cells)?;
            self.digest = shares.into_iter().fold(self.digest, |digest, share| digest.wrapping_add(share as u32));
            self.end += batch.num_rows() as u64;
            if passed < batch.num_rows() {
                let batch = batch.slice(passed, batch.num_rows() - passed);
                let size = batch_bytes(&batch)?.max(batch.num_rows());
                bytes += size;
                self.held.push_back((batch, size));
            }
        };
        self.wanted_bytes = USUAL_BYTES.min(4 * self.wanted_bytes);
        let (first, mut left) = (self.first, count as usize);
        self.first += count;
        let batches = std::iter::from_fn(|| {
            let (batch, bytes) = self.held.pop_front_if(|_| left > 0)?;
            let (rows, taken) = (batch.num_rows(), batch.num_rows().min(left));
            left -= taken;
            if taken < rows {
                self.held.push_front((batch.slice(taken, rows - taken), bytes / rows * (rows - taken)));
            }
            Some(Ok(batch.slice(0, taken)))
        });
        let mut digests = vec![self.digest];
        let note = |share: u64| {
            self.digest = self.digest.wrapping_add(share as u32);
            digests.push(self.digest);
        };
        let list = (count > 0).then(|| RowList::collect_from(first, batches, &self.cells, note)).transpose()?;
        Ok(list.map(|list| Window { list, first, is_last: self.first == self.end, digests }))
    }
}

/// Cuts the next window on a thread of its own, which ends when this is dropped.
pub struct Windows {
    /// After an error, that error.
    coming: Mutex<Result<Receiver<Result<Window>>>>,
    is_dropped: Arc<AtomicBool>,
    process: u32,
}

impl Windows {
    /// The columns `cells` of `batches` hold blob cells.
    pub fn start(
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
        cuts: Cuts,
        cells: Vec<usize>,
    ) -> Result<Self> {
        let ((sender, receiver), is_dropped) = (sync_channel(0), Arc::new(AtomicBool::new(false)));
        let (flag, mut cutter) = (Arc::clone(&is_dropped), Cutter::new(batches, cuts, cells));
        std::thread::Builder::new().name("ferrosql-windows".to_owned()).stack_size(8 << 20).spawn(move || {
            let mut send_all = || {
                while cutter.next()?.is_some_and(|window| sender.send(Ok(window)).is_ok()) {}
                Ok(())
            };
            if let Err(error) = runtime::until(move || flag.load(Relaxed), &mut send_all) {
                sender.send(Err(error)).ok();
            }
        })?;
        Ok(Self { coming: Mutex::new(Ok(receiver)), is_dropped, process: std::process::id() })
    }

    /// The next window, or `None` after the last.
    pub fn poll(&self, patience: Duration) -> Result<Poll<Option<Window>>> {
        if self.process != std::process::id() {
            return Err(Error::argument("this iterator was made before a fork; call iter() again"));
        }
        let mut coming = self.coming.lock().unwrap_or_else(PoisonError::into_inner);
        match coming.as_ref().map_err(Error::clone)?.recv_timeout(patience) {
            Ok(window) => {
                window.map(|window| Poll::Ready(Some(window))).inspect_err(|error| *coming = Err(error.clone()))
            }
            Err(RecvTimeoutError::Timeout) => Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => Ok(Poll::Ready(None)),
        }
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
        if self.process != std::process::id() {
            // Its lock may be held by a thread that a fork did not copy.
            std::mem::forget(std::mem::replace(&mut self.coming, Mutex::new(Err(Error::argument("forked")))));
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, UInt64Array};
    use arrow::datatypes::UInt64Type;
    use rand::prelude::*;

    use super::*;
    use crate::Schedule;

    #[test]
    fn the_windows_deal_the_rows_as_one_list_would() {
        let random = &mut StdRng::seed_from_u64(3);
        for _ in 0..2000 {
            let (rows, batch_size, ranks) =
                (random.random_range(1..200), random.random_range(2..6), random.random_range(1..5));
            let whole =
                Schedule { rows, start: random.random_range(0..=rows), batch_size, ranks, drop_last: random.random() };
            let (stride, width) = (random.random_range(1..4), random.random_range(1..30));
            let batches = (0..rows).step_by(width).map(|first| {
                let ids = UInt64Array::from_iter_values(first..rows.min(first + width as u64));
                Ok(RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef)])?)
            });
            let mut cutter =
                Cutter::new(batches, Cuts { start: whole.start, step_rows: batch_size * ranks, stride }, Vec::new());
            let mut step = 0;
            let mut next = || {
                cutter.wanted_bytes = 0;
                cutter.next().unwrap()
            };
            while let Some(Window { list, first, is_last, .. }) = next() {
                let own = Schedule { rows: list.count(), start: 0, ..whole };
                assert_eq!((step % stride, is_last), (0, first + own.rows == rows), "{whole:?}");
                for (at, rank) in (0..own.steps()).flat_map(|at| (0..ranks).map(move |rank| (at, rank))) {
                    let ((positions, is_repeat), expected) = (own.batch(at, rank), whole.batch(step + at, rank));
                    let ids = list.gather(&positions).unwrap().column(0).as_primitive::<UInt64Type>().values().to_vec();
                    assert!(is_repeat == expected.1 && (is_repeat || ids == expected.0), "{whole:?}");
                    assert_eq!(first + own.position(at + 1), whole.position(step + at + 1), "{whole:?}");
                }
                step += own.steps();
            }
            assert_eq!(step, whole.steps(), "{whole:?}");
        }
    }
}
