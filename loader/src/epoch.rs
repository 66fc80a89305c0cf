use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::task::Poll;
use std::time::Duration;

use ferrosql_dataset::{Error, ErrorKind, Result};
use ferrosql_media::Random;
use rayon::ThreadPool;

use crate::batch::Draft;
use crate::order::Order;
use crate::{Batch, Loader, batch};

/// Batches in the making or waiting to be taken. There are more only where so few rows would leave threads idle.
pub(crate) const BATCHES_AHEAD: usize = 3;
const ORDER_STREAM: u64 = 0;
const AUGMENTATION_STREAM: u64 = 1;

/// What the threads of one epoch share.
pub(crate) struct EpochState {
    pub loader: Arc<Loader>,
    pub order: Order,
    pub augmentation: Random,
    abandoned: AtomicBool,
}

impl EpochState {
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }
}

/// One pass over the rows. Its threads end when it does, or when it is dropped.
pub struct Epoch {
    state: Arc<EpochState>,
    /// `None` once the last batch has been taken.
    pool: Option<ThreadPool>,
    /// The process that has the threads.
    process: u32,
    unstarted: Range<u64>,
    started: VecDeque<Receiver<Result<Batch>>>,
}

impl Epoch {
    /// The order and the augmentations depend on the seed, on `number` and on the position alone.
    pub fn start(loader: &Arc<Loader>, number: u64) -> Result<Self> {
        let (options, threads) = (&loader.options, loader.threads());
        let random = Random::new(options.seed).child(number);
        let state = EpochState {
            loader: Arc::clone(loader),
            order: Order::new(loader.rows(), options.shuffle.then(|| random.child(ORDER_STREAM))),
            augmentation: random.child(AUGMENTATION_STREAM),
            abandoned: AtomicBool::new(false),
        };
        let mut epoch = Self {
            state: Arc::new(state),
            pool: Some(loader.start_threads()?),
            process: std::process::id(),
            unstarted: 0..loader.batches(),
            started: VecDeque::new(),
        };
        (0..BATCHES_AHEAD.max((4 * threads).div_ceil(options.batch_size))).for_each(|_| epoch.start_batch());
        Ok(epoch)
    }

    fn start_batch(&mut self) {
        let Some((number, pool)) = self.unstarted.next().zip(self.pool.as_ref()) else { return };
        let (state, size) = (Arc::clone(&self.state), self.state.loader.options.batch_size as u64);
        let positions = number * size..((number + 1) * size).min(state.loader.rows());
        let (delivery, receiver) = sync_channel(1);
        match Draft::with_room(&state, &positions) {
            Ok(draft) => pool.spawn_fifo(move || batch::make(state, positions, draft, delivery)),
            Err(error) => drop(delivery.send(Err(error))),
        }
        self.started.push_back(receiver);
    }

    /// The next batch, `None` after the last, or `Pending` if it is not ready within `patience`.
    pub fn poll(&mut self, patience: Duration) -> Poll<Option<Result<Batch>>> {
        let Some(next) = self.started.front() else { return Poll::Ready(None) };
        if self.process != std::process::id() {
            return Poll::Ready(Some(Err(Error::argument("this iterator was made before a fork; call iter() again"))));
        }
        let batch = match next.recv_timeout(patience) {
            Ok(batch) => batch,
            Err(RecvTimeoutError::Timeout) => return Poll::Pending,
            Err(RecvTimeoutError::Disconnected) => Err(Error::new(ErrorKind::Internal, "a loader thread has died")),
        };
        self.started.pop_front();
        self.start_batch();
        self.pool.take_if(|_| self.started.is_empty());
        Poll::Ready(Some(batch))
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        self.state.abandoned.store(true, Relaxed);
        if self.process != std::process::id() {
            // Their locks may be held by threads that a fork did not copy.
            std::mem::forget((self.pool.take(), std::mem::take(&mut self.started)));
        }
    }
}
