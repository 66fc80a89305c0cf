//! A query's result, for access by position.

mod fingerprint;
mod kept;
mod sorting;
mod storage;
mod views;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use ferrosql_dataset::{Error, Result, Spooled, batch_with_rows, interleave};

pub(crate) use self::fingerprint::shares;
use self::storage::{spool, stream_and_trailer};

/// Rows per entry of the table that leads from a position to its chunk.
const SIGNPOST_ROWS: u64 = 256;

pub struct RowList {
    /// An Arrow IPC stream.
    storage: Spooled,
    fingerprint: u64,
    chunks: Vec<RecordBatch>,
    /// Each chunk's first position, and then the number of rows.
    starts: Vec<u64>,
    signposts: Vec<u32>,
}

impl RowList {
    /// Takes in all of `batches`, whose columns `cells` hold blob cells. There must be a row.
    pub fn collect(batches: impl Iterator<Item = Result<RecordBatch>>, cells: &[usize]) -> Result<Self> {
        Self::collect_from(0, batches, cells, |_| ())
    }

    /// The same for rows that start at the position `first` of a stream. `note` is told each one's [`shares`].
    pub(crate) fn collect_from(
        first: u64,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        cells: &[usize],
        mut note: impl FnMut(u64),
    ) -> Result<Self> {
        let (mut stream, mut count, mut fingerprint) = (None, first, 0u64);
        for batch in batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)) {
            let batch = views::compacted(batch?)?;
            for share in shares(&batch, count, cells)? {
                fingerprint = fingerprint.wrapping_add(share);
                note(share);
            }
            count += batch.num_rows() as u64;
            match &mut stream {
                Some(stream) => stream,
                none => none.insert(StreamWriter::try_new_buffered(spool(), &batch.schema())?),
            }
            .write(&batch)?;
        }
        let stream = stream.ok_or_else(|| Error::argument("the query matches no rows, so there is nothing to load"))?;
        let storage = stream.into_inner()?.into_inner().map_err(|error| error.into_error())?.finish();
        // SAFETY: the writer has just made these bytes of valid arrays.
        Self::decode(storage, fingerprint, unsafe { kept::trusting() })
    }

    /// The list that another process has collected.
    pub fn open(storage: Spooled, fingerprint: u64) -> Result<Self> {
        Self::decode(storage, fingerprint, StreamDecoder::new())
    }

    fn decode(storage: Spooled, fingerprint: u64, mut decoder: StreamDecoder) -> Result<Self> {
        let mut bytes = Buffer::from(stream_and_trailer(&storage)?.0);
        let mut list = Self { storage, fingerprint, chunks: Vec::new(), starts: vec![0], signposts: Vec::new() };
        while let Some(chunk) = decoder.decode(&mut bytes)? {
            list.starts.push(list.count() + chunk.num_rows() as u64);
            list.signposts.resize(list.count().div_ceil(SIGNPOST_ROWS) as usize, list.chunks.len() as u32);
            list.chunks.push(chunk);
        }
        if list.count() == 0 { Err(Error::corrupt("the row list is empty")) } else { Ok(list) }
    }

    /// For rows that hold addresses, and so mean what the files with this `digest` do.
    #[must_use]
    pub fn of_files(self, digest: u64) -> Self {
        Self { fingerprint: self.fingerprint.wrapping_add(digest), ..self }
    }

    pub fn storage(&self) -> &Spooled {
        &self.storage
    }

    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub fn count(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    pub fn schema(&self) -> SchemaRef {
        self.chunks[0].schema()
    }

    /// Each chunk with its first position.
    pub(crate) fn chunks(&self) -> impl Iterator<Item = (&RecordBatch, u64)> {
        self.chunks.iter().zip(self.starts.iter().copied())
    }

    fn chunk_of(&self, position: u64) -> usize {
        let first = self.signposts[(position / SIGNPOST_ROWS) as usize] as usize;
        first + self.starts[first + 1..].iter().take_while(|&&start| start <= position).count()
    }

    /// The chunk that holds `position`, and the row within it.
    pub fn locate(&self, position: u64) -> (&RecordBatch, usize) {
        let chunk = self.chunk_of(position);
        (&self.chunks[chunk], (position - self.starts[chunk]) as usize)
    }

    /// The rows at `positions`, which must not be empty.
    pub(crate) fn gather(&self, positions: &[u64]) -> Result<RecordBatch> {
        let chunks: Vec<usize> = positions.iter().map(|&position| self.chunk_of(position)).collect();
        // Only the chunks in use take part, so that the cost does not grow with the list.
        let mut used = chunks.clone();
        used.sort_unstable();
        used.dedup();
        let slot = |(&position, &chunk): (&u64, &usize)| {
            (used.partition_point(|&other| other < chunk), (position - self.starts[chunk]) as usize)
        };
        let slots: Vec<(usize, usize)> = positions.iter().zip(&chunks).map(slot).collect();
        let schema = self.chunks[0].schema_ref();
        let column = |column| {
            let arrays: Vec<_> = used.iter().map(|&chunk| self.chunks[chunk].column(column).as_ref()).collect();
            interleave(&arrays, &slots)
        };
        let columns = (0..schema.fields().len()).map(column).collect::<Result<_>>()?;
        Ok(batch_with_rows(Arc::clone(schema), columns, positions.len())?)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, Int64Array, LargeBinaryArray};
    use rand::prelude::*;

    use super::*;

    fn numbers(values: &[Option<i64>], random: &mut StdRng) -> RowList {
        let whole =
            RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(values.to_vec())) as ArrayRef)]).unwrap();
        let mut cuts: Vec<usize> = (0..40).map(|_| random.random_range(0..values.len())).collect();
        cuts.extend([0, values.len()]);
        cuts.sort_unstable();
        RowList::collect(cuts.windows(2).map(|cut| Ok(whole.slice(cut[0], cut[1] - cut[0]))), &[]).unwrap()
    }

    #[test]
    fn a_list_gives_the_same_rows_in_memory_and_spilled() {
        for row_bytes in [8, ferrosql_dataset::Spool::BYTES_IN_MEMORY / 40] {
            let value = |row: u64| vec![row as u8; row_bytes];
            let chunk = |rows: std::ops::Range<u64>| {
                let values = Arc::new(LargeBinaryArray::from_iter_values(rows.map(value)));
                Ok(RecordBatch::try_from_iter([("value", values as ArrayRef)]).unwrap())
            };
            let list = RowList::collect([0..20, 20..20, 20..21, 21..50].into_iter().map(chunk), &[]).unwrap();
            assert_eq!((list.count(), matches!(list.storage, Spooled::File(_))), (50, row_bytes > 8));
            let positions = [49, 0, 20, 19, 21, 49];
            let rows = list.gather(&positions).unwrap();
            assert!(rows.column(0).as_binary::<i64>().iter().flatten().eq(positions.map(value)));
        }
    }

    #[test]
    fn chunks_change_neither_the_rows_nor_the_fingerprint() {
        let random = &mut StdRng::seed_from_u64(1);
        let mut values: Vec<Option<i64>> = (0..2000).map(Some).collect();
        let (list, recut) = (numbers(&values, random), numbers(&values, random));
        let everything: Vec<u64> = (0..2000).collect();
        assert_eq!(list.gather(&everything).unwrap().column(0).as_ref(), &Int64Array::from(values.clone()));
        assert_eq!(list.fingerprint, recut.fingerprint);
        values.swap(5, 6);
        assert_ne!(list.fingerprint, numbers(&values, random).fingerprint);
        values.swap(5, 6);
        values[0] = None;
        assert_ne!(list.fingerprint, numbers(&values, random).fingerprint);
    }
}
