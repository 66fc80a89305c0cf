//! Reads a large batch of local blobs straight into DuckDB's memory, on several cores.
//!
//! DuckDB gives one index part to one thread, and most of that thread's time would go to touching new pages.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use arrow::array::{Array, LargeBinaryArray};
use ferrosql_dataset::{Error, Result, parallel};

use super::vector::{Vector, write_nulls};
use crate::signals;
use crate::state::State;

/// Less does not repay starting a thread.
const LEAST_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 1 << 20;
/// Between two looks for Ctrl-C.
const PIECES_A_WAVE: usize = 64;

/// Some rows, and the memory for their blobs, which one thread takes.
struct Piece<'a> {
    first: usize,
    lengths: &'a [usize],
    room: Mutex<Option<&'a mut [MaybeUninit<u8>]>>,
}

/// False if it has left the batch to be copied in pieces.
pub(super) fn read_blobs(cells: &LargeBinaryArray, state: &State, result: &impl Vector) -> Result<bool> {
    let Some(arena) = result.arena()?.filter(|_| !state.blobs.is_remote()) else { return Ok(false) };
    let lengths = Error::catching(|| state.blobs.lengths(cells))?;
    let lengths: Vec<usize> = lengths.into_iter().map(Option::unwrap_or_default).collect();
    if !(LEAST_BYTES..=state.settings.batch_bytes() as usize).contains(&lengths.iter().sum()) {
        return Ok(false);
    }
    let (mut pieces, mut first, mut bytes) = (Vec::new(), 0, 0);
    for (row, length) in lengths.iter().enumerate() {
        bytes += length;
        if bytes >= PIECE_BYTES || row + 1 == lengths.len() {
            pieces.push(Piece { first, lengths: &lengths[first..=row], room: Some(arena.allocate(bytes)?).into() });
            (first, bytes) = (row + 1, 0);
        }
    }
    write_nulls(result, 0, cells)?;
    for wave in pieces.chunks(PIECES_A_WAVE) {
        signals::check(state.watch.as_ref())?;
        let blobs = &state.blobs;
        let read = |at: usize, _: &mut ()| {
            let Piece { first, lengths, room } = &wave[at];
            let room = room.lock().ok().and_then(|mut room| room.take()).expect("each piece is read once");
            room.fill(MaybeUninit::new(0));
            // SAFETY: it has just been filled.
            let room = unsafe { room.assume_init_mut() };
            let mut rest = &mut *room;
            let targets = lengths.iter().map(|&length| rest.split_off_mut(..length).expect("it holds them all"));
            blobs.fetch_into(&cells.slice(*first, lengths.len()), targets.collect())?;
            Ok(&*room)
        };
        for (piece, mut bytes) in wave.iter().zip(parallel::map(0..wave.len(), state.settings.threads(), read)?) {
            for (row, &length) in (piece.first..).zip(piece.lengths).filter(|(row, _)| cells.is_valid(*row)) {
                // SAFETY: the vector has a row for each cell, and the bytes are from its arena.
                unsafe { arena.set(row, bytes.split_off(..length).expect("it holds them all")) };
            }
        }
    }
    Ok(true)
}
