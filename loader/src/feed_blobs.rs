//! What a feed's blobs are like, which decides how they are read from a store.

use arrow::array::{Array, AsArray};
use ferrosql_dataset::Result;
use ferrosql_dataset::blob::{CacheFit, Cell, Prefetched, PrefetchedFiles, members_of};

use crate::Feed;

const SAMPLED_ROWS: u64 = 4096;
/// A tar header, and on average half a block of padding.
const FRAMING_BYTES: u64 = 768;

/// Blobs from stores, which are read from memory while this lives.
pub(crate) type Fetched = (Prefetched, PrefetchedFiles);

impl Feed {
    fn cells_of(&self, row: u64) -> impl Iterator<Item = Cell<'_>> {
        let (chunk, row) = self.list.locate(row);
        let columns = self.source.listed_cells.iter().map(|&column| chunk.column(column).as_binary::<i64>());
        columns.filter(move |cells| cells.is_valid(row)).map(move |cells| Cell::unpack(cells.value(row)))
    }

    /// What a row's blobs take in their shards and files, on average. It depends on the list alone, and is never 0.
    pub(crate) fn row_bytes(&self) -> u64 {
        let (rows, sampled) = (self.list.count(), self.list.count().min(SAMPLED_ROWS));
        let cells = (0..sampled).flat_map(|sample| self.cells_of(sample * rows / sampled));
        let bytes = cells.map(|cell| cell.length().saturating_add(FRAMING_BYTES)).fold(0, u64::saturating_add);
        (bytes / sampled.max(1)).saturating_add(self.source.taken.row_bytes).max(1)
    }

    pub fn cache_fit(&self) -> CacheFit {
        *self.cache_fit.get_or_init(|| {
            let columns = self
                .list
                .chunks()
                .flat_map(|(chunk, _)| self.source.listed_cells.iter().map(|&column| chunk.column(column)));
            self.source.blobs.cache_fit(columns.flat_map(|cells| members_of(cells.as_binary())))
        })
    }

    /// Brings those blobs of the rows that lie in stores into memory.
    pub(crate) fn prefetch(&self, rows: &[u64], fills: bool) -> Result<Fetched> {
        let cells = || rows.iter().flat_map(|&row| self.cells_of(row));
        let members: Vec<_> = cells().filter_map(Cell::member).collect();
        Ok((self.source.blobs.prefetch(&members, fills)?, self.source.blobs.prefetch_files(cells())?))
    }
}
