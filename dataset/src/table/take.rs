//! Values for any list of sample ids, for engines that choose the rows themselves.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, UInt32Array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::DataType;

use super::{Rows, Table};
use crate::{BlobReader, Error, Result, concatenated};

impl Table {
    /// One column, as [`Table::read`] gives it. `ids` may be in any order, and may repeat.
    pub fn take(&self, ids: &[u64], column: usize, blobs: &BlobReader) -> Result<ArrayRef> {
        self.by_stripe(ids, self.schema.field(column).data_type(), &|span, ids| {
            Ok(self.read(&rows_of(span, ids), &[column], blobs)?.remove(0))
        })
    }

    /// Whether each of `ids` is a row of this table.
    pub fn holds(&self, ids: &[u64]) -> Result<ArrayRef> {
        self.by_stripe(ids, &DataType::Boolean, &|span, ids| {
            let existing = self.existing(&span)?;
            let exists = |id: &u64| existing.as_ref().is_none_or(|mask| mask.value((id - span.start) as usize));
            Ok(Arc::new(BooleanArray::new(ids.iter().map(exists).collect(), None)))
        })
    }

    /// Calls `read` with the ascending ids of each stripe and the span that they cover, and restores the given order.
    fn by_stripe(&self, ids: &[u64], data_type: &DataType, read: &ReadStripe<'_>) -> Result<ArrayRef> {
        if !ids.is_sorted_by(|a, b| a < b) {
            let mut distinct = ids.to_vec();
            distinct.sort_unstable();
            distinct.dedup();
            let places =
                UInt32Array::from_iter_values(ids.iter().map(|id| distinct.partition_point(|d| d < id) as u32));
            return Ok(take(&self.by_stripe(&distinct, data_type, read)?, &places, None)?);
        }
        let Some(&last) = ids.last() else { return Ok(new_empty_array(data_type)) };
        if last >= self.dataset.rows() {
            return Err(Error::argument(format_args!("dataset {} has no sample {last}", self.dataset.root())));
        }
        let parts = &self.dataset.manifest.index_shards;
        let (mut pieces, mut rest) = (Vec::new(), ids);
        while let Some(&first) = rest.first() {
            let part = &parts[parts.partition_point(|part| part.start_id + part.rows <= first)];
            let stripe = self.stripes(first..part.start_id + part.rows).next().expect("the part holds the id");
            let within;
            (within, rest) = rest.split_at(rest.partition_point(|&id| id < stripe.end));
            pieces.push(read(first..within[within.len() - 1] + 1, within)?);
        }
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { concatenated(&pieces)? })
    }
}

type ReadStripe<'a> = dyn Fn(Range<u64>, &[u64]) -> Result<ArrayRef> + 'a;

fn rows_of(span: Range<u64>, ids: &[u64]) -> Rows {
    let length = (span.end - span.start) as usize;
    if length == ids.len() {
        return Rows::all(span);
    }
    let mut mask = BooleanBufferBuilder::new(length);
    mask.append_n(length, false);
    ids.iter().for_each(|id| mask.set_bit((id - span.start) as usize, true));
    Rows::masked(span, &mask.finish()).expect("there is an id")
}
