//! What the index's statistics say about a run of samples, for engines to prune by.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt32Array, make_comparator, new_null_array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;

use super::Table;
use super::columns::Content;
use super::layout::Stored;
use super::source::Zone;
use super::types::keeps_statistics;
use crate::{Result, concatenated, convert};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nulls {
    None,
    All,
    Unknown,
}

/// Bounds on some columns, for each of several spans of ids.
#[derive(Debug)]
pub struct Summary {
    pub spans: Vec<Range<u64>>,
    columns: Vec<(usize, Bounds)>,
}

/// One entry per span. A NULL bound is unknown.
#[derive(Debug)]
pub struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: Vec<Nulls>,
}

impl Summary {
    /// The bounds of `sample_id` alone, which need no file.
    pub fn of_ids(spans: Vec<Range<u64>>) -> Self {
        let bounds = Bounds {
            min: Arc::new(Int64Array::from_iter_values(spans.iter().map(|span| span.start as i64))),
            max: Arc::new(Int64Array::from_iter_values(spans.iter().map(|span| span.end as i64 - 1))),
            nulls: vec![Nulls::None; spans.len()],
        };
        Self { spans, columns: vec![(0, bounds)] }
    }

    pub fn bounds(&self, column: usize) -> Option<&Bounds> {
        self.columns.iter().find(|(known, _)| *known == column).map(|(_, bounds)| bounds)
    }
}

impl Table {
    /// Cuts one [run](Table::runs) at every page or row group of `columns`, and bounds them in each span.
    pub fn summarize(&self, ids: &Range<u64>, columns: &[usize]) -> Result<Summary> {
        let mut zoned = Vec::new();
        for &position in columns {
            let column = &self.columns[position];
            let stored = match &column.content {
                Content::Basename => Stored::Basename,
                Content::BlobLength { modality } => Stored::Length(modality),
                Content::Value { stored_name } => Stored::Value(stored_name),
                Content::SampleId | Content::Blob { .. } => continue,
            };
            let mut zones = Vec::new();
            for &source in &column.sources {
                zones.extend(self.sources[source].zones(ids, stored)?);
            }
            zoned.push((position, zones));
        }
        let edges = zoned.iter().flat_map(|(_, zones)| zones).flat_map(|zone| [zone.ids.start, zone.ids.end]);
        let mut edges: Vec<u64> = edges.filter(|edge| ids.contains(edge)).chain([ids.start, ids.end]).collect();
        edges.sort_unstable();
        edges.dedup();
        let mut summary = Summary::of_ids(edges.windows(2).map(|pair| pair[0]..pair[1]).collect());
        for (position, zones) in zoned {
            let bounds = bound(&summary.spans, zones, self.columns[position].field.data_type())?;
            summary.columns.push((position, bounds));
        }
        Ok(summary)
    }
}

fn bound(spans: &[Range<u64>], mut zones: Vec<Zone>, data_type: &DataType) -> Result<Bounds> {
    zones.retain(|zone| {
        let rows = &zone.statistics.rows[zone.position];
        zone.statistics.null_count(zone.position) != Some(rows.end - rows.start)
    });
    let usable = |zone: &Zone| keeps_statistics(zone.statistics.min.data_type(), data_type);
    let within = |span: &Range<u64>| {
        let span = span.clone();
        zones.iter().enumerate().filter(move |(_, zone)| zone.ids.start < span.end && span.start < zone.ids.end)
    };
    let extreme = |descending: bool| -> Result<ArrayRef> {
        if zones.is_empty() || !zones.iter().any(usable) {
            return Ok(new_null_array(data_type, spans.len()));
        }
        let candidate = |zone: &Zone| {
            let bounds = if descending { &zone.statistics.max } else { &zone.statistics.min };
            if usable(zone) {
                convert(&bounds.slice(zone.position, 1), data_type)
            } else {
                Ok(new_null_array(data_type, 1))
            }
        };
        let candidates = zones.iter().map(candidate).collect::<Result<Vec<_>>>()?;
        let candidates = concatenated(&candidates)?;
        // Unknown bounds sort first, so one of them makes the span's bound unknown.
        let compare = make_comparator(&candidates, &candidates, SortOptions { descending, nulls_first: true })?;
        let best = |span| within(span).map(|(at, _)| at).min_by(|&a, &b| compare(a, b)).map(|at| at as u32);
        Ok(take(&candidates, &spans.iter().map(best).collect::<UInt32Array>(), None)?)
    };
    let nulls = |span| {
        let fills = |zone: &Zone| zone.is_dense && usable(zone) && zone.statistics.null_count(zone.position) == Some(0);
        match within(span).next() {
            None => Nulls::All,
            Some(_) if within(span).any(|(_, zone)| fills(zone)) => Nulls::None,
            Some(_) => Nulls::Unknown,
        }
    };
    Ok(Bounds { min: extreme(false)?, max: extreme(true)?, nulls: spans.iter().map(nulls).collect() })
}
