//! Tables in CSV, JSON and Parquet files, read without loss. Nothing here knows of media or of folders.

pub(crate) mod chunks;
pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod names;
pub(crate) mod parquet;
pub(crate) mod text;
pub(crate) mod unpack;
pub(crate) mod widen;

use arrow::array::RecordBatch;

/// The most fields of a record or an object that become columns. More are data, such as a map from ids to values.
pub(crate) const MAX_COLUMNS: usize = 1000;

/// The way out for a metadata file that names its samples in another way.
pub(crate) const WITHOUT_KEY: &str =
    "rename the column that names the files, or set metadata to false and join it on in SQL";

/// A batch ends at whichever it reaches first.
pub(crate) const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// After so many rows, their size tells how much room the rest of a batch needs.
const TELLING_ROWS: usize = 64;

/// How many times the `read` bytes of the telling rows the rest of their batch will take of those `left`, and a bit.
fn times_as_many(read: usize, left: usize) -> f64 {
    1.1 * (left as f64 / read.max(1) as f64).min((BATCH_ROWS / TELLING_ROWS) as f64)
}

/// What to do about a line that does not fit the columns that earlier ones gave.
pub(crate) const INFER_ALL: &str =
    "the columns were taken from the first lines, and read_files(path, infer_all => true) takes them from all";

/// The rows of a text file. A column without any value has the null type, so that it widens to any other.
pub(crate) struct Parsed {
    pub rows: RecordBatch,
    /// The line on which each row starts.
    pub lines: Vec<usize>,
    /// What was read one way and could have meant another. Each starts with its line.
    pub warnings: Vec<String>,
}
