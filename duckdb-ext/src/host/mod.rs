//! DuckDB's two C APIs. The footer of the extension's file decides which entry point DuckDB calls.

mod direct;
mod v1;
mod v2;
mod vector;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use ferrosql_dataset::{Error, Result};

use self::vector::Vector;
use crate::functions::{Function, Output};
use crate::signals;
use crate::state::State;

/// Runs `function` on one batch.
///
/// Panics are caught, but not around the writing: there the stable API throws a C++ exception when DuckDB is out of
/// memory, and catching that would abort the process.
fn call<V: Vector>(
    function: &Function,
    state: &mut State,
    argument: impl Fn(usize) -> Result<V>,
    (result, result_type): (&V, &DataType),
    rows: usize,
) -> Result<()> {
    if rows == 0 {
        return Ok(());
    }
    let mut output = Error::catching(|| {
        let read =
            |(at, data_type)| vector::read(&argument(at)?, data_type, if at < function.constants { 1 } else { rows });
        (function.body)(state, &function.parameters.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?)
    })?;
    if let Output::Cells(cells, _) = &output
        && direct::read_blobs(cells, state, result)?
    {
        return Ok(());
    }
    let mut written = 0;
    while written < rows {
        let pieces = Error::catching(|| {
            signals::check(state.watch.as_ref())?;
            let pieces = output.next(written, result_type, state)?;
            let fits = |piece: &ArrayRef| piece.data_type() == result_type;
            let count: usize = pieces.iter().map(Array::len).sum();
            assert!(pieces.iter().all(fits) && (1..=rows - written).contains(&count), "a result that fits its vector");
            Ok(pieces)
        })?;
        for piece in pieces {
            vector::write(result, written, &piece)?;
            written += piece.len();
        }
    }
    Ok(())
}
