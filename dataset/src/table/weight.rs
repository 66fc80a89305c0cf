//! Cutting a table by the bytes of its blobs, for engines whose batches have a fixed number of rows.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::layout::Stored;
use super::{Content, Rows, Table};
use crate::{BlobReader, Result};

/// A damaged index may claim any length, and reading such a blob fails before anything is allocated.
pub(super) const LONGEST_BLOB: i64 = 1 << 40;

impl Table {
    /// Cuts `ids`, which lie in one index part, so that `batch_rows` neighbours in a piece never have more than
    /// `budget` bytes of blobs. Only a row that is larger by itself exceeds it.
    pub fn cut_by_weight(&self, ids: &Range<u64>, batch_rows: usize, budget: u64) -> Result<Vec<Range<u64>>> {
        let batch_rows = batch_rows.min((ids.end - ids.start) as usize);
        if self.heaviest_row(ids)?.is_some_and(|bytes| bytes.saturating_mul(batch_rows as u64) <= budget) {
            return Ok(vec![ids.clone()]);
        }
        let weights = self.row_weights(ids)?;
        let (mut pieces, mut start, mut in_window) = (Vec::new(), 0, 0);
        for (row, &weight) in weights.iter().enumerate() {
            if row - start >= batch_rows {
                in_window -= weights[row - batch_rows];
            }
            if in_window > 0 && in_window + weight > budget {
                pieces.push(ids.start + start as u64..ids.start + row as u64);
                (start, in_window) = (row, 0);
            }
            in_window += weight;
        }
        pieces.push(ids.start + start as u64..ids.end);
        Ok(pieces)
    }

    /// An upper bound from statistics alone, if they give one.
    fn heaviest_row(&self, ids: &Range<u64>) -> Result<Option<u64>> {
        let mut total = 0;
        for column in &self.columns {
            let Content::BlobLength { modality } = &column.content else { continue };
            let mut longest = 0;
            for &source in &column.sources {
                for zone in self.sources[source].zones(ids, Stored::Length(modality))? {
                    let rows = &zone.statistics.rows[zone.position];
                    let max = zone.statistics.max.as_primitive::<Int64Type>().slice(zone.position, 1);
                    match max.iter().next().flatten() {
                        Some(max) => longest = longest.max(max.min(LONGEST_BLOB)),
                        None if zone.statistics.null_count(zone.position) == Some(rows.end - rows.start) => {}
                        None => return Ok(None),
                    }
                }
            }
            total += longest as u64;
        }
        Ok(Some(total))
    }

    fn row_weights(&self, ids: &Range<u64>) -> Result<Vec<u64>> {
        let columns: Vec<usize> = (0..self.columns.len()).filter_map(|column| self.length_column(column)).collect();
        let mut weights = vec![0; (ids.end - ids.start) as usize];
        let unused = BlobReader::default();
        for stripe in self.stripes(ids.clone()) {
            let first = (stripe.start - ids.start) as usize;
            for lengths in self.read(&Rows::all(stripe), &columns, &unused)? {
                for (weight, length) in weights[first..].iter_mut().zip(lengths.as_primitive::<Int64Type>()) {
                    *weight += length.unwrap_or(0).clamp(0, LONGEST_BLOB) as u64;
                }
            }
        }
        Ok(weights)
    }
}
