//! Making one batch. One thread prepares it, all threads decode its rows, and the last one to finish delivers it.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use ferrosql_dataset::blob::{Cell, Scratch};
use ferrosql_dataset::{Error, ErrorKind, Result};
use ferrosql_media::image::ImageDecoder;
use parking_lot::Mutex;

use crate::collate::{check_nulls, collate, describe_row};
use crate::epoch::EpochState;
use crate::images::ImageBatch;
use crate::{Batch, BlobList, Column};

thread_local! {
    static TOOLS: RefCell<(Scratch, ImageDecoder)> = RefCell::default();
}

enum Slot {
    Ready(Column),
    Decoding { decoder: usize, blobs: LargeBinaryArray, are_cells: bool, images: ImageBatch },
}

struct BatchJob {
    epoch: Arc<EpochState>,
    /// Where the batch lies in the epoch.
    positions: Range<u64>,
    rows: RecordBatch,
    slots: Vec<Slot>,
    next_row: AtomicUsize,
    /// That of the lowest row, so that timing does not decide which error is reported.
    failure: Mutex<Option<(usize, Error)>>,
}

/// A batch's rows from the list, and per column the room for blobs that are delivered undecoded.
pub(crate) struct Draft {
    rows: RecordBatch,
    rooms: Vec<Option<Box<dyn BlobList>>>,
}

impl Draft {
    /// Runs on the thread that takes the batches, where there are such blobs. Memory that it frees is then its own,
    /// which the system allocator reuses instead of returning it to the kernel.
    pub fn with_room(epoch: &EpochState, positions: &Range<u64>) -> Result<Option<Self>> {
        let (loader, source) = (&epoch.loader, &epoch.loader.source);
        let is_undecoded = |column: &usize| source.cells.contains(column) && loader.decoders[*column].is_none();
        if source.finish.is_some() || !source.cells.iter().any(is_undecoded) {
            return Ok(None);
        }
        let Self { rows, .. } = Self::new(epoch, positions)?;
        let room = |column| (loader.options.allocate_blobs)(&source.blobs.lengths(rows.column(column).as_binary())?);
        let rooms = (0..rows.num_columns()).map(|column| is_undecoded(&column).then(|| room(column)).transpose());
        Ok(Some(Self { rooms: rooms.collect::<Result<_>>()?, rows }))
    }

    fn new(epoch: &EpochState, positions: &Range<u64>) -> Result<Self> {
        let listed: Vec<u64> = positions.clone().map(|position| epoch.order.row_at(position)).collect();
        let mut rows = epoch.loader.rows.gather(&listed)?;
        if let Some(finish) = &epoch.loader.source.finish {
            rows = finish(rows)?;
            check_nulls(&rows, &epoch.loader.decoders, |row| listed[row])?;
        }
        Ok(Self { rows, rooms: Vec::new() })
    }
}

/// Runs on the epoch's pool.
pub(crate) fn make(
    epoch: Arc<EpochState>,
    positions: Range<u64>,
    draft: Option<Draft>,
    delivery: SyncSender<Result<Batch>>,
) {
    if epoch.is_abandoned() {
        return;
    }
    let threads = rayon::current_num_threads().min((positions.end - positions.start) as usize);
    let helpers = if epoch.loader.options.images.is_empty() { 0 } else { threads - 1 };
    let job = match Error::catching(|| BatchJob::prepare(epoch, positions, draft)) {
        Ok(job) => Arc::new(job),
        Err(error) => return drop(delivery.send(Err(error))),
    };
    for _ in 0..helpers {
        let (job, delivery) = (Arc::clone(&job), delivery.clone());
        rayon::spawn_fifo(move || job.work(&delivery));
    }
    job.work(&delivery);
}

impl BatchJob {
    fn prepare(epoch: Arc<EpochState>, positions: Range<u64>, draft: Option<Draft>) -> Result<Self> {
        let (loader, source) = (&epoch.loader, &epoch.loader.source);
        let Draft { rows, mut rooms } = draft.map_or_else(|| Draft::new(&epoch, &positions), Ok)?;
        let slot = |(column, array): (usize, &ArrayRef)| {
            let are_cells = source.cells.contains(&column);
            Ok(match loader.decoders[column] {
                Some(decoder) => Slot::Decoding {
                    decoder,
                    blobs: cast(array, &DataType::LargeBinary)?.as_binary().clone(),
                    are_cells,
                    images: ImageBatch::new(&loader.options.images[decoder], rows.num_rows(), &loader.buffers),
                },
                None if are_cells => Slot::Ready(match rooms.get_mut(column).and_then(Option::take) {
                    Some(mut room) => {
                        source.blobs.fetch_into(array.as_binary(), room.buffers())?;
                        Column::Blobs(room)
                    }
                    None => Column::Values(Arc::new(source.blobs.fetch(array.as_binary())?)),
                }),
                None => Slot::Ready(collate(array)?),
            })
        };
        let slots = rows.columns().iter().enumerate().map(slot).collect::<Result<_>>()?;
        Ok(Self { epoch, positions, rows, slots, next_row: AtomicUsize::new(0), failure: Mutex::default() })
    }

    fn work(self: Arc<Self>, delivery: &SyncSender<Result<Batch>>) {
        while !self.epoch.is_abandoned() {
            let row = self.next_row.fetch_add(1, Relaxed);
            if row >= self.rows.num_rows() {
                break;
            }
            if let Err(error) = Error::catching(|| TOOLS.with_borrow_mut(|tools| self.decode_row(row, tools))) {
                self.next_row.fetch_max(self.rows.num_rows(), Relaxed);
                let mut failure = self.failure.lock();
                if failure.as_ref().is_none_or(|(earlier, _)| row < *earlier) {
                    *failure = Some((row, error));
                }
            }
        }
        if let Some(job) = Arc::into_inner(self).filter(|job| !job.epoch.is_abandoned()) {
            // The receiver is gone if the epoch has just been dropped.
            let _ = delivery.send(Error::catching(|| job.assemble()));
        }
    }

    /// Each blob is read just before it is decoded, while it is still in the core's cache.
    fn decode_row(&self, row: usize, (scratch, image_decoder): &mut (Scratch, ImageDecoder)) -> Result<()> {
        let (loader, position) = (&self.epoch.loader, self.positions.start + row as u64);
        for slot in &self.slots {
            let Slot::Decoding { decoder, blobs, are_cells, images } = slot else { continue };
            let column = &loader.options.images[*decoder];
            let cell = if *are_cells { Cell::unpack(blobs.value(row)) } else { Cell::Inline(blobs.value(row)) };
            let random = self.epoch.augmentation.child(position).child(*decoder as u64);
            match image_decoder.decode(loader.source.blobs.read(cell, scratch)?, &column.options, random) {
                // SAFETY: `next_row` hands each row to one thread.
                Ok(picture) => unsafe { images.store(row, picture, column) },
                Err(cause) => {
                    let in_query = || describe_row(&self.rows, row, self.epoch.order.row_at(position));
                    let place = loader.source.blobs.describe(cell, scratch).unwrap_or_else(in_query);
                    let message = format!("{place}: cannot decode column '{}': {cause}", column.name);
                    return Err(Error::new(ErrorKind::Decode, message));
                }
            }
        }
        Ok(())
    }

    fn assemble(self) -> Result<Batch> {
        if let Some((_, error)) = self.failure.into_inner() {
            return Err(error);
        }
        let mut batch = Batch::new();
        for (field, slot) in self.epoch.loader.source.schema.fields().iter().zip(self.slots) {
            match slot {
                Slot::Ready(column) => batch.push((field.name().clone(), column)),
                Slot::Decoding { images, .. } => images.add_to(&mut batch, field.name()),
            }
        }
        Ok(batch)
    }
}
