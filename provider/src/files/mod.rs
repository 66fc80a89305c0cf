//! Parquet, Arrow, CSV, JSON and text files as a table, read where they lie.
//!
//! Opening lists the files and learns their columns. A scan cuts each file into pieces, which are decoded side by
//! side and delivered in order.

mod columns;
mod exec;
mod format;
mod in_place;
pub(crate) mod ipc;
mod labels;
mod listing;
mod options;
mod parquet;
mod pieces;
mod pruning;
mod survey;
mod table;
mod text;

pub(crate) use self::exec::FileScanExec;
pub(crate) use self::format::{Format, TABLE_FILES};
pub(crate) use self::options::FileRequest;
pub(crate) use self::table::FileTable;

use ferrosql_dataset::{Error, Location, Result};

/// Names the file in an error of `work`.
fn reading<T>(file: &Location, work: impl FnOnce() -> Result<T>) -> Result<T> {
    Error::decoding(work).map_err(|error| error.at(file))
}
