//! Which rows a step of an epoch has, and what it delivers.

use std::sync::Arc;

use ferrosql_dataset::Result;
use ferrosql_media::Random;

use crate::blocks::Blocks;
use crate::draft::{Draft, Pick};
use crate::drafts_ahead::DraftsAhead;
use crate::job::{Job, Made};
use crate::order::Order;
use crate::readahead::Readahead;
use crate::{Batch, EpochOptions, Feed, Form, Shuffle, Skipped, Stage};

const ORDER_STREAM: u64 = 0;
const AUGMENTATION_STREAM: u64 = 1;
const STAND_IN_STREAM: u64 = 2;
const STAND_IN_TRIES: u64 = 1000;

pub struct Delivery {
    /// With one rank it has no rows if all of them were skipped.
    pub batch: Batch,
    pub rows: usize,
    /// Whether its row is one that another batch has too, which only keeps this batch from being empty.
    pub is_repeat: bool,
    pub skipped: Vec<Skipped>,
    pub step: u64,
    /// Where the next step begins.
    pub position: u64,
}

/// The order and the augmentations depend on the seed, the epoch and the position alone.
pub(crate) struct Picker {
    pub feed: Arc<Feed>,
    pub options: EpochOptions,
    pub blocks: Option<Blocks>,
    random: Random,
}

impl Picker {
    fn pick(&self, position: u64) -> Pick {
        let key = self.random.child(ORDER_STREAM);
        let row = match (&self.feed.weights, self.blocks) {
            (Some(weights), _) => weights.draw(key.child(position)),
            (None, Some(blocks)) => blocks.row_at(position, key),
            (None, None) => {
                Order::new(self.feed.list.count(), Some(key).filter(|_| self.options.shuffle != Shuffle::No))
                    .row_at(position)
            }
        };
        Pick { row, random: self.random.child(AUGMENTATION_STREAM).child(self.feed.first_row + position) }
    }

    pub fn picks(&self, step: u64) -> Vec<Pick> {
        let (positions, _) = self.options.schedule.batch(step, self.options.rank);
        positions.into_iter().map(|position| self.pick(position)).collect()
    }
}

pub(crate) struct Steps {
    pub picker: Arc<Picker>,
    readahead: Option<Readahead>,
    drafts_ahead: Option<DraftsAhead>,
}

impl Steps {
    pub fn new(feed: Arc<Feed>, options: EpochOptions) -> Self {
        // Rows without blobs have nothing to gain from blocks.
        let has_blobs = !feed.source.listed_cells.is_empty() || feed.source.taken.row_bytes > 0;
        let wants_blocks = options.shuffle == Shuffle::Blocks && feed.weights.is_none() && has_blobs;
        let blocks = wants_blocks.then(|| Blocks::new(feed.list.count(), feed.row_bytes())).flatten();
        let picker =
            Arc::new(Picker { feed, options, blocks, random: Random::new(options.seed).child(options.number) });
        Self { readahead: Readahead::new(&picker), drafts_ahead: DraftsAhead::new(&picker), picker }
    }

    pub fn draft(&self, step: u64) -> Result<Draft> {
        let mut stopwatch = self.picker.feed.times.start();
        let fetched = self.readahead.as_ref().map(|readahead| readahead.wait_for(step)).transpose()?;
        stopwatch.lap(Stage::Read);
        drop(stopwatch);
        let draft = match &self.drafts_ahead {
            Some(drafts) => drafts.wait_for(step)?,
            None => Draft::new(&self.picker.feed, self.picker.picks(step))?,
        };
        Ok(Draft { fetched, ..draft })
    }

    pub fn deliver(&self, step: u64, job: Job) -> Result<Delivery> {
        let EpochOptions { schedule, rank, .. } = self.picker.options;
        let ((positions, mut is_repeat), Made { mut batch, mut rows, skipped }) =
            (schedule.batch(step, rank), job.assemble()?);
        // A rank with a batch fewer than the others would leave them waiting for ever.
        if let Some(last) = skipped.last().filter(|_| rows == 0 && schedule.ranks > 1) {
            let none_found =
                || last.error.clone().at("no row could be loaded in place of a batch that was all skipped");
            (batch, rows, is_repeat) = (self.stand_in(positions[0])?.ok_or_else(none_found)?, 1, true);
        }
        Ok(Delivery { batch, rows, is_repeat, skipped, step, position: schedule.position(step + 1) })
    }

    /// Any one row that can be loaded.
    fn stand_in(&self, position: u64) -> Result<Option<Batch>> {
        let rows = self.picker.feed.list.count();
        let candidates = Order::new(rows, Some(self.picker.random.child(STAND_IN_STREAM).child(position)));
        for attempt in 0..rows.min(STAND_IN_TRIES) {
            let draft = Draft::new(&self.picker.feed, vec![self.picker.pick(candidates.row_at(attempt))])?;
            let job = Job::new(Arc::clone(&self.picker.feed), draft, Form::Stacked)?;
            job.work(|| false);
            if let Made { batch, rows: 1, .. } = job.assemble()? {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}
