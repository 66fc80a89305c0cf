//! Writing what a query gives: directly, and as `COPY` and `INSERT INTO`.

mod copy;
mod exec;
mod keep_cells;
mod media;
mod query;
mod statement;

pub(crate) use copy::CopyFormat;
pub(crate) use exec::WriteExec;
pub use query::Written;
pub(crate) use statement::Destination;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};

/// What a statement that writes gives.
fn count_batch(rows: u64) -> RecordBatch {
    RecordBatch::try_from_iter([("count", Arc::new(UInt64Array::from(vec![rows])) as ArrayRef)])
        .expect("it is one column")
}
