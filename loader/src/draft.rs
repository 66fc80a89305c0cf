//! The first stage of a batch: its rows from the list, and the sizes of the blobs that it will hold undecoded.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use ferrosql_dataset::{Error, Result};
use ferrosql_media::Random;

use crate::readahead::Chunk;
use crate::{AllocateBlobs, BlobList, Feed, Stage};

/// A row of the list, with what decides its augmentation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick {
    pub row: u64,
    pub random: Random,
}

#[derive(Debug)]
pub struct Skipped {
    /// Its position in the query's result.
    pub row: u64,
    pub error: Error,
}

pub(crate) enum Room {
    NotNeeded,
    Wanted(Vec<Option<usize>>),
    Given(Box<dyn BlobList>),
}

pub(crate) struct Draft {
    pub picks: Vec<Pick>,
    /// As the query gave them, and then the same columns with their NULLs filled.
    pub rows: RecordBatch,
    pub arrays: Vec<ArrayRef>,
    /// Per column.
    pub rooms: Vec<Room>,
    pub skipped: Vec<Skipped>,
    /// Keeps in memory the blobs that were read ahead.
    pub fetched: Option<Chunk>,
}

impl Draft {
    pub fn new(feed: &Feed, mut picks: Vec<Pick>) -> Result<Self> {
        match Self::of_all(feed, &picks) {
            Err(error) if feed.skips(&error) => {}
            whole => return whole,
        }
        let mut skipped = Vec::new();
        picks.retain(|pick| match Self::of_all(feed, &[*pick]) {
            Err(error) if feed.skips(&error) => {
                skipped.push(Skipped { row: pick.row, error });
                false
            }
            _ => true,
        });
        Ok(Self { skipped, ..Self::of_all(feed, &picks)? })
    }

    fn of_all(feed: &Feed, picks: &[Pick]) -> Result<Self> {
        let (source, mut stopwatch) = (&feed.source, feed.times.start());
        let listed: Vec<u64> = picks.iter().map(|pick| pick.row).collect();
        let rows = match &source.finish {
            _ if picks.is_empty() => RecordBatch::new_empty(source.schema.clone()),
            Some(finish) => {
                let rows = finish(feed.list.gather(&listed)?)?;
                stopwatch.lap(if source.taken.row_bytes > 0 { Stage::Read } else { Stage::Collate });
                rows
            }
            None => feed.list.gather(&listed)?,
        };
        let arrays = feed.columns.usable(&rows, feed.skips_errors, |row| feed.first_row + listed[row])?;
        stopwatch.lap(Stage::Collate);
        let mut rooms = Vec::with_capacity(arrays.len());
        for (column, array) in feed.columns.0.iter().zip(&arrays) {
            let is_undecoded = column.holds_cells && column.decoder.is_none();
            rooms.push(if is_undecoded {
                Room::Wanted(source.blobs.lengths(array.as_binary())?)
            } else {
                Room::NotNeeded
            });
        }
        stopwatch.lap(Stage::Read);
        Ok(Self { picks: picks.to_vec(), rows, arrays, rooms, skipped: Vec::new(), fetched: None })
    }

    /// The size of the blobs that wait for room, if any column does.
    pub fn bytes_wanted(&self) -> Option<usize> {
        let wanted =
            |room: &Room| if let Room::Wanted(lengths) = room { Some(lengths.iter().flatten().sum()) } else { None };
        self.rooms.iter().filter_map(wanted).reduce(usize::saturating_add)
    }

    /// Runs on the thread that takes the batches. Memory that it frees is then its own, which the system allocator
    /// reuses instead of returning it to the kernel.
    pub fn furnish(&mut self, allocate: AllocateBlobs) -> Result<()> {
        for room in &mut self.rooms {
            if let Room::Wanted(lengths) = room {
                *room = Room::Given(allocate(lengths)?);
            }
        }
        Ok(())
    }
}
