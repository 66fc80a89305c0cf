//! Ruling out files by their labels, and row groups by their statistics.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;

use super::FileTable;
use super::columns::Origin;

/// A file, as its row groups if it has a `footer`, and else as one row that has its labels.
pub(super) struct Parts<'a> {
    pub table: &'a FileTable,
    pub file: usize,
    pub footer: Option<&'a ArrowReaderMetadata>,
}

impl Parts<'_> {
    pub fn may_match(&self, filter: Option<&PruningPredicate>) -> Vec<bool> {
        // Bounds can make an expression fail that no row would, as by overflow. Then nothing is pruned.
        filter.and_then(|filter| filter.prune(self).ok()).unwrap_or_else(|| vec![true; self.num_containers()])
    }

    fn groups(&self) -> &[RowGroupMetaData] {
        self.footer.map_or(&[], |footer| footer.metadata().row_groups())
    }

    /// The value for each part, if all of the file's rows have the same.
    fn constant(&self, column: &Column) -> Option<ArrayRef> {
        let column = self.table.schema.index_of(&column.name).ok()?;
        if matches!(self.table.files[self.file].origins[column], Origin::Stored(_)) {
            return None;
        }
        self.table.column(self.file, column, self.num_containers(), |_| unreachable!("it is not stored")).ok()
    }

    fn statistics(&self, column: &Column) -> Option<StatisticsConverter<'_>> {
        let (footer, column) = (self.footer?, self.table.schema.index_of(&column.name).ok()?);
        let Origin::Stored(position) = self.table.files[self.file].origins[column] else { return None };
        let stored = footer.schema().field(position);
        // Bounds leave out NaN, which SQL takes for the greatest number.
        let is_usable = stored.data_type() == self.table.schema.field(column).data_type()
            && !stored.data_type().is_floating()
            && footer.schema().index_of(stored.name()).ok() == Some(position);
        let converter = StatisticsConverter::try_new(stored.name(), footer.schema(), footer.parquet_schema()).ok()?;
        is_usable.then(|| converter.with_missing_null_counts_as_zero(false))
    }
}

impl PruningStatistics for Parts<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.constant(column).or_else(|| self.statistics(column)?.row_group_mins(self.groups()).ok())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.constant(column).or_else(|| self.statistics(column)?.row_group_maxes(self.groups()).ok())
    }

    fn num_containers(&self) -> usize {
        self.footer.map_or(1, |footer| footer.metadata().num_row_groups())
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts = match self.constant(column) {
            Some(values) if values.null_count() > 0 => return self.row_counts(),
            Some(values) => UInt64Array::from_value(0, values.len()),
            None => self.statistics(column)?.row_group_null_counts(self.groups()).ok()?,
        };
        Some(Arc::new(counts))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        let counts =
            self.groups().iter().map(|group| group.num_rows() as u64).chain(self.footer.is_none().then_some(1));
        Some(Arc::new(UInt64Array::from_iter_values(counts)))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
