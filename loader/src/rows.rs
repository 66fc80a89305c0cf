use std::io::BufWriter;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::compute::interleave;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use ferrosql_dataset::{Error, Result};
use memmap2::Mmap;
use tempfile::{SpooledData, SpooledTempFile};

/// A larger list goes to a temporary file, which the kernel pages in and out.
const BYTES_IN_MEMORY: usize = 64 << 20;

/// A query's result, for access by position.
#[derive(Default)]
pub(crate) struct RowList {
    chunks: Vec<RecordBatch>,
    /// The position after each chunk's last row.
    ends: Vec<u64>,
    /// Where each row lies among the chunks, if they are not in order.
    sorted: Option<Vec<u64>>,
}

impl RowList {
    pub fn collect(batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Self> {
        let spill_failed = |error: Error| error.at(format_args!("the row list, in {}", std::env::temp_dir().display()));
        let mut stream = None;
        for batch in batches {
            let batch = crate::views::compacted(batch?)?;
            let stream = match &mut stream {
                Some(stream) => stream,
                none => {
                    none.insert(StreamWriter::try_new_buffered(SpooledTempFile::new(BYTES_IN_MEMORY), &batch.schema())?)
                }
            };
            stream.write(&batch).map_err(|error| spill_failed(error.into()))?;
        }
        stream.map_or_else(|| Ok(Self::default()), |stream| Self::reopen(stream).map_err(spill_failed))
    }

    fn reopen(stream: StreamWriter<BufWriter<SpooledTempFile>>) -> Result<Self> {
        let spool = stream.into_inner()?.into_inner().map_err(|error| error.into_error())?;
        let mut bytes = Buffer::from(match spool.into_inner() {
            SpooledData::InMemory(cursor) => Bytes::from(cursor.into_inner()),
            // SAFETY: the file has no name, so nothing else can change it.
            SpooledData::OnDisk(file) => Bytes::from_owner(unsafe { Mmap::map(&file) }?),
        });
        let (mut list, mut decoder) = (Self::default(), StreamDecoder::new());
        while let Some(chunk) = decoder.decode(&mut bytes)? {
            list.ends.push(list.count() + chunk.num_rows() as u64);
            list.chunks.push(chunk);
        }
        Ok(list)
    }

    pub fn sort(&mut self, threads: &rayon::ThreadPool) -> Result<()> {
        self.sorted = crate::sorting::sorted_positions(&self.chunks, threads)?;
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The rows at `positions`, which must not be empty.
    pub fn gather(&self, positions: &[u64]) -> Result<RecordBatch> {
        let stored = |&position: &u64| self.sorted.as_ref().map_or(position, |sorted| sorted[position as usize]);
        let positions: Vec<u64> = positions.iter().map(stored).collect();
        let chunks: Vec<usize> = positions.iter().map(|&row| self.ends.partition_point(|&end| end <= row)).collect();
        // Only the chunks in use take part, so that the cost does not grow with the list.
        let mut used = chunks.clone();
        used.sort_unstable();
        used.dedup();
        let slot = |(&row, &chunk): (&u64, &usize)| {
            let start = self.ends[chunk] - self.chunks[chunk].num_rows() as u64;
            (used.partition_point(|&other| other < chunk), (row - start) as usize)
        };
        let slots: Vec<(usize, usize)> = positions.iter().zip(&chunks).map(slot).collect();
        let schema = self.chunks[0].schema_ref();
        let column = |column| {
            interleave(
                &used.iter().map(|&chunk| self.chunks[chunk].column(column).as_ref()).collect::<Vec<_>>(),
                &slots,
            )
        };
        let columns = (0..schema.fields().len()).map(column).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(positions.len()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, LargeBinaryArray};

    use super::*;

    #[test]
    fn a_list_gives_the_same_rows_in_memory_and_spilled() {
        for row_bytes in [8, BYTES_IN_MEMORY / 40] {
            let value = |row: u64| vec![row as u8; row_bytes];
            let chunk = |rows: std::ops::Range<u64>| {
                let values = Arc::new(LargeBinaryArray::from_iter_values(rows.map(value)));
                Ok(RecordBatch::try_from_iter([("value", values as ArrayRef)]).unwrap())
            };
            let list = RowList::collect([0..20, 20..20, 20..21, 21..50].into_iter().map(chunk)).unwrap();
            assert_eq!(list.count(), 50);
            let positions = [49, 0, 20, 19, 21, 49];
            let rows = list.gather(&positions).unwrap();
            assert!(rows.column(0).as_binary::<i64>().iter().flatten().eq(positions.map(value)));
        }
    }
}
