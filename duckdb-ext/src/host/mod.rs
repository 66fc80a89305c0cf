//! DuckDB's two C APIs. The footer of the extension's file decides which entry point DuckDB calls.

mod v1;
mod v2;
mod vector;

use arrow::array::{Array, AsArray, LargeBinaryArray};
use ferrosql_dataset::blob::Cell;
use ferrosql_dataset::{Error, Result};

use self::vector::Vector;
use crate::functions::{Function, Output};
use crate::signals;
use crate::state::State;

/// Blobs are copied into DuckDB's vector in pieces this large, which stay in the processor's cache.
const PIECE_BYTES: u64 = 256 << 10;

/// Runs `function` on one batch.
///
/// Panics are caught, but not around the writing: there the stable API throws a C++ exception when DuckDB is out of
/// memory, and catching that would abort the process.
fn call<V: Vector>(
    function: &Function,
    state: &mut State,
    argument: impl Fn(usize) -> Result<V>,
    result: &V,
    rows: usize,
) -> Result<()> {
    if rows == 0 {
        return Ok(());
    }
    let output = Error::catching(|| {
        let read =
            |(at, data_type)| vector::read(&argument(at)?, data_type, if at < function.constants { 1 } else { rows });
        let arguments = function.parameters.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let output = (function.body)(state, &arguments)?;
        let (Output::Values(values) | Output::Cells(values)) = &output;
        assert_eq!((values.len(), values.data_type()), (rows, &function.result), "a result that fits its vector");
        Ok(output)
    })?;
    let cells = match &output {
        Output::Values(values) => return vector::write(result, 0, values),
        Output::Cells(cells) => cells.as_binary(),
    };
    let (mut start, mut held) = (0, 0);
    while start < rows {
        let blobs = Error::catching(|| {
            signals::check()?;
            // On what has been read, because a length that a damaged index claims deserves its own error.
            state.settings.check_room(held, rows)?;
            state.blobs.fetch(&piece(cells, start))
        })?;
        vector::write(result, start, &blobs)?;
        (start, held) = (start + blobs.len(), held + blobs.values().len() as u64);
    }
    Ok(())
}

fn piece(cells: &LargeBinaryArray, start: usize) -> LargeBinaryArray {
    let (mut end, mut bytes) = (start, 0u64);
    while end < cells.len() && bytes < PIECE_BYTES {
        if cells.is_valid(end) {
            bytes = bytes.saturating_add(Cell::unpack(cells.value(end)).length());
        }
        end += 1;
    }
    cells.slice(start, end - start)
}
