//! Ferroload datasets, with no SQL engine and no codecs.
//!
//! [`Dataset`] is one version of a dataset, [`Table`] its columns with the layers joined on, and [`BlobReader`] turns
//! the table's blob cells into bytes. [`Writer`] commits new versions. Calls block, and take many ranges at once, so
//! that an object store can serve them concurrently.

mod access;
mod arrays;
pub mod blob;
mod caches;
mod commit;
mod error;
mod index;
pub mod io_stats;
mod ledger;
pub mod limits;
mod listings;
mod manifest;
pub mod parallel;
mod process;
mod progress;
pub mod request;
pub mod runtime;
mod sizing;
mod spool;
mod storage;
mod table;
mod tags;
pub mod take;
mod upkeep;
mod versions;
pub mod wire;
mod write;

pub use access::{Access, Credentials, Fence};
pub use arrays::{batch_bytes, batch_with_rows, children, concatenated, convert, interleave, is_blob};
pub use blob::BlobReader;
pub use error::{Error, ErrorKind, Result};
pub use process::PerProcess;
pub use progress::Progress;
pub use sizing::{Sizing, Span};
pub use spool::{Spool, Spooled};
pub use storage::{DerivedCache, Edition, Entry, FileReader, Listed, Location, OpenFile, StorageOptions, byte_count};
pub use table::{Bounds, Nulls, Rows, StoredColumn, StoredTable, Summary, Table, free_name, widen};
pub use upkeep::{Diff, Synced, Vacuum, VacuumOptions, verify};
pub use versions::{Dataset, Version};
pub use write::{Mode, ParallelWrite, Stager, WriteOptions, Writer, write_index};
