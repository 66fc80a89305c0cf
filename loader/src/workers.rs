//! What the threads of an epoch do. They all take rows from the oldest batch that has any left, so that batches end in
//! the order in which they are wanted, and one thread prepares the next batch before the rows run out.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use ferrosql_dataset::{Error, Result};

use crate::Form;
use crate::draft::Draft;
use crate::forks::{Busy, between_forks};
use crate::job::Job;
use crate::queue::Queue;
use crate::step::Steps;

/// While fewer rows than this are left for each other thread, to prepare a batch is more urgent than to decode one.
const RESERVE_ROWS: usize = 2;

enum Work {
    Draft,
    Open(Result<Draft>),
    Decode(Arc<Job>),
    Deliver(Job),
}

pub(crate) struct Board {
    pub queue: Queue,
    /// Drafts that the taker has given room.
    pub furnished: VecDeque<(u64, Result<Draft>)>,
    /// The jobs that have rows left, oldest first.
    open: VecDeque<(u64, Arc<Job>)>,
    /// The batches that are on their way there.
    preparing: usize,
    idle_threads: usize,
}

/// The locks are the standard library's, whose waiters are in no table that a fork could copy while it is locked.
pub(crate) struct Workers {
    pub steps: Steps,
    board: Mutex<Board>,
    has_work: Condvar,
    pub needs_taker: Condvar,
    is_over: AtomicBool,
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    between_forks(|| Error::catching(work))
}

impl Board {
    fn next_work(&mut self, batch_size: usize, threads: usize) -> Option<(u64, Work)> {
        if let Some((step, draft)) = self.furnished.pop_front() {
            self.preparing += 1;
            return Some((step, Work::Open(draft)));
        }
        let later_rows = (self.open.len() + self.preparing).saturating_sub(1).saturating_mul(batch_size);
        if (self.open.is_empty() || later_rows < RESERVE_ROWS * (threads - 1))
            && let Some(step) = self.queue.start_next()
        {
            self.preparing += 1;
            return Some((step, Work::Draft));
        }
        self.open.front().map(|(step, job)| (*step, Work::Decode(Arc::clone(job))))
    }

    fn has_work(&self) -> bool {
        !self.open.is_empty() || !self.furnished.is_empty() || self.queue.can_start()
    }
}

impl Workers {
    pub fn new(steps: Steps, queue: Queue) -> Self {
        let board = Board { queue, furnished: VecDeque::new(), open: VecDeque::new(), preparing: 0, idle_threads: 0 };
        let (has_work, needs_taker) = Default::default();
        Self { steps, board: Mutex::new(board), has_work, needs_taker, is_over: AtomicBool::new(false) }
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Unlocks the board, and wakes up to `threads` if there is work. Each wakes another while there is more.
    pub fn leave(&self, board: MutexGuard<'_, Board>, threads: usize) {
        let idle = if board.idle_threads > 0 && board.has_work() { board.idle_threads } else { 0 };
        drop(board);
        match threads {
            _ if idle == 0 => {}
            2.. if threads >= idle => self.has_work.notify_all(),
            _ => (0..threads).for_each(|_| self.has_work.notify_one()),
        }
    }

    /// Each thread ends after its current row.
    pub fn stop(&self) {
        if !self.is_over.swap(true, Relaxed) {
            drop(self.board());
            self.has_work.notify_all();
        }
    }

    /// The life of one thread.
    pub fn run(self: Arc<Self>) {
        let mut next = self.take_work(self.board(), 1);
        while let Some((step, work)) = next.take_if(|_| !self.is_over.load(Relaxed)) {
            next = match work {
                Work::Draft => self.draft(step),
                Work::Open(draft) => self.open(step, draft),
                Work::Decode(job) => self.decode(step, job),
                Work::Deliver(job) => {
                    let outcome = guarded(|| self.steps.deliver(step, job));
                    self.report(|board| board.queue.set_done(step, outcome))
                }
            };
        }
        // The last thread frees the batches that were never taken, which may be objects of the host's.
        between_forks(|| drop((next, self)));
    }

    /// Waits for work, or gives `None` once the epoch is over.
    fn take_work(&self, mut board: MutexGuard<'_, Board>, helpers: usize) -> Option<(u64, Work)> {
        let options = &self.steps.picker.options;
        while !self.is_over.load(Relaxed) {
            if let Some(work) = board.next_work(options.schedule.batch_size as usize, options.threads) {
                self.leave(board, helpers);
                return Some(work);
            }
            board.idle_threads += 1;
            board = self.has_work.wait(board).unwrap_or_else(PoisonError::into_inner);
            board.idle_threads -= 1;
        }
        None
    }

    fn report(&self, change: impl FnOnce(&mut Board)) -> Option<(u64, Work)> {
        let mut board = self.board();
        change(&mut board);
        let needs_taker = board.queue.needs_taker();
        drop(board);
        if needs_taker {
            self.needs_taker.notify_all();
        }
        self.take_work(self.board(), 1)
    }

    fn draft(&self, step: u64) -> Option<(u64, Work)> {
        let draft = guarded(|| self.steps.draft(step));
        match (draft.as_ref().ok().and_then(Draft::bytes_wanted), draft) {
            (Some(bytes), Ok(draft)) => self.report(|board| {
                board.preparing -= 1;
                board.queue.set_drafted(step, draft, bytes);
            }),
            (_, draft) => Some((step, Work::Open(draft))),
        }
    }

    fn open(&self, step: u64, draft: Result<Draft>) -> Option<(u64, Work)> {
        let job = match guarded(|| Job::new(Arc::clone(&self.steps.picker.feed), draft?, Form::Stacked)) {
            Ok(job) => job,
            Err(error) => {
                return self.report(|board| {
                    board.preparing -= 1;
                    board.queue.set_done(step, Err(error));
                });
            }
        };
        let (rows, mut board) = (job.rows_left(), self.board());
        board.preparing -= 1;
        if rows == 0 {
            return Some((step, Work::Deliver(job)));
        }
        let place = board.open.partition_point(|(other, _)| *other < step);
        board.open.insert(place, (step, Arc::new(job)));
        self.take_work(board, rows - 1)
    }

    /// The last thread to leave a job delivers it.
    fn decode(&self, step: u64, job: Arc<Job>) -> Option<(u64, Work)> {
        let busy = Busy::new();
        job.work(|| {
            busy.pause();
            self.is_over.load(Relaxed)
        });
        drop(busy);
        let mut board = self.board();
        if let Ok(place) = board.open.binary_search_by_key(&step, |(step, _)| *step) {
            board.open.remove(place);
        }
        match Arc::into_inner(job) {
            Some(job) => Some((step, Work::Deliver(job))),
            None => self.take_work(board, 1),
        }
    }
}
