//! Writing what a query gives: directly, and as `COPY` and `INSERT INTO`.

mod copy;
mod keep_cells;
mod media;
mod query;
mod statement;

pub(crate) use copy::CopyFormat;
pub use query::Written;
pub(crate) use statement::Destination;
