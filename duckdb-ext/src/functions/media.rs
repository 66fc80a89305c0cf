//! The functions on media, which `ferrosql_media` lists.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray};
use ferrosql_dataset::blob::{cells_of_references, reference_type};
use ferrosql_dataset::{Error, ErrorKind, Result, parallel};
use ferrosql_media::functions::{self as media, Call, Failure, Portion};

use super::{Function, Output};
use crate::settings::Settings;
use crate::signals;

pub(super) fn functions() -> impl Iterator<Item = Function> {
    // Each of DuckDB's threads may hold a batch of results, and it does not count them all against its limit.
    let in_use = Arc::new(AtomicU64::new(0));
    let on_blobs = media::FUNCTIONS.iter().map(move |function| {
        let in_use = Arc::clone(&in_use);
        Function {
            name: function.name,
            parameters: function.parameters.iter().map(|(_, kind)| kind.data_type()).collect(),
            constants: 0,
            result: (function.result)(),
            media: Some(function),
            body: Box::new(move |state, arguments| {
                let call = Call::new(function, arguments).map_err(error_of)?;
                let bytes = (0..call.rows()).map(|row| call.result_bytes(row) as u64).sum();
                let total = in_use.fetch_add(bytes, Relaxed) + bytes;
                let rows = MediaRows { call, bytes, in_use: Arc::clone(&in_use) };
                state.settings.check_room(total, format_args!("{} results of {}", rows.call.rows(), function.name))?;
                Ok(Output::Media(rows))
            }),
        }
    });
    on_blobs.chain(media::FUNCTIONS.iter().filter(|function| function.reads_header()).map(on_references))
}

/// DuckDB has read a blob by the time that a function sees it, so only a reference lets it read just the header.
fn on_references(function: &'static media::Function) -> Function {
    Function {
        name: function.name,
        parameters: vec![reference_type()],
        constants: 0,
        result: (function.result)(),
        media: Some(function),
        body: Box::new(move |state, arguments| {
            let (blobs, threads) = (&state.blobs, state.settings.threads());
            let cells = cells_of_references(&arguments[0], blobs, &state.settings.access())?;
            let inspect = || blobs.inspect(cells.as_binary(), threads, |blob| function.probe(blob));
            let rows = signals::stoppable(state.watch.as_ref(), inspect)?;
            Ok(Output::Values(function.column(rows.iter().map(Option::as_ref))?))
        }),
    }
}

pub struct MediaRows {
    call: Call,
    /// Its share of `in_use`.
    bytes: u64,
    in_use: Arc<AtomicU64>,
}

impl MediaRows {
    /// DuckDB gives a small dataset, or a plan that keeps its order, only one thread. So this brings its own.
    pub(super) fn next(&self, start: usize, settings: &Settings) -> Result<Vec<ArrayRef>> {
        let (call, threads) = (&self.call, settings.threads());
        let count = Portion::new(threads).fill((start..call.rows()).map(|row| call.weight(row)));
        parallel::map(start..start + count, threads, |row, tools| call.evaluate(row, tools).map_err(error_of))
    }
}

impl Drop for MediaRows {
    fn drop(&mut self) {
        self.in_use.fetch_sub(self.bytes, Relaxed);
    }
}

fn error_of(failure: Failure) -> Error {
    match failure {
        Failure::Argument(message) => Error::argument(message),
        Failure::Decode(message) => Error::new(ErrorKind::Decode, message),
    }
}
