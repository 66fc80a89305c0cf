use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt64Array, new_null_array};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use super::{IndexFile, NAN_COLUMNS_KEY};
use crate::Result;

/// A column's statistics: per page where the file has a page index, and else per row group. NULL means unknown.
#[derive(Debug)]
pub(crate) struct Zones {
    pub rows: Vec<Range<u64>>,
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub null_counts: UInt64Array,
}

impl Zones {
    /// One zone that says nothing.
    pub fn unknown(file: &IndexFile, column: usize) -> Self {
        let bound = new_null_array(file.fields()[column].data_type(), 1);
        let rows = std::iter::once(0..file.rows()).collect();
        Self { rows, min: bound.clone(), max: bound, null_counts: UInt64Array::new_null(1) }
    }

    pub(super) fn read(file: &IndexFile, column: usize, leaf: Option<usize>) -> Result<Self> {
        let (metadata, field) = (file.metadata(), &file.fields()[column]);
        let Some(leaf) = leaf.filter(|_| !file.holds_nan(column)) else { return Ok(Self::unknown(file, column)) };
        let converter = StatisticsConverter::from_column_index(leaf, field, metadata.file_metadata().schema_descr())?
            .with_missing_null_counts_as_zero(false);
        let groups: Vec<usize> =
            (0..metadata.num_row_groups()).filter(|&group| metadata.row_group(group).num_rows() > 0).collect();

        if let Some((columns, offsets)) = metadata.column_index().zip(metadata.offset_index())
            && let Some(rows) = page_rows(file, &groups, leaf)
        {
            let zones = Self {
                rows,
                min: converter.data_page_mins(columns, offsets, &groups)?,
                max: converter.data_page_maxes(columns, offsets, &groups)?,
                null_counts: converter.data_page_null_counts(columns, offsets, &groups)?,
            };
            if [zones.min.len(), zones.max.len(), zones.null_counts.len()] == [zones.rows.len(); 3] {
                return Ok(zones);
            }
        }
        let groups = || groups.iter().map(|&group| metadata.row_group(group));
        Ok(Self {
            rows: file.groups().collect(),
            min: converter.row_group_mins(groups())?,
            max: converter.row_group_maxes(groups())?,
            null_counts: converter.row_group_null_counts(groups())?,
        })
    }

    /// The positions of the zones that hold any of `rows`.
    pub fn overlapping(&self, rows: &Range<u64>) -> Range<usize> {
        self.rows.partition_point(|zone| zone.end <= rows.start)
            ..self.rows.partition_point(|zone| zone.start < rows.end)
    }

    pub fn null_count(&self, zone: usize) -> Option<u64> {
        self.null_counts.is_valid(zone).then(|| self.null_counts.value(zone))
    }
}

/// The rows of every page, if the page index describes them all.
fn page_rows(file: &IndexFile, groups: &[usize], leaf: usize) -> Option<Vec<Range<u64>>> {
    let mut starts = Vec::new();
    for (&group, rows) in groups.iter().zip(file.groups()) {
        let statistics = file.metadata().column_index()?.get(group)?.get(leaf)?;
        let pages = file.metadata().offset_index()?.get(group)?.get(leaf)?.page_locations();
        if matches!(statistics, ColumnIndexMetaData::NONE) || pages.first()?.first_row_index != 0 {
            return None;
        }
        starts.extend(pages.iter().map(|page| rows.start.saturating_add(page.first_row_index as u64)));
    }
    starts.push(file.rows());
    starts.windows(2).map(|pair| (pair[0] < pair[1]).then(|| pair[0]..pair[1])).collect()
}

impl IndexFile {
    /// Parquet's bounds leave NaN out, while SQL orders it beyond every number, so they would prune rows that match.
    pub fn holds_nan(&self, column: usize) -> bool {
        let pairs = self.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let mut listed = pairs.filter(|pair| pair.key == NAN_COLUMNS_KEY).filter_map(|pair| pair.value.as_deref());
        listed.any(|list| list.split(',').any(|position| position.parse() == Ok(column)))
    }
}
