//! One epoch, as the thread that takes its batches sees it.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use ferrosql_dataset::{Error, ErrorKind, Result};

use crate::queue::Queue;
use crate::step::Steps;
use crate::workers::Workers;
use crate::{AllocateBlobs, Delivery, Feed, Schedule, THREAD_NAME, forks};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    No,
    /// Every order is equally likely.
    Rows,
    /// Blocks of neighbouring rows, and then the rows of a window of blocks.
    Blocks,
}

#[derive(Clone, Copy, Debug)]
pub struct EpochOptions {
    pub seed: u64,
    pub number: u64,
    pub shuffle: Shuffle,
    pub schedule: Schedule,
    pub rank: u64,
    /// Several processes share a rank's steps by each taking every `stride`th.
    pub first_step: u64,
    pub stride: usize,
    pub threads: usize,
    pub allocate_blobs: AllocateBlobs,
}

/// One pass over the rows. Its threads end when it does, or when it is dropped.
pub struct Epoch {
    workers: Arc<Workers>,
    /// The process that has the threads.
    process: u32,
}

impl Epoch {
    pub fn start(feed: &Arc<Feed>, options: EpochOptions) -> Result<Self> {
        let EpochOptions { schedule, threads, first_step, stride, rank, .. } = options;
        if schedule.batch_size == 0 || threads == 0 || stride == 0 || rank >= schedule.ranks {
            return Err(Error::argument(format_args!("an epoch cannot run with {options:?}")));
        }
        let queue = Queue::new((first_step..schedule.steps()).step_by(stride), schedule.batch_size as usize, threads);
        let workers = Arc::new(Workers::new(Steps::new(Arc::clone(feed), options), queue));
        let epoch = Self { workers, process: std::process::id() };
        forks::watch();
        for _ in 0..threads {
            let workers = Arc::clone(&epoch.workers);
            let started = std::thread::Builder::new().name(THREAD_NAME.to_owned()).spawn(move || workers.run());
            started.map_err(|error| Error::new(ErrorKind::Internal, error))?;
        }
        Ok(epoch)
    }

    /// The next batch, or `None` after the last. It never waits, and calls `allocate_blobs` on this thread.
    pub fn poll(&self) -> Poll<Option<Result<Delivery>>> {
        if self.process != std::process::id() {
            return Poll::Ready(Some(Err(Error::argument("this iterator was made before a fork; call iter() again"))));
        }
        let mut board = self.workers.board();
        let done = board.queue.take_done();
        while let Some((step, mut draft)) = board.queue.take_draft() {
            self.workers.leave(board, 1);
            let draft = draft.furnish(self.workers.steps.picker.options.allocate_blobs).map(|()| draft);
            board = self.workers.board();
            board.furnished.push_back((step, draft));
        }
        let is_finished = board.queue.is_finished();
        self.workers.leave(board, 1);
        if is_finished {
            self.workers.stop();
        }
        if done.is_some() || is_finished { Poll::Ready(done) } else { Poll::Pending }
    }

    /// Returns when [`Self::poll`] has something to do, or after `patience`.
    pub fn wait(&self, patience: Duration) {
        let board = self.workers.board();
        drop(self.workers.needs_taker.wait_timeout_while(board, patience, |board| !board.queue.needs_taker()));
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.workers.stop();
        } else {
            // Their locks may be held by threads that a fork did not copy.
            std::mem::forget(Arc::clone(&self.workers));
        }
    }
}
