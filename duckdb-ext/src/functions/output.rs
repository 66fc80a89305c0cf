//! A function's result for one batch. Large ones are made piece by piece, so that only DuckDB holds the whole.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::datatypes::DataType;
use ferrosql_dataset::Result;
use ferrosql_dataset::blob::Cell;

use super::lists::Lists;
use super::media::MediaRows;
use crate::signals;
use crate::state::State;

/// Blobs are copied into DuckDB's vector in pieces this large, which stay in the processor's cache.
const PIECE_BYTES: u64 = 256 << 10;
/// The requests for one piece run at once, and each piece costs a round trip.
const REMOTE_PIECE_BYTES: u64 = 32 << 20;

pub enum Output {
    Values(ArrayRef),
    /// Blobs that the state's reader still has to fetch, and the bytes of those that it has.
    Cells(LargeBinaryArray, u64),
    Lists(Lists),
    Media(MediaRows),
}

impl Output {
    pub fn cells(cells: ArrayRef) -> Self {
        Self::Cells(cells.as_binary().clone(), 0)
    }

    /// One or more rows, from `start` on.
    pub fn next(&mut self, start: usize, data_type: &DataType, state: &State) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Values(values) => Ok(vec![Arc::clone(values)]),
            Self::Lists(lists) => Ok(vec![lists.next(start, data_type, state)?]),
            Self::Media(rows) => rows.next(start, &state.settings),
            Self::Cells(cells, held) => {
                // On what has been read, because a length that a damaged index claims deserves its own error.
                state.settings.check_room(*held, format_args!("{} blobs", cells.len()))?;
                let remote_bytes = REMOTE_PIECE_BYTES.min(state.settings.batch_bytes());
                let piece = piece(cells, start, if state.blobs.is_remote() { remote_bytes } else { PIECE_BYTES });
                let blobs = signals::stoppable(state.watch.as_ref(), || state.blobs.fetch(&piece))?;
                *held += blobs.values().len() as u64;
                Ok(vec![Arc::new(blobs)])
            }
        }
    }
}

fn piece(cells: &LargeBinaryArray, start: usize, enough_bytes: u64) -> LargeBinaryArray {
    let (mut end, mut bytes) = (start, 0u64);
    while end < cells.len() && bytes < enough_bytes {
        if cells.is_valid(end) {
            bytes = bytes.saturating_add(Cell::unpack(cells.value(end)).length());
        }
        end += 1;
    }
    cells.slice(start, end - start)
}
