//! Fetching the blobs of later steps from a store, while earlier ones are decoded.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ferrosql_dataset::blob::CacheFit;
use ferrosql_dataset::{Error, Result, runtime};

use crate::feed_blobs::Fetched;
use crate::step::Picker;
use crate::{EpochOptions, Shuffle};

const BYTES_AHEAD: u64 = 128 << 20;
const MOST_CHUNKS_AHEAD: u64 = 12;
/// Rows that lie together come in reads of this size.
const CHUNK_BYTES: u64 = 8 << 20;
const SHUFFLED_CHUNK_ROWS: u64 = 256;
/// So many chunks get a request for each blob, so that the first batches need not wait for the cache to fill.
const CHUNKS_BEFORE_FILLING: u64 = 1;

/// The blobs of some steps, in memory for as long as anyone holds this.
pub(crate) type Chunk = Arc<OnceLock<Result<Fetched>>>;

/// A chunk is the steps that begin in one span of the epoch's positions.
pub(crate) struct Readahead {
    picker: Arc<Picker>,
    span: u64,
    chunks_ahead: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the number of its steps that have yet to ask for it.
    started: BTreeMap<u64, (Chunk, usize)>,
    /// The first step of this process that is in no chunk yet.
    next_step: u64,
    count: u64,
}

impl Readahead {
    /// `None` where all blobs are local.
    pub fn new(picker: &Arc<Picker>) -> Option<Self> {
        let (feed, EpochOptions { schedule, stride, shuffle, first_step, .. }) = (&picker.feed, picker.options);
        let row_bytes = feed.source.blobs.is_remote().then(|| feed.row_bytes())?;
        let sharers = schedule.ranks * stride as u64;
        let span = match (picker.blocks, shuffle) {
            (Some(blocks), _) => blocks.window_rows(),
            (None, Shuffle::No) if feed.weights.is_none() => (CHUNK_BYTES / row_bytes).max(1) * sharers,
            _ => (CHUNK_BYTES / row_bytes).clamp(1, SHUFFLED_CHUNK_ROWS) * sharers,
        };
        let chunk_bytes = (span / sharers).max(schedule.batch_size).saturating_mul(row_bytes);
        let state = Mutex::new(State { next_step: first_step, ..State::default() });
        Some(Self {
            picker: Arc::clone(picker),
            span,
            chunks_ahead: (BYTES_AHEAD / chunk_bytes).clamp(1, MOST_CHUNKS_AHEAD),
            state,
        })
    }

    fn chunk_of(&self, step: u64) -> u64 {
        self.picker.options.schedule.position(step) / self.span
    }

    /// Returns once the step's blobs have come. Each step asks once.
    pub fn wait_for(&self, step: u64) -> Result<Chunk> {
        let (EpochOptions { schedule, stride, .. }, number) = (self.picker.options, self.chunk_of(step));
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        while state.next_step < schedule.steps()
            && (state.next_step <= step || state.started.range(number + 1..).count() < self.chunks_ahead as usize)
        {
            let (first, number) = (state.next_step, self.chunk_of(state.next_step));
            let steps =
                (first..schedule.steps()).step_by(stride).take_while(|&step| self.chunk_of(step) == number).count();
            state.next_step += (steps * stride) as u64;
            let chunk = self.start(first..state.next_step.min(schedule.steps()), state.count >= CHUNKS_BEFORE_FILLING);
            state.started.insert(number, (chunk, steps));
            state.count += 1;
        }
        let (chunk, unasked) = state.started.get_mut(&number).expect("it has been started");
        let chunk = Arc::clone(chunk);
        *unasked -= 1;
        if *unasked == 0 {
            state.started.remove(&number);
        }
        drop(state);
        match chunk.wait() {
            // Reading the rows one by one will find those that are to be skipped.
            Err(error) if !self.picker.feed.skips(error) => Err(error.clone()),
            _ => Ok(chunk),
        }
    }

    fn start(&self, steps: Range<u64>, may_fill: bool) -> Chunk {
        let (chunk, picker) = (Chunk::default(), Arc::clone(&self.picker));
        let fetch = move || {
            let (feed, EpochOptions { stride, shuffle, .. }) = (&picker.feed, picker.options);
            let rows: Vec<u64> =
                steps.step_by(stride).flat_map(|step| picker.picks(step)).map(|pick| pick.row).collect();
            let is_scattered = picker.blocks.is_none() && (shuffle != Shuffle::No || feed.weights.is_some());
            feed.prefetch(&rows, may_fill && is_scattered && feed.cache_fit() == CacheFit::Fill)
        };
        let slot = Arc::clone(&chunk);
        runtime::handle().spawn_blocking(move || drop(slot.set(Error::catching(fetch))));
        chunk
    }
}
