//! From a list of rows to shuffled, decoded batches. It knows no SQL engine and no Python.
//!
//! A [`Feed`] is a [`RowList`] with what is to become of each column. It gives rows by position, and an [`Epoch`]
//! draws batches from it in an order and on a [`Schedule`].

mod arrays;
mod blocks;
mod collate;
mod columns;
mod decode;
mod draft;
mod drafts_ahead;
mod epoch;
mod feed;
mod feed_blobs;
mod forks;
mod images;
mod job;
mod list;
mod nulls;
mod order;
mod queue;
mod readahead;
mod recordings;
mod schedule;
mod seek_tables;
mod sinks;
mod sounds;
mod stack;
mod step;
mod stored_forms;
mod tensor;
mod times;
mod windows;
mod workers;

pub use self::collate::{Batch, BlobList, Column, Form};
pub use self::columns::{ColumnOptions, Decoder, ImageColumn};
pub use self::draft::Skipped;
pub use self::epoch::{Epoch, EpochOptions, Shuffle};
pub use self::feed::{AllocateBlobs, Feed, FeedOptions, Finish, Peek, Source, Taken};
pub use self::list::RowList;
pub use self::schedule::Schedule;
pub use self::step::Delivery;
pub use self::tensor::Tensor;
pub use self::times::Stage;
pub use self::windows::{Cuts, Window, Windows};

use ferrosql_dataset::{Error, ErrorKind, Result, is_blob};

const THREAD_NAME: &str = "ferrosql-loader";

/// No pool outlives its task, so none is left over to hang in a forked child.
fn start_threads(count: usize) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count).thread_name(|_| THREAD_NAME.to_owned());
    pool.build().map_err(|error| Error::new(ErrorKind::Internal, error))
}
