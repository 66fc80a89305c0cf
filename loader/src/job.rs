//! The second stage of a batch. Any number of threads take its rows one by one, and then one assembles it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, RecordBatch};
use arrow::compute::{cast, filter};
use arrow::datatypes::DataType;
use ferrosql_dataset::blob::Cell;
use ferrosql_dataset::{Error, Result};
use ferrosql_media::image::Framing;

use crate::collate::collate;
use crate::decode::Task;
use crate::draft::{Draft, Pick, Room};
use crate::nulls::describe_row;
use crate::readahead::Chunk;
use crate::sinks::Sink;
use crate::times::Stopwatch;
use crate::{Batch, BlobList, Column, Decoder, Feed, Form, Skipped, Stage, stack};

enum Slot {
    Small(ArrayRef),
    Fetched(Box<dyn BlobList>),
    Decoding(Box<LargeBinaryArray>, Sink),
}

pub(crate) struct Job {
    feed: Arc<Feed>,
    form: Form,
    picks: Vec<Pick>,
    rows: RecordBatch,
    slots: Vec<Slot>,
    /// The columns that are being decoded, each after the one whose crop it shares.
    decoding: Vec<usize>,
    next_row: AtomicUsize,
    /// By row, so that timing does not decide which error is reported.
    failures: Mutex<BTreeMap<usize, Error>>,
    skipped: Vec<Skipped>,
    _fetched: Option<Chunk>,
}

pub(crate) struct Made {
    pub batch: Batch,
    pub rows: usize,
    pub skipped: Vec<Skipped>,
}

impl Job {
    /// Fetches the blobs that have been given room. The others are read row by row.
    pub fn new(feed: Arc<Feed>, draft: Draft, form: Form) -> Result<Self> {
        let Draft { picks, rows, arrays, rooms, skipped, fetched } = draft;
        let (mut slots, mut failures, mut stopwatch) = (Vec::new(), BTreeMap::new(), feed.times.start());
        for ((column, array), room) in feed.columns.0.iter().zip(arrays).zip(rooms) {
            slots.push(match (room, &column.decoder) {
                (Room::NotNeeded, None) => Slot::Small(array),
                (Room::Given(mut room), _) => {
                    fetch(&feed, array.as_binary(), room.as_mut(), &mut failures)?;
                    stopwatch.lap(Stage::Read);
                    Slot::Fetched(room)
                }
                (_, decoder) => Slot::Decoding(
                    Box::new(cast(&array, &DataType::LargeBinary)?.as_binary().clone()),
                    Sink::new(decoder.as_ref().unwrap_or(&Decoder::Bytes), picks.len(), form, &feed.buffers),
                ),
            });
        }
        stopwatch.lap(Stage::Collate);
        drop(stopwatch);
        let mut decoding: Vec<usize> = (0..slots.len()).filter(|&at| matches!(slots[at], Slot::Decoding(..))).collect();
        decoding.sort_by_key(|&column| feed.columns.0[column].leader.is_some());
        let (next_row, failures) = (AtomicUsize::new(0), Mutex::new(failures));
        Ok(Self { feed, form, picks, rows, slots, decoding, next_row, failures, skipped, _fetched: fetched })
    }

    /// Those that no thread has taken.
    pub fn rows_left(&self) -> usize {
        if self.decoding.is_empty() { 0 } else { self.picks.len().saturating_sub(self.next_row.load(Relaxed)) }
    }

    /// Decodes rows until none is left.
    pub fn work(&self, is_abandoned: impl Fn() -> bool) {
        let mut stopwatch = self.feed.times.start();
        while !self.decoding.is_empty() && !is_abandoned() {
            let row = self.next_row.fetch_add(1, Relaxed);
            if row >= self.picks.len() {
                break;
            }
            if let Err(error) = Error::catching(|| self.decode_row(row, &mut stopwatch)) {
                if !self.feed.skips(&error) {
                    self.next_row.fetch_max(self.picks.len(), Relaxed);
                }
                self.failures.lock().unwrap_or_else(PoisonError::into_inner).insert(row, error);
            }
        }
    }

    fn decode_row(&self, row: usize, stopwatch: &mut Stopwatch<'_>) -> Result<()> {
        let pick = self.picks[row];
        for &at in &self.decoding {
            let (Slot::Decoding(blobs, sink), column) = (&self.slots[at], &self.feed.columns.0[at]) else { continue };
            let blob = blobs.is_valid(row).then(|| blobs.value(row));
            let cell = blob.map(if column.holds_cells { Cell::unpack } else { Cell::Inline });
            let shared = column.leader.and_then(|leader| match &self.slots[leader] {
                Slot::Decoding(_, Sink::Images(images)) => images.frames.get(row),
                _ => None,
            });
            let random = pick.random.child(column.stream);
            let framing = shared.map_or(random.into(), |frame| Framing::Like(*frame));
            let seek = (&self.feed.seek_tables[at], pick.row);
            let task = Task { blobs: &self.feed.source.blobs, column, cell, random, framing, seek, sink, row };
            // SAFETY: `next_row` hands each row to one thread.
            unsafe { task.run(stopwatch, || describe_row(&self.rows, row, self.feed.first_row + pick.row)) }?;
        }
        Ok(())
    }

    /// Every row must have been worked on.
    pub fn assemble(self) -> Result<Made> {
        let Self { feed, form, picks, rows, slots, failures, mut skipped, .. } = self;
        // Its arrays can then become tensors without a copy.
        drop(rows);
        let (mut stopwatch, mut kept, mut batch) = (feed.times.start(), vec![true; picks.len()], Batch::new());
        for (row, error) in failures.into_inner().unwrap_or_else(PoisonError::into_inner) {
            if !feed.skips(&error) {
                return Err(error);
            }
            kept[row] = false;
            skipped.push(Skipped { row: picks[row].row, error });
        }
        let mask = BooleanArray::from(kept.clone());
        let kept_rows = |array: ArrayRef| filter(&array, &mask);
        for (column, slot) in feed.columns.0.iter().zip(slots) {
            match slot {
                Slot::Small(array) => match (collate(kept_rows(array)?, form)?, &column.pad) {
                    (Column::Tensors(rows), Some(value)) => {
                        stack::add_padded(
                            &mut batch,
                            &column.name,
                            &rows.into_iter().flatten().collect::<Vec<_>>(),
                            value,
                        )?;
                    }
                    (values, _) => batch.push((column.name.clone(), values)),
                },
                Slot::Fetched(mut blobs) => {
                    blobs.retain(&kept);
                    batch.push((column.name.clone(), Column::Blobs(blobs)));
                }
                Slot::Decoding(_, sink) => sink.add_to(&mut batch, column, &kept, form)?,
            }
        }
        stopwatch.lap(Stage::Collate);
        Ok(Made { batch, rows: mask.true_count(), skipped })
    }
}

/// All at once, and only after an error that may be skipped, one by one to find its rows.
fn fetch(
    feed: &Feed,
    cells: &LargeBinaryArray,
    room: &mut dyn BlobList,
    failures: &mut BTreeMap<usize, Error>,
) -> Result<()> {
    match feed.source.blobs.fetch_into(cells, room.buffers()) {
        Err(error) if feed.skips(&error) => {}
        whole => return whole,
    }
    for (row, buffer) in room.buffers().into_iter().enumerate() {
        failures
            .extend(feed.source.blobs.fetch_into(&cells.slice(row, 1), vec![buffer]).err().map(|error| (row, error)));
    }
    Ok(())
}
