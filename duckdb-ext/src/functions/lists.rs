//! A batch of a column of float lists, read in pieces that stay in the processor's cache until DuckDB has them.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use ferrosql_dataset::{Result, convert};

use crate::scan::Scan;
use crate::signals;
use crate::state::State;

pub struct Lists {
    pub(super) scan: Arc<Scan>,
    pub(super) column: usize,
    pub(super) ids: Vec<u64>,
}

impl Lists {
    /// `data_type` is a list, or with the v2 API an array.
    pub(super) fn next(&self, start: usize, data_type: &DataType, state: &State) -> Result<ArrayRef> {
        let (scan, column) = (&self.scan, self.column);
        let take = |ids: &[u64]| scan.table.take(ids, column, &state.blobs);
        let rest = &self.ids[start..];
        // Vectors do not go through the cache that reading ahead fills.
        let read = || match scan.survey.vector_rows[column] {
            Some(rows) => take(&rest[..rest.len().min(rows)]),
            None => scan.read(Some(column), rest, take),
        };
        convert(&signals::stoppable(state.watch.as_ref(), read)?, data_type)
    }
}
