//! Embeddings, read without Parquet's decoder, which works value by value and page by page.
//!
//! An uncompressed page of plain floats ends with its values. So where the footer notes that a column's lists have one
//! length, and which are NULL, the place of any row follows from the page index.

use std::io::IoSliceMut;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, FixedSizeListArray, NullBufferBuilder, make_array};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::{DataType, FieldRef};
use parquet::basic::{Compression, Encoding};
use serde::{Deserialize, Serialize};

use super::IndexFile;
use crate::Result;
use crate::storage::Object;

/// The footer key of a JSON list of [`VectorNote`]s.
pub(crate) const VECTORS_KEY: &str = "ferrosql.vectors";
/// Shorter lists are rather boxes or points, and longer ones signals.
pub(crate) const VECTOR_LENGTHS: Range<usize> = 16..16385;
/// Copying this much more costs less than another system call.
const MAX_GAP_BYTES: u64 = 4096;
/// What is read with its gaps stays in the processor's cache.
const MAX_SPAN_BYTES: u64 = 256 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct VectorNote {
    pub column: usize,
    pub length: usize,
    /// For each run of NULL rows: the number of vectors since the last run, and its own length.
    pub nulls: Vec<(u64, u64)>,
}

/// A row's *rank* is the number of vectors before it.
#[derive(Debug)]
pub(crate) struct Vectors {
    item: FieldRef,
    length: usize,
    pub row_bytes: usize,
    /// Runs of NULL rows, each with the number of NULLs up to its end.
    nulls: Vec<(Range<u64>, u64)>,
    /// The rank and the byte at which each page ends.
    pages: Vec<(u64, u64)>,
}

/// Vectors that are neighbours both in the file and in the result.
struct Stretch {
    bytes: Range<u64>,
    /// Where they start in the result, in bytes.
    target: usize,
}

impl Vectors {
    /// `None` unless the column is noted, and stored as the note implies: other programs pass notes on to their copies.
    pub(super) fn of(file: &IndexFile, column: usize) -> Option<Self> {
        let DataType::List(item) = file.fields()[column].data_type() else { return None };
        let width = item.data_type().primitive_width().filter(|_| item.data_type().is_floating())?;
        let (metadata, about) = (file.metadata(), file.metadata().file_metadata());
        let notes = about.key_value_metadata()?.iter().find(|pair| pair.key == VECTORS_KEY)?.value.as_ref()?;
        let notes: Vec<VectorNote> = serde_json::from_str(notes).ok()?;
        let VectorNote { length, nulls, .. } = notes.into_iter().find(|note| note.column == column)?;
        let (mut end, mut total) = (0u64, 0u64);
        let run = |(gap, count): (u64, u64)| {
            let start = end.checked_add(gap)?;
            end = start.checked_add(count).filter(|&end| count > 0 && end <= file.rows())?;
            total += count;
            Some((start..end, total))
        };
        let nulls = nulls.into_iter().map(run).collect::<Option<_>>()?;
        if !VECTOR_LENGTHS.contains(&length) || cfg!(target_endian = "big") {
            return None;
        }
        let mut vectors = Self { item: Arc::clone(item), length, row_bytes: length * width, nulls, pages: Vec::new() };

        let schema = about.schema_descr();
        let leaf = (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == column)?;
        let mut start = 0;
        for (group, offsets) in metadata.row_groups().iter().zip(metadata.offset_index()?) {
            let (chunk, rows) = (group.column(leaf), group.num_rows() as u64);
            let present = vectors.rank(start + rows) - vectors.rank(start);
            if chunk.compression() != Compression::UNCOMPRESSED
                || !chunk.encodings().all(|encoding| matches!(encoding, Encoding::PLAIN | Encoding::RLE))
                || chunk.num_values() as u64 != present * length as u64 + (rows - present)
            {
                return None;
            }
            let pages = offsets.get(leaf)?.page_locations();
            let ends = pages.iter().skip(1).map(|page| (page.first_row_index as u64).min(rows)).chain([rows]);
            for (page, end) in pages.iter().zip(ends) {
                let (rank, size) = (vectors.rank(start + end), u64::try_from(page.compressed_page_size).ok()?);
                let held = rank.checked_sub(vectors.pages.last().map_or(0, |(rank, _)| *rank))?;
                let offset = u64::try_from(page.offset).ok().filter(|_| held * (vectors.row_bytes as u64) < size)?;
                vectors.pages.push((rank, offset + size));
            }
            start += rows;
        }
        (vectors.pages.last()?.0 == vectors.rank(file.rows())).then_some(vectors)
    }

    fn rank(&self, row: u64) -> u64 {
        let begun = &self.nulls[..self.nulls.partition_point(|(run, _)| run.start < row)];
        row - begun.last().map_or(0, |(run, total)| total - run.end.saturating_sub(row))
    }

    /// The first byte of a row's vector, if it has one, and the rows from there on whose vectors follow it.
    fn place(&self, row: u64) -> Option<(u64, Range<u64>)> {
        let rank = self.rank(row);
        let &(end_rank, end) = self.pages.get(self.pages.partition_point(|&(end_rank, _)| end_rank <= rank))?;
        let next_nulls = self.nulls.get(self.nulls.partition_point(|(run, _)| run.end <= row));
        let rows = row..next_nulls.map_or(u64::MAX, |(run, _)| run.start).min(row + (end_rank - rank));
        (!rows.is_empty()).then(|| (end - (end_rank - rank) * self.row_bytes as u64, rows))
    }

    /// Fixed-size lists. A row beyond the file gives NULL.
    pub(super) fn read(&self, object: &Object, rows: &[u64]) -> Result<ArrayRef> {
        let (mut stretches, mut present) = (Vec::<Stretch>::new(), NullBufferBuilder::new(rows.len()));
        let mut place: Option<(u64, Range<u64>)> = None;
        for (slot, &row) in rows.iter().enumerate() {
            place = place.filter(|(_, rows)| rows.contains(&row)).or_else(|| self.place(row));
            present.append(place.is_some());
            let Some((first_byte, neighbours)) = &place else { continue };
            let start = first_byte + (row - neighbours.start) * self.row_bytes as u64;
            let next = Stretch { bytes: start..start + self.row_bytes as u64, target: slot * self.row_bytes };
            match stretches.last_mut() {
                Some(last) if last.bytes.end == start && last.target_end() == next.target => {
                    last.bytes.end = next.bytes.end;
                }
                _ => stretches.push(next),
            }
        }
        let mut values = MutableBuffer::with_capacity(rows.len() * self.row_bytes);
        if object.remote.is_some() {
            let ranges: Vec<_> = stretches.iter().map(|stretch| stretch.bytes.clone()).collect();
            stretches.iter().zip(object.read_ranges(&ranges)?).for_each(|(of, bytes)| of.put(&bytes, &mut values));
        } else if !stretches.is_empty() {
            read_local(&object.reopened()?, &stretches, &mut values)?;
        }
        values.resize(rows.len() * self.row_bytes, 0);
        let values =
            ArrayData::builder(self.item.data_type().clone()).len(rows.len() * self.length).add_buffer(values.into());
        let (item, values) = (Arc::clone(&self.item), make_array(values.build()?));
        Ok(Arc::new(FixedSizeListArray::try_new(item, self.length as i32, values, present.finish())?))
    }
}

impl Stretch {
    fn target_end(&self) -> usize {
        self.target + (self.bytes.end - self.bytes.start) as usize
    }

    /// Appends it to `values`, from bytes that start with it.
    fn put(&self, bytes: &[u8], values: &mut MutableBuffer) {
        values.resize(self.target, 0);
        values.extend_from_slice(&bytes[..self.target_end() - self.target]);
    }
}

fn read_local(object: &Object, mut stretches: &[Stretch], values: &mut MutableBuffer) -> Result<()> {
    let mut scratch = Vec::new();
    while let Some(first) = stretches.first() {
        let is_close = |pair: &&[Stretch]| {
            pair[1].bytes.start.checked_sub(pair[0].bytes.end).is_some_and(|gap| gap <= MAX_GAP_BYTES)
                && pair[1].bytes.end - first.bytes.start <= MAX_SPAN_BYTES
        };
        let close;
        (close, stretches) = stretches.split_at(1 + stretches.windows(2).take_while(is_close).count());
        let [_, .., last] = close else {
            values.resize(first.target_end(), 0);
            object.read_into(first.bytes.start, &mut [IoSliceMut::new(&mut values[first.target..])])?;
            continue;
        };
        let length = (last.bytes.end - first.bytes.start) as usize;
        scratch.resize(scratch.len().max(length), 0);
        object.read_into(first.bytes.start, &mut [IoSliceMut::new(&mut scratch[..length])])?;
        close.iter().for_each(|of| of.put(&scratch[(of.bytes.start - first.bytes.start) as usize..], values));
    }
    Ok(())
}
