//! Cutting a scan into the tasks of a cluster.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::source::Source;
use super::weight::LONGEST_BLOB;
use super::{Rows, Table};
use crate::parallel::concurrently;
use crate::{BlobReader, Result, Sizing, Span};

/// In so many places, the lengths of so many blobs are looked up.
const SAMPLES: usize = 8;
const SAMPLE_ROWS: u64 = 1024;

impl Table {
    /// Cuts some [runs](Table::runs), for a scan of `columns`. It reads no blob, and hardly any of the index.
    pub fn spans(&self, runs: &[Range<u64>], columns: &[usize], sizing: &Sizing) -> Result<Vec<Span>> {
        let runs = self.without_lacked(runs);
        Ok(sizing.cut(&runs, self.mean_blob_bytes(&runs, columns)?))
    }

    /// What is left of `runs` once the rows are gone that the manifest alone shows to be none of this table's.
    fn without_lacked(&self, runs: &[Range<u64>]) -> Vec<Range<u64>> {
        let dense = |source: &Source| if let Source::Layer(entry) = source { entry.dense_ids() } else { None };
        let mut gaps: Vec<Range<u64>> = self.lacked.iter().filter_map(dense).collect();
        gaps.sort_unstable_by_key(|gap| gap.start);
        let mut left = Vec::new();
        for run in runs {
            let (mut start, first) = (run.start, gaps.partition_point(|gap| gap.end <= run.start));
            for gap in gaps[first..].iter().take_while(|gap| gap.start < run.end) {
                left.push(start..gap.start);
                start = start.max(gap.end);
            }
            left.push(start..run.end);
        }
        left.retain(|run| !run.is_empty());
        left
    }

    fn mean_blob_bytes(&self, runs: &[Range<u64>], columns: &[usize]) -> Result<u64> {
        let lengths: Vec<usize> = columns.iter().filter_map(|&column| self.length_column(column)).collect();
        let start_of = |run: &Range<u64>| self.stripes(run.start..run.end.min(run.start + SAMPLE_ROWS)).next();
        let samples: Vec<_> = runs.iter().step_by(runs.len().div_ceil(SAMPLES).max(1)).filter_map(start_of).collect();
        let bytes = concurrently(&samples, self.dataset.root().parallelism(), |ids| {
            let arrays = self.read(&Rows::all(ids.clone()), &lengths, &BlobReader::default())?;
            let all = arrays.iter().flat_map(|lengths| lengths.as_primitive::<Int64Type>().iter().flatten());
            Ok(all.map(|length| length.clamp(0, LONGEST_BLOB) as u64).sum::<u64>())
        })?;
        Ok(bytes.iter().sum::<u64>() / samples.iter().map(|ids| ids.end - ids.start).sum::<u64>().max(1))
    }
}
