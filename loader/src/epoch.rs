//! The threads that make one epoch's batches.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use ferrosql_dataset::{Error, Result};
use rayon::ThreadPool;

use crate::draft::Draft;
use crate::job::Job;
use crate::queue::Queue;
use crate::step::Steps;
use crate::{AllocateBlobs, Delivery, Feed, Form, Schedule};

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

struct Shared {
    steps: Steps,
    /// The standard library's, whose waiters are in no table that a fork could copy while it is locked.
    queue: Mutex<Queue>,
    changed: Condvar,
    abandoned: AtomicBool,
}

/// One pass over the rows. Its threads end when it does, or when it is dropped.
pub struct Epoch {
    shared: Arc<Shared>,
    /// `None` once the last batch has been taken.
    pool: Mutex<Option<ThreadPool>>,
    /// The process that has the threads.
    process: u32,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Epoch {
    pub fn start(feed: &Arc<Feed>, options: EpochOptions) -> Result<Self> {
        let EpochOptions { schedule, threads, first_step, stride, rank, .. } = options;
        if schedule.batch_size == 0 || threads == 0 || stride == 0 || rank >= schedule.ranks {
            return Err(Error::argument(format_args!("an epoch cannot run with {options:?}")));
        }
        let at_once = (4 * threads).div_ceil(schedule.batch_size as usize);
        let shared = Shared {
            steps: Steps::new(Arc::clone(feed), options),
            queue: Mutex::new(Queue::new((first_step..schedule.steps()).step_by(stride), at_once)),
            changed: Condvar::new(),
            abandoned: AtomicBool::new(false),
        };
        let pool = Mutex::new(Some(crate::start_threads(threads)?));
        let epoch = Self { shared: Arc::new(shared), pool, process: std::process::id() };
        epoch.start_steps();
        Ok(epoch)
    }

    fn spawn(&self, work: impl FnOnce(&Arc<Shared>) + Send + 'static) {
        if let Some(pool) = &*lock(&self.pool) {
            let shared = Arc::clone(&self.shared);
            pool.spawn_fifo(move || work(&shared));
        }
    }

    fn start_steps(&self) {
        while let Some(step) = self.shared.with_queue(Queue::start_next) {
            self.spawn(move |shared| shared.draft(step));
        }
    }

    /// The next batch, or `None` after the last. It never waits, and calls `allocate_blobs` on this thread.
    pub fn poll(&self) -> Poll<Option<Result<Delivery>>> {
        if self.process != std::process::id() {
            return Poll::Ready(Some(Err(Error::argument("this iterator was made before a fork; call iter() again"))));
        }
        let done = self.shared.with_queue(Queue::take_done);
        while let Some((step, mut draft)) = self.shared.with_queue(Queue::take_draft) {
            let draft = draft.furnish(self.shared.steps.picker.options.allocate_blobs).map(|()| draft);
            self.spawn(move |shared| shared.make(step, draft));
        }
        self.start_steps();
        let is_finished = self.shared.with_queue(|queue| queue.is_finished());
        lock(&self.pool).take_if(|_| is_finished);
        if done.is_some() || is_finished { Poll::Ready(done) } else { Poll::Pending }
    }

    /// Returns when [`Self::poll`] has something to do, or after `patience`.
    pub fn wait(&self, patience: Duration) {
        drop(self.shared.changed.wait_timeout_while(lock(&self.shared.queue), patience, |queue| !queue.needs_taker()));
    }
}

/// What runs on the pool.
impl Shared {
    fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    fn with_queue<T>(&self, action: impl FnOnce(&mut Queue) -> T) -> T {
        action(&mut lock(&self.queue))
    }

    fn report(self: &Arc<Self>, change: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.queue);
        change(&mut queue);
        let (steps, needs_taker): (Vec<u64>, _) =
            (std::iter::from_fn(|| queue.start_next()).collect(), queue.needs_taker());
        drop(queue);
        if needs_taker {
            self.changed.notify_all();
        }
        for step in steps {
            let shared = Arc::clone(self);
            rayon::spawn_fifo(move || shared.draft(step));
        }
    }

    fn draft(self: &Arc<Self>, step: u64) {
        if self.is_abandoned() {
            return;
        }
        let draft = Error::catching(|| self.steps.draft(step));
        match (draft.as_ref().ok().and_then(Draft::bytes_wanted), draft) {
            (Some(bytes), Ok(draft)) => self.report(|queue| queue.set_drafted(step, draft, bytes)),
            (_, draft) => self.make(step, draft),
        }
    }

    fn make(self: &Arc<Self>, step: u64, draft: Result<Draft>) {
        if self.is_abandoned() {
            return;
        }
        let job = match Error::catching(|| Job::new(Arc::clone(&self.steps.picker.feed), draft?, Form::Stacked)) {
            Ok(job) => Arc::new(job),
            Err(error) => return self.report(|queue| queue.set_done(step, Err(error))),
        };
        for _ in 1..job.useful_threads(self.steps.picker.options.threads) {
            let (shared, job) = (Arc::clone(self), Arc::clone(&job));
            rayon::spawn_fifo(move || shared.work(step, job));
        }
        self.work(step, job);
    }

    /// The last thread to finish delivers the batch.
    fn work(self: &Arc<Self>, step: u64, job: Arc<Job>) {
        job.work(|| self.is_abandoned());
        if let Some(job) = Arc::into_inner(job).filter(|_| !self.is_abandoned()) {
            let outcome = Error::catching(|| self.steps.deliver(step, job));
            self.report(|queue| queue.set_done(step, outcome));
        }
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Relaxed);
        if self.process != std::process::id() {
            // Their locks may be held by threads that a fork did not copy.
            std::mem::forget((std::mem::take(&mut self.pool), Arc::clone(&self.shared)));
        }
    }
}
